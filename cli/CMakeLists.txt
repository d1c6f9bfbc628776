# The `frit` command.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(frit_command ${sources})
target_link_libraries(frit_command PRIVATE frit frit_json)
set_target_properties(frit_command PROPERTIES OUTPUT_NAME frit)
