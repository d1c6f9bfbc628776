# An operator package, built against an installed Frit:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   FRIT_OP_PATH=build frit ops
cmake_minimum_required(VERSION 3.25)
project(acme_operators LANGUAGES C)
find_package(frit REQUIRED)
add_library(acme MODULE acme.c)
target_link_libraries(acme PRIVATE frit::frit)
