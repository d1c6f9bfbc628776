# A project of its own, which check.sh builds against an installed Frit.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(frit REQUIRED)
add_executable(consumer consumer.cpp)
target_compile_features(consumer PRIVATE cxx_std_17)
target_link_libraries(consumer PRIVATE frit::frit)

# The package brings the runtime's targets, and finding that as well does no harm.
if(NOT TARGET frit::frit-runtime OR NOT TARGET frit::frit-runtime-static)
  message(FATAL_ERROR "find_package(frit) did not define the runtime's targets")
endif()
find_package(frit-runtime REQUIRED)
