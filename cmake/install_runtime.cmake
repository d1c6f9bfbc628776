# What every kind of install has: the headers, and libfrit-runtime with its package files.
include(cmake/install_package.cmake)

install(DIRECTORY include/frit TYPE INCLUDE)
install_package(frit-runtime "Runs models that Frit has compiled"
                TARGETS frit-runtime frit-runtime-static)
