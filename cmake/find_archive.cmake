# Sets `out` to the static library `name`, or to the shared one on a system that has only that.
# Further arguments are folders to try first.
function(find_archive out name)
  find_library(${out} NAMES lib${name}.a ${name} HINTS ${ARGN}
               PATHS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
endfunction()
