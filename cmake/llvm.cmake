# Defines frit_llvm: LLVM's C API with the x86-64 and AArch64 back ends.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config REQUIRED)
function(llvm_config out)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(text UNIX_COMMAND "${text}")
  set(${out} ${text} PARENT_SCOPE)
endfunction()

llvm_config(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Frit needs LLVM 19 or newer, but ${LLVM_CONFIG} is ${llvm_version}")
endif()

add_library(frit_llvm INTERFACE)
llvm_config(llvm_headers --includedir)
target_include_directories(frit_llvm SYSTEM INTERFACE ${llvm_headers})
if(FRIT_STATIC_LLVM)
  llvm_config(llvm_files --link-static --libfiles core passes x86codegen aarch64codegen
              x86disassembler aarch64disassembler mcdisassembler)
  llvm_config(llvm_system --link-static --system-libs)
  find_archive(ZLIB_LIBRARY z)
  find_archive(ZSTD_LIBRARY zstd)
  find_archive(CXX_LIBRARY stdc++)
  add_library(frit_arc4random STATIC cmake/arc4random.c)
  target_link_libraries(frit_llvm INTERFACE ${llvm_files} ${ZLIB_LIBRARY} ${ZSTD_LIBRARY}
                        ${CXX_LIBRARY} frit_arc4random -Wl,--as-needed ${llvm_system})
  target_link_options(frit_llvm INTERFACE -Wl,--gc-sections)
else()
  llvm_config(llvm_files --link-shared --libfiles)
  target_link_libraries(frit_llvm INTERFACE ${llvm_files})
endif()
