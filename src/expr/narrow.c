/* Conversions between f32 and the bits of narrow floats, in integer arithmetic. */
#include "expr/narrow.h"

#include <math.h>

enum {
    F32_INFINITY = 0x7F800000,
    F32_NAN = 0x7FC00000,
    F32_HALF_STEP = 1 << (F32_FRACTION_BITS - 1), /* of the exponent field; also 2^-127 */
};

static expr masked(expr bits, int64_t mask) { return both(bits, integer(bits, mask)); }
static expr moved_up(expr bits, int count) { return shift_left(bits, integer(bits, count)); }
static expr moved_down(expr bits, int count) { return shift_right(bits, integer(bits, count)); }

/* Drops `count` low bits. A carry out of the fraction raises the exponent, as it should. */
static expr rounded_off(expr bits, int count) {
    expr odd = masked(moved_down(bits, count), 1);
    return moved_down(add(plus(bits, (1 << (count - 1)) - 1), odd), count);
}

static int spare_bits(const float_format *format) {
    return F32_FRACTION_BITS - format->fraction_bits;
}

/* The difference between the exponent fields. */
static int rebias(const float_format *format) {
    return (F32_BIAS - format->bias) << F32_FRACTION_BITS;
}

static double subnormal_step(const float_format *format) {
    return ldexp(1, 1 - format->bias - format->fraction_bits);
}

static expr encode_bf16(expr x, const float_format *format) {
    expr bits = bitcast(x, FRIT_U32);
    return choose(is_nan(x), integer(bits, format->nan), rounded_off(bits, 16));
}

static expr encode_exponent(expr x, const float_format *format) {
    expr bits = bitcast(x, FRIT_U32);
    expr field = choose(less(x, number(x, 0x1.8p-127)), integer(bits, 0),
                        moved_down(plus(bits, F32_HALF_STEP), F32_FRACTION_BITS));
    return choose(less(number(x, 0), x), field, integer(bits, format->nan));
}

static expr decode_exponent(expr bits, const float_format *format) {
    return choose(equal(bits, integer(bits, format->nan)), integer(bits, F32_NAN),
                  maximum(moved_up(bits, F32_FRACTION_BITS), integer(bits, F32_HALF_STEP)));
}

/* Of a format with fewer exponents than f32. */
static expr encode_rebiased(expr x, const float_format *format, int width) {
    expr a = absolute(x), bits = bitcast(a, FRIT_U32);
    expr normal = rounded_off(plus(bits, -rebias(format)), spare_bits(format));
    /* Floats of this size are as far apart as the subnormals, so the addition rounds to those. */
    expr base = number(x, ldexp(subnormal_step(format), F32_FRACTION_BITS));
    expr subnormal = sub(bitcast(add(a, base), FRIT_U32), bitcast(base, FRIT_U32));
    expr magnitude = choose(less(a, number(x, ldexp(1, 1 - format->bias))), subnormal,
                            minimum(normal, integer(bits, format->overflow)));
    if (format->nan != format->overflow)
        magnitude = choose(is_nan(x), integer(bits, format->nan), magnitude);
    expr sign = masked(moved_down(bitcast(x, FRIT_U32), 32 - width), format->sign);
    expr whole = either(sign, magnitude);
    return format_has_one_zero(format)
               ? choose(equal(magnitude, integer(bits, 0)), magnitude, whole)
               : whole;
}

static expr decode_rebiased(expr bits, const float_format *format, int width) {
    expr magnitude = masked(bits, format->sign - 1), raise = integer(bits, rebias(format));
    if (format_has_infinity(format))
        raise = choose(less(magnitude, integer(bits, format->overflow)), raise,
                       integer(bits, F32_INFINITY - (format->overflow << spare_bits(format))));
    expr normal = add(moved_up(magnitude, spare_bits(format)), raise);
    expr steps = cast(magnitude, FRIT_F32);
    expr subnormal = bitcast(mul(steps, number(steps, subnormal_step(format))), FRIT_I32);
    expr whole = either(
        moved_up(masked(bits, format->sign), 32 - width),
        choose(less(magnitude, integer(bits, 1 << format->fraction_bits)), subnormal, normal));
    if (format->nan != format->overflow) return whole;
    expr telling = format_has_one_zero(format) ? bits : magnitude;
    return choose(equal(telling, integer(bits, format->nan)), integer(bits, F32_NAN), whole);
}

expr inline_encode(expr x, frit_dtype narrow) {
    const float_format *format = narrow_float_format(narrow);
    return cast(narrow == FRIT_BF16     ? encode_bf16(x, format)
                : narrow == FRIT_F8E8M0 ? encode_exponent(x, format)
                                        : encode_rebiased(x, format, dtype_bits(narrow)),
                dtype_stored(narrow));
}

expr inline_decode(expr bits, frit_dtype narrow) {
    const float_format *format = narrow_float_format(narrow);
    expr wide = cast(bits, FRIT_I32);
    return bitcast(narrow == FRIT_BF16     ? moved_up(wide, 16)
                   : narrow == FRIT_F8E8M0 ? decode_exponent(wide, format)
                                           : decode_rebiased(wide, format, dtype_bits(narrow)),
                   FRIT_F32);
}
