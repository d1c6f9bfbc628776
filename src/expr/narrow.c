/* Conversions between f32 and the bits of f16 or bf16, in integer arithmetic. */
#include "expr/narrow.h"

enum {
    F16_SPARE_BITS = 13,           /* of an f32's fraction */
    F16_REBIAS = (127 - 15) << 23, /* between the exponent fields */
    F16_LEAST_NORMAL = 0x0400,
    F16_INFINITY = 0x7C00,
    F16_NAN = 0x7E00,
    BF16_NAN = 0x7FC0,
    NARROW_SIGN = 0x8000,
};

static expr masked(expr bits, int64_t mask) { return both(bits, integer(bits, mask)); }
static expr moved_up(expr bits, int count) { return shift_left(bits, integer(bits, count)); }
static expr moved_down(expr bits, int count) { return shift_right(bits, integer(bits, count)); }

/* Drops `count` low bits. A carry out of the fraction raises the exponent, as it should. */
static expr rounded_off(expr bits, int count) {
    expr odd = masked(moved_down(bits, count), 1);
    return moved_down(add(plus(bits, (1 << (count - 1)) - 1), odd), count);
}

static expr encode_bf16(expr x) {
    expr bits = bitcast(x, FRIT_U32);
    return choose(is_nan(x), integer(bits, BF16_NAN), rounded_off(bits, 16));
}

static expr encode_f16(expr x) {
    expr a = absolute(x), bits = bitcast(a, FRIT_U32), half = number(x, 0.5);
    expr normal = rounded_off(plus(bits, -F16_REBIAS), F16_SPARE_BITS);
    /* Floats near 1/2 are as far apart as f16's subnormals, so the addition rounds to those. */
    expr subnormal = sub(bitcast(add(a, half), FRIT_U32), bitcast(half, FRIT_U32));
    expr magnitude = choose(less(a, number(x, 0x1p-14)), subnormal,
                            minimum(normal, integer(bits, F16_INFINITY)));
    expr sign = masked(moved_down(bitcast(x, FRIT_U32), 16), NARROW_SIGN);
    return either(sign, choose(is_nan(x), integer(bits, F16_NAN), magnitude));
}

static expr decode_f16(expr bits) {
    expr magnitude = masked(bits, NARROW_SIGN - 1);
    expr finite = less(magnitude, integer(bits, F16_INFINITY));
    expr normal =
        add(moved_up(magnitude, F16_SPARE_BITS),
            choose(finite, integer(bits, F16_REBIAS), times(integer(bits, F16_REBIAS), 2)));
    expr steps = cast(magnitude, FRIT_F32);
    expr subnormal = bitcast(mul(steps, number(steps, 0x1p-24)), FRIT_I32);
    return either(moved_up(masked(bits, NARROW_SIGN), 16),
                  choose(less(magnitude, integer(bits, F16_LEAST_NORMAL)), subnormal, normal));
}

expr inline_encode(expr x, frit_dtype narrow) {
    return cast(narrow == FRIT_BF16 ? encode_bf16(x) : encode_f16(x), FRIT_U16);
}

expr inline_decode(expr bits, frit_dtype narrow) {
    expr wide = cast(bits, FRIT_I32);
    return bitcast(narrow == FRIT_BF16 ? moved_up(wide, 16) : decode_f16(wide), FRIT_F32);
}
