cmake_minimum_required(VERSION 3.25)
project(frit VERSION 0.1.0 LANGUAGES C CXX)

option(FRIT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(FRIT_WERROR "Treat warnings as errors" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off
                    $<$<BOOL:${FRIT_WERROR}>:-Werror>)
if(FRIT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/llvm.cmake)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET json-c)

# Tests link the objects themselves, to reach what the library hides.
file(GLOB_RECURSE FRIT_SOURCES CONFIGURE_DEPENDS src/*.c)
add_library(frit_objects STATIC ${FRIT_SOURCES})
target_include_directories(frit_objects PUBLIC include src)
target_compile_definitions(frit_objects PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(frit_objects PUBLIC frit_llvm PkgConfig::JSON_C Threads::Threads m)
