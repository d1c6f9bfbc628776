# The extension module. With PYTHONPATH set to this folder of the build tree, `import frit` works.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

set(package ${CMAKE_CURRENT_BINARY_DIR}/frit)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(frit_python MODULE ${native_sources})
target_link_libraries(frit_python PRIVATE frit Python::NumPy)
set_target_properties(frit_python PROPERTIES OUTPUT_NAME _native SUFFIX .abi3.so
                                             LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${PROJECT_BINARY_DIR}/cli/frit ${package}/frit SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${package}/include SYMBOLIC)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/libfrit.so.${PROJECT_VERSION_MAJOR}
     ${package}/libfrit.so.${PROJECT_VERSION_MAJOR} SYMBOLIC)
file(GLOB python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*.py)
list(APPEND python_sources capi torch)
foreach(name IN LISTS python_sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${name} ${package}/${name} SYMBOLIC)
endforeach()
