# Each test_*.c is a cmocka program. They link the objects, to reach what the library hides.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

add_library(frit_test_support STATIC support.c)
target_link_libraries(frit_test_support PUBLIC frit_objects PkgConfig::CMOCKA)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE frit_test_support)
  add_test(NAME ${name} COMMAND ${name})
  # No folder can be made there, so every test compiles.
  set_tests_properties(${name} PROPERTIES ENVIRONMENT FRIT_CACHE_DIR=/dev/null)
endforeach()

target_link_options(test_allocation PRIVATE LINKER:--wrap=mmap)
target_compile_definitions(test_allocation PRIVATE $<$<BOOL:${FRIT_SANITIZE}>:SANITIZED>)
