# A simulated GPU: stand-ins for CUDA's libraries, built into one folder. They have sonames of
# their own, so that PyTorch can load the real ones beside them; links give them CUDA's names.
cmake_minimum_required(VERSION 3.25)
project(frit-simulator LANGUAGES C)

# No sanitizer: fibers and caught crashes confuse them.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "" LINK_OPTIONS "")
add_compile_options(-O2 -Wall -Wextra -Wno-missing-field-initializers -Werror
                    -ffp-contract=off -fvisibility=hidden)
add_compile_definitions(_GNU_SOURCE)
include_directories(../../../src ../../../include)

function(add_stand_in name version)
  add_library(simulated_${name} SHARED ${ARGN})
  target_link_libraries(simulated_${name} PRIVATE m)
  file(CREATE_LINK libsimulated_${name}.so ${CMAKE_CURRENT_BINARY_DIR}/lib${name}.so.${version}
       SYMBOLIC)
endfunction()

file(GLOB driver CONFIGURE_DEPENDS driver/*.c)
add_stand_in(cuda 1 ${driver})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.h)
file(MD5 ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h prelude_hash)
target_compile_definitions(
  simulated_cuda
  PRIVATE PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.h" PRELUDE_HASH="${prelude_hash}"
          DRIVER="$<TARGET_FILE:simulated_cuda>" KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/kernels")

add_stand_in(nvrtc 13 nvrtc.c)

set(operands operands.c ../../../src/base/dtype.c)
add_stand_in(cublasLt 13 cublas.c ${operands})
add_stand_in(cudnn 9 cudnn.c cudnn_run.c cudnn_support.c ${operands})
target_link_libraries(simulated_cublasLt PRIVATE simulated_cuda)
target_link_libraries(simulated_cudnn PRIVATE simulated_cuda)

add_stand_in(nccl 2 nccl.c ../../../src/base/dtype.c)
target_link_libraries(simulated_nccl PRIVATE simulated_cuda)
