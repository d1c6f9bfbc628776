# The examples see only the public headers and the shared library. Each checks its own results.
foreach(name softplus_grad sparse_segment_mean loop_softmax edit_graph train_classifier serve)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE frit m Threads::Threads)
  add_test(NAME example_${name} COMMAND ${name})
endforeach()

# Users build it from its own folder, against an installed Frit.
add_library(acme MODULE package/acme.c)
target_link_libraries(acme PRIVATE frit)
add_test(NAME example_package COMMAND frit_command ops --package $<TARGET_FILE:acme>)

# It needs a model that is downloaded, so the Python tests run it.
add_executable(deploy_minilm deploy_minilm.cpp)
target_compile_features(deploy_minilm PRIVATE cxx_std_17)
target_link_libraries(deploy_minilm PRIVATE frit-runtime-static)
