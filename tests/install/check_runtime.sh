#!/bin/sh
# Usage: check_runtime.sh PREFIX MODEL.frit. Checks the runtime that is installed there, and runs
# the compiled model of runtime/save_model.c with it, linked in each way.
set -eu
here=$(dirname "$0")
. "$here/library_checks.sh"
prefix=$1 model=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

shared=$(find "$prefix" -name libfrit-runtime.so)
library_folder=$(dirname "$shared")
archive=$library_folder/libfrit-runtime.a

has_soname "$shared"
exports_only_frit --dynamic "$shared"
exports_only_frit --extern-only "$archive"
! readelf --dynamic "$shared" | grep NEEDED | grep -Ev '\[(libc|libm|ld-linux.*)\.so' ||
    fail "the runtime must not need the libraries above"
for library in "$shared" "$archive"; do
    strip --strip-unneeded -o "$scratch/stripped" "$library"
    bytes=$(wc -c <"$scratch/stripped")
    echo "$library: $bytes bytes, stripped"
    [ "$bytes" -lt 1000000 ] || fail "the runtime must be under 1 MB"
done

export PKG_CONFIG_PATH="$library_folder/pkgconfig"
source=$here/runtime/deployed.c
cc "$source" $(pkg-config --cflags --libs frit-runtime) -lm -o "$scratch/shared"
LD_LIBRARY_PATH=$library_folder "$scratch/shared" "$model"
# A warning here means a function, such as dlopen, that would need shared libraries after all.
cc -static -Wl,--fatal-warnings "$source" $(pkg-config --static --cflags --libs frit-runtime) \
    -o "$scratch/static"
"$scratch/static" "$model"

cmake -S "$here/runtime" -B "$scratch/by_cmake" -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
cmake --build "$scratch/by_cmake"
"$scratch/by_cmake/shared" "$model"
"$scratch/by_cmake/static" "$model"
