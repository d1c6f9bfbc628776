# What the scripts beside this one ask of a library. Each function prints what breaks its rule.
fail() { echo "$1" >&2 && exit 1; }

# Usage: has_soname LIBRARY.so
has_soname() {
    readelf --dynamic "$1" | grep "SONAME.*\[$(basename "$1")\.[0-9]" || fail "$1 has no soname"
}

# Usage: exports_only_frit NM_OPTION LIBRARY
exports_only_frit() {
    symbols=$(nm --defined-only --format=just-symbols "$@")
    echo "$symbols" | grep -x frit_run || fail "$2 does not export frit_run"
    ! echo "$symbols" | grep -v '^frit_' || fail "$2 must not export the symbols above"
}
