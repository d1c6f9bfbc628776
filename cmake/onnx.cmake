# The ONNX decoder that nanopb generates from Frit's schema, as the target frit_onnx_schema.
find_program(NANOPB_GENERATOR NAMES nanopb_generator nanopb_generator.py REQUIRED)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)
find_archive(NANOPB_LIBRARY protobuf-nanopb)

set(schema_source ${PROJECT_SOURCE_DIR}/src/onnx)
set(schema_output ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${schema_output})
add_custom_command(
  OUTPUT ${schema_output}/schema.pb.c ${schema_output}/schema.pb.h
  COMMAND ${NANOPB_GENERATOR} --quiet --output-dir=${schema_output} schema.proto
  WORKING_DIRECTORY ${schema_source}
  DEPENDS ${schema_source}/schema.proto ${schema_source}/schema.options
  VERBATIM)

add_library(frit_onnx_schema STATIC ${schema_output}/schema.pb.c)
target_include_directories(frit_onnx_schema SYSTEM PUBLIC ${schema_output} ${NANOPB_INCLUDE_DIR})
target_link_libraries(frit_onnx_schema PUBLIC ${NANOPB_LIBRARY})
