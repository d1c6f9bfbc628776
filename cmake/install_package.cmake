# Installs libraries as the pkg-config and CMake package `name`, which brings the packages in WITH.
# Paths are relative, so that `--prefix` works and the installed tree can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

function(install_package name description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "TARGETS;WITH")
  set(folder ${CMAKE_INSTALL_LIBDIR}/cmake/${name})
  set(config ${PROJECT_BINARY_DIR}/${name}-config)
  set(packages ${name} ${arg_WITH})
  install(TARGETS ${arg_TARGETS} EXPORT ${name}-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT ${name}-targets NAMESPACE frit:: DESTINATION ${folder})
  configure_file(cmake/package-config.cmake.in ${config}.cmake @ONLY)
  write_basic_package_version_file(${config}-version.cmake COMPATIBILITY SameMinorVersion)
  install(FILES ${config}.cmake ${config}-version.cmake DESTINATION ${folder})

  file(RELATIVE_PATH headers_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
       ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/package.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
