# A project of its own, since it is built for each architecture.
cmake_minimum_required(VERSION 3.25)
project(frit-emulated LANGUAGES C)

set(FRIT_RUNTIME_ONLY ON)
set(CMAKE_BUILD_TYPE Release)
add_subdirectory(../.. frit EXCLUDE_FROM_ALL)

add_executable(runner runner.c)
target_compile_definitions(runner PRIVATE _GNU_SOURCE)
target_compile_options(runner PRIVATE -Wall -Wextra -Werror)
target_link_libraries(runner PRIVATE frit-runtime m)
