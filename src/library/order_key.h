/* Unsigned numbers that order as the elements of any dtype do. Zeros of both signs are equal, and
 * all NaNs are one value above the rest. */
#pragma once

#include "base/dtype.h"

#include <string.h>

typedef struct key_bits {
    uint64_t sign, infinity; /* their bits, in types that have them */
} key_bits;

static inline key_bits key_bits_of(frit_dtype dtype) {
    key_bits special = {0};
    if (dtype_is_float(dtype) || dtype_is_signed(dtype))
        special.sign = UINT64_C(1) << (8 * dtype_size(dtype) - 1);
    if (dtype_is_float(dtype)) scalar_write(dtype, &special.infinity, 0, scalar_highest(dtype));
    return special;
}

/* With a constant size it is a few instructions. */
static inline uint64_t order_key(key_bits special, const void *element, int size) {
    uint64_t bits = 0;
    memcpy(&bits, element, (size_t)size);
    uint64_t sign = special.sign, magnitude = bits & ~sign;
    if (!special.infinity) return bits ^ sign;
    uint64_t ordered = bits & sign ? sign - magnitude : sign + magnitude;
    return magnitude > special.infinity ? UINT64_MAX : ordered;
}
