# The `frit` command.
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB page_sources CONFIGURE_DEPENDS page/*)
set(page ${CMAKE_CURRENT_BINARY_DIR}/page_template.c)
add_custom_command(
  OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=${page} -P
          ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake
  DEPENDS ${page_sources}
  VERBATIM)
add_executable(frit_command ${sources} ${page})
target_link_libraries(frit_command PRIVATE frit frit_json m)
set_target_properties(frit_command PROPERTIES OUTPUT_NAME frit)
