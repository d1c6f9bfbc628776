# A project of its own, which check_runtime.sh builds against an installed runtime.
cmake_minimum_required(VERSION 3.25)
project(deployed LANGUAGES C)

find_package(frit-runtime REQUIRED)
add_executable(shared deployed.c)
target_link_libraries(shared PRIVATE frit::frit-runtime m)
add_executable(static deployed.c)
target_link_libraries(static PRIVATE frit::frit-runtime-static -static)
