# A project of its own, which check.sh builds against an installed Frit.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(frit REQUIRED)
add_executable(consumer consumer.cpp)
target_compile_features(consumer PRIVATE cxx_std_17)
target_link_libraries(consumer PRIVATE frit::frit)
