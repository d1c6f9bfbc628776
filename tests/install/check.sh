#!/bin/sh
# Usage: check.sh BUILD_FOLDER. Installs that build, and uses it as another project would.
set -eu
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$1" --prefix "$scratch/first"
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name libfrit.so)
library_folder=$(dirname "$library")

readelf --dynamic "$library" | grep 'SONAME.*libfrit\.so\.[0-9]'
if nm --dynamic --defined-only "$library" | grep -v ' frit_'; then
    echo "the symbols above must not be exported"
    exit 1
fi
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
