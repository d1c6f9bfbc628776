# What a wheel holds beside its Python files: one library, shared by the module and the command.
set_target_properties(frit_python frit_command PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS frit frit_python frit_command RUNTIME DESTINATION frit
        LIBRARY DESTINATION frit NAMELINK_SKIP)
install(DIRECTORY include DESTINATION frit)
