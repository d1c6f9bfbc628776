# Defines frit_json: json-c.
find_package(PkgConfig REQUIRED)
pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET json-c)

add_library(frit_json INTERFACE)
if(FRIT_STATIC_LLVM)
  find_archive(JSON_C_ARCHIVE json-c ${JSON_C_LIBRARY_DIRS})
  target_include_directories(frit_json SYSTEM INTERFACE ${JSON_C_INCLUDE_DIRS})
  target_link_libraries(frit_json INTERFACE ${JSON_C_ARCHIVE})
else()
  target_link_libraries(frit_json INTERFACE PkgConfig::JSON_C)
endif()
