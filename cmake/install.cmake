# What `cmake --install` gives beside the runtime: libfrit with its package files, and the command.
include(cmake/install_runtime.cmake)

install_package(frit "Compiles tensor graphs to fused native code and runs them"
                TARGETS frit WITH frit-runtime)

file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(frit_command PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_command})
install(TARGETS frit_command)

# A sanitized library cannot be linked into an ordinary program.
if(FRIT_TESTS AND NOT FRIT_SANITIZE)
  add_test(NAME install COMMAND ${PROJECT_SOURCE_DIR}/tests/install/check.sh ${PROJECT_BINARY_DIR})
endif()
