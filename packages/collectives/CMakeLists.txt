# The package of collectives. It is a part of Frit's build where MPI is found, and also builds alone,
# against an installed Frit:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.25)
project(frit_collectives LANGUAGES C)
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL)
  find_package(frit REQUIRED)
  find_package(MPI 3.0 REQUIRED COMPONENTS C)
  set(frit_library frit::frit)
else()
  set(frit_library frit)
endif()
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(collectives MODULE ${sources})
target_compile_definitions(collectives PRIVATE _GNU_SOURCE)
# -O3 vectorises the reductions.
target_compile_options(collectives PRIVATE -O3)
target_link_libraries(collectives PRIVATE ${frit_library} MPI::MPI_C Threads::Threads)
set_target_properties(collectives PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden
                                             INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS collectives DESTINATION ${CMAKE_INSTALL_LIBDIR}/frit)
