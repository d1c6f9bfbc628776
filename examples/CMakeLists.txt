# The examples see only the public headers and the shared library. Each checks its own results.
foreach(name softplus_grad sparse_segment_mean loop_softmax)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE frit m)
  add_test(NAME example_${name} COMMAND ${name})
endforeach()
