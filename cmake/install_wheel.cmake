# What a wheel holds beside its Python files: one library, shared by the module and the command.
set_target_properties(frit_python frit_command PROPERTIES INSTALL_RPATH $ORIGIN)
# Where pip puts the libraries of the extra `cuda`, which are opened by their sonames.
set_target_properties(frit PROPERTIES
                      INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cudnn/lib;$ORIGIN/../nvidia/nccl/lib")
install(TARGETS frit frit_python frit_command RUNTIME DESTINATION frit
        LIBRARY DESTINATION frit NAMELINK_SKIP)

# As source, since each MPI has an ABI of its own. frit.collectives builds it.
install(DIRECTORY packages/collectives DESTINATION frit/packages)

# The package's folder is also a prefix with the runtime in it, which matches this compiler.
set(CMAKE_INSTALL_LIBDIR frit/lib)
set(CMAKE_INSTALL_INCLUDEDIR frit/include)
include(cmake/install_runtime.cmake)

# The notices of what is linked in, as Debian's packages give them. LLVM's refers to Apache's text.
string(REGEX MATCH "^[0-9]+" llvm_major ${llvm_version})
set(notices ${SKBUILD_METADATA_DIR}/licenses)
foreach(package llvm-${llvm_major}-dev libjson-c-dev libnanopb-dev libxxhash-dev libzstd-dev
                zlib1g-dev)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${notices}/${package} OPTIONAL)
endforeach()
install(FILES /usr/share/common-licenses/Apache-2.0 DESTINATION ${notices} OPTIONAL)
