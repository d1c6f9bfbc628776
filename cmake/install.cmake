# What `cmake --install` gives: headers, the library, the command and the package files.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
install(DIRECTORY include/frit TYPE INCLUDE)
install(TARGETS frit EXPORT frit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT frit NAMESPACE frit:: FILE frit-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/frit-config-version.cmake DESTINATION ${package_folder})

# Paths are relative, so that `--prefix` works and the installed tree can be moved.
file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/frit.pc.in frit.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/frit.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

file(RELATIVE_PATH library_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(frit_command PROPERTIES INSTALL_RPATH $ORIGIN/${library_from_command})
install(TARGETS frit_command)

# A sanitized library cannot be linked into an ordinary program.
if(FRIT_TESTS AND NOT FRIT_SANITIZE)
  add_test(NAME install COMMAND ${PROJECT_SOURCE_DIR}/tests/install/check.sh ${PROJECT_BINARY_DIR})
endif()
