#!/bin/sh
# Usage: check.sh BUILD_FOLDER. Installs that build, and uses it as another project would.
set -eu
here=$(dirname "$0")
. "$here/library_checks.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export FRIT_CACHE_DIR="$scratch/cache"

cmake --install "$1" --prefix "$scratch/first"
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name libfrit.so)
library_folder=$(dirname "$library")

has_soname "$library"
exports_only_frit --dynamic "$library"
"$prefix/bin/frit" --version

flags=$(PKG_CONFIG_PATH=$library_folder/pkgconfig pkg-config --cflags --libs frit)
c++ -std=c++17 "$here/consumer.cpp" $flags -o "$scratch/by_pkg_config"
LD_LIBRARY_PATH=$library_folder "$scratch/by_pkg_config"

cmake -S "$here" -B "$scratch/by_cmake" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$scratch/by_cmake"
"$scratch/by_cmake/consumer"

cmake -S "$here/../../examples/package" -B "$scratch/package" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$scratch/package"
FRIT_OP_PATH=$scratch/package "$prefix/bin/frit" ops | grep 'com.acme.Snake .* acme'

cc "$here/runtime/save_model.c" $flags -lm -o "$scratch/save_model"
LD_LIBRARY_PATH=$library_folder "$scratch/save_model" "$scratch/layer.onnx"
"$prefix/bin/frit" compile "$scratch/layer.onnx" -o "$scratch/layer.frit"
"$here/check_runtime.sh" "$prefix" "$scratch/layer.frit"

# A runtime that is built apart, with other flags and with none of the compiler's dependencies.
cmake -S "$here/../.." -B "$scratch/alone" -G Ninja -DFRIT_RUNTIME_ONLY=ON --no-warn-unused-cli \
    -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_CXX_COMPILER=false -DLLVM_CONFIG=false \
    -DNANOPB_GENERATOR=false -DPKG_CONFIG_EXECUTABLE=false
cmake --build "$scratch/alone"
cmake --install "$scratch/alone" --prefix "$scratch/runtime"
"$here/check_runtime.sh" "$scratch/runtime" "$scratch/layer.frit"
