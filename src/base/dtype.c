/* The table of element types, and conversions of single values. */
#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bits;
    float_format format;
} facts[DTYPE_INDEX + 1] = {
    [FRIT_F32] = {"f32", 32},
    [FRIT_F64] = {"f64", 64},
    [FRIT_F16] = {"f16", 16, {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00}},
    [FRIT_BF16] = {"bf16", 16, {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0}},
    [FRIT_F8E4M3FN] = {"f8e4m3fn", 8, {3, 7, 0x80, 0x7E, 0x7F, 0x7F}},
    [FRIT_F8E4M3FNUZ] = {"f8e4m3fnuz", 8, {3, 8, 0x80, 0x7F, 0x80, 0x80}},
    [FRIT_F8E5M2] = {"f8e5m2", 8, {2, 15, 0x80, 0x7B, 0x7C, 0x7E}},
    [FRIT_F8E5M2FNUZ] = {"f8e5m2fnuz", 8, {2, 16, 0x80, 0x7F, 0x80, 0x80}},
    [FRIT_F8E8M0] = {"f8e8m0", 8, {0, 127, 0, 0xFE, 0xFF, 0xFF}},
    [FRIT_F6E2M3] = {"f6e2m3", 6, {3, 1, 0x20, 0x1F, 0x1F, 0x20}},
    [FRIT_F6E3M2] = {"f6e3m2", 6, {2, 3, 0x20, 0x1F, 0x1F, 0x20}},
    [FRIT_F4E2M1] = {"f4e2m1", 4, {1, 1, 0x8, 0x7, 0x7, 0x8}},
    [FRIT_I2] = {"i2", 2},
    [FRIT_I4] = {"i4", 4},
    [FRIT_I8] = {"i8", 8},
    [FRIT_I16] = {"i16", 16},
    [FRIT_I32] = {"i32", 32},
    [FRIT_I64] = {"i64", 64},
    [FRIT_U2] = {"u2", 2},
    [FRIT_U4] = {"u4", 4},
    [FRIT_U8] = {"u8", 8},
    [FRIT_U16] = {"u16", 16},
    [FRIT_U32] = {"u32", 32},
    [FRIT_U64] = {"u64", 64},
    [FRIT_BOOL] = {"bool", 8},
    [DTYPE_INDEX] = {"index", 64},
};

const char *dtype_name(frit_dtype dtype) { return facts[dtype].name; }
int dtype_bits(frit_dtype dtype) { return facts[dtype].bits; }
int dtype_size(frit_dtype dtype) { return (facts[dtype].bits + 7) / 8; }
const float_format *narrow_float_format(frit_dtype dtype) { return &facts[dtype].format; }

frit_dtype dtype_stored(frit_dtype dtype) {
    if (DTYPE_BIT(dtype) & (TINY_DTYPES | BOOLS)) return FRIT_U8;
    return dtype_is_narrow_float(dtype) ? FRIT_U16 : dtype;
}

const char *frit_dtype_name(frit_dtype dtype) {
    return (unsigned)dtype < DTYPE_INDEX ? dtype_name(dtype) : NULL;
}

size_t frit_dtype_size(frit_dtype dtype) {
    return (unsigned)dtype < DTYPE_INDEX ? (size_t)dtype_size(dtype) : 0;
}

scalar scalar_highest(frit_dtype dtype) {
    if (dtype_is_narrow_float(dtype) && !format_has_infinity(narrow_float_format(dtype)))
        return (scalar){.f = narrow_float_largest(dtype)};
    if (dtype_is_float(dtype)) return (scalar){.f = INFINITY};
    if (dtype == FRIT_BOOL) return (scalar){.i = 1};
    return (scalar){.u = UINT64_MAX >> (64 - dtype_bits(dtype) + dtype_is_signed(dtype))};
}

scalar scalar_lowest(frit_dtype dtype) {
    if (dtype == FRIT_F8E8M0) return (scalar){.f = narrow_float_decode(dtype, 0)};
    if (dtype_is_float(dtype)) return (scalar){.f = -scalar_highest(dtype).f};
    return (scalar){.i = dtype_is_signed(dtype) ? -scalar_highest(dtype).i - 1 : 0};
}

scalar scalar_wrap(frit_dtype dtype, uint64_t value) {
    if (dtype == FRIT_BOOL) return (scalar){.u = value & 1};
    int spare = (64 - dtype_bits(dtype)) & 63;
    if (dtype_is_signed(dtype)) return (scalar){.i = (int64_t)(value << spare) >> spare};
    return (scalar){.u = value << spare >> spare};
}

/* The processor's conversions would make a signalling NaN quiet, which BitCast could tell.
 * A fraction of zero gives infinity. */
static double nan_with(bool negative, uint64_t fraction, int fraction_bits) {
    scalar made = {.f = negative ? -INFINITY : INFINITY};
    made.u |= fraction << (F64_FRACTION_BITS - fraction_bits);
    return made.f;
}

static uint32_t fraction_of_nan(double value, int fraction_bits) {
    uint32_t top = (uint32_t)((scalar){.f = value}.u >> (F64_FRACTION_BITS - fraction_bits)) &
                   ((1u << fraction_bits) - 1);
    return top ? top : 1u << (fraction_bits - 1);
}

static int encode_exponent(const float_format *format, double value) {
    if (!(value > 0) || isinf(value)) return format->nan;
    int exponent = ilogb(value);
    int bits = exponent + format->bias + (ldexp(value, -exponent) >= 1.5);
    return bits < 0 ? 0 : bits > format->largest ? format->overflow : bits;
}

static int encode_magnitude(const float_format *format, double magnitude) {
    int fraction = format->fraction_bits, bias = format->bias;
    if (isinf(magnitude)) return format->overflow;
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    /* The leading one carries into the exponent field, as does rounding up. */
    int steps = (int)nearbyint(ldexp(magnitude, fraction - exponent));
    int bits = ((exponent + bias - 1) << fraction) + steps;
    return bits > format->largest ? format->overflow : bits;
}

uint16_t narrow_float_encode(frit_dtype dtype, double value) {
    const float_format *format = narrow_float_format(dtype);
    if (!format->sign) return (uint16_t)encode_exponent(format, value);
    int bits = !isnan(value) ? encode_magnitude(format, fabs(value))
               : format_has_infinity(format)
                   ? format->overflow | (int)fraction_of_nan(value, format->fraction_bits)
                   : format->nan;
    bool negative = signbit(value) && (bits || !format_has_one_zero(format));
    return (uint16_t)(negative ? bits | format->sign : bits);
}

double narrow_float_decode(frit_dtype dtype, uint16_t bits) {
    const float_format *format = narrow_float_format(dtype);
    int fraction = format->fraction_bits, bias = format->bias;
    if (!format->sign) return bits == format->nan ? NAN : ldexp(1, bits - bias);
    if (format_has_one_zero(format) && bits == format->nan) return NAN;
    int rest = bits & (format->sign - 1);
    int field = rest >> fraction, steps = bits & ((1 << fraction) - 1);
    bool negative = bits & format->sign;
    if (rest > format->largest) return nan_with(negative, (uint64_t)steps, fraction);
    double magnitude = field ? ldexp(steps + (1 << fraction), field - bias - fraction)
                             : ldexp(steps, 1 - bias - fraction);
    return negative ? -magnitude : magnitude;
}

double narrow_float_largest(frit_dtype dtype) {
    return narrow_float_decode(dtype, (uint16_t)narrow_float_format(dtype)->largest);
}

static scalar float_to_integer(double value, frit_dtype to) {
    scalar lowest = scalar_lowest(to), highest = scalar_highest(to);
    bool fits = value >= (double)lowest.i && value <= (double)highest.u;
    if (isnan(value) || (!fits && dtype_is_tiny_integer(to))) return (scalar){0};
    if (value <= (double)lowest.i) return lowest;
    if (value >= (double)highest.u) return highest;
    return dtype_is_signed(to) ? (scalar){.i = (int64_t)value} : (scalar){.u = (uint64_t)value};
}

scalar scalar_convert(scalar value, frit_dtype from, frit_dtype to) {
    bool from_float = dtype_is_float(from), from_signed = dtype_is_signed(from);
    if (to == FRIT_BOOL) return (scalar){.i = from_float ? value.f != 0 : value.i != 0};
    if (!dtype_is_float(to))
        return from_float ? float_to_integer(value.f, to) : scalar_wrap(to, value.u);
    /* Straight from the integer: by way of double it would be rounded twice. */
    if (to == FRIT_F32 && !from_float)
        return (scalar){.f = from_signed ? (float)value.i : (float)value.u};
    double real = from_float ? value.f : from_signed ? (double)value.i : (double)value.u;
    if (to == FRIT_F64) return (scalar){.f = real};
    if (to == FRIT_F32) return (scalar){.f = (float)real};
    return (scalar){.f = narrow_float_decode(to, narrow_float_encode(to, real))};
}

/* Both of these take the machine to be little-endian, as x86-64 and AArch64 Linux are. */
scalar scalar_read(frit_dtype dtype, const void *data, int64_t offset) {
    const char *element = (const char *)data + offset * dtype_size(dtype);
    if (dtype == FRIT_F32) {
        float single;
        memcpy(&single, element, sizeof single);
        if (!isnan(single)) return (scalar){.f = single};
    }
    scalar bits = {0};
    if (dtype == FRIT_F64) {
        memcpy(&bits.f, element, sizeof bits.f);
        return bits;
    }
    memcpy(&bits, element, (size_t)dtype_size(dtype));
    if (dtype == FRIT_F32)
        return (scalar){.f = nan_with(bits.u >> 31, bits.u & ((1 << F32_FRACTION_BITS) - 1),
                                      F32_FRACTION_BITS)};
    if (dtype_is_narrow_float(dtype))
        return (scalar){.f = narrow_float_decode(dtype, (uint16_t)bits.u)};
    if (dtype == FRIT_BOOL) return (scalar){.i = bits.u != 0};
    return scalar_wrap(dtype, bits.u);
}

void scalar_write(frit_dtype dtype, void *data, int64_t offset, scalar value) {
    char *element = (char *)data + offset * dtype_size(dtype);
    if (dtype == FRIT_F32 && !isnan(value.f)) {
        float single = (float)value.f;
        memcpy(element, &single, sizeof single);
        return;
    }
    if (dtype == FRIT_F32)
        value.u = (signbit(value.f) ? 0xFF800000 : 0x7F800000) |
                  fraction_of_nan(value.f, F32_FRACTION_BITS);
    if (dtype_is_narrow_float(dtype)) value.u = narrow_float_encode(dtype, value.f);
    if (dtype_is_tiny_integer(dtype)) value.u &= (1u << dtype_bits(dtype)) - 1;
    memcpy(element, &value, (size_t)dtype_size(dtype));
}

size_t packed_bytes(frit_dtype dtype, size_t count) {
    return (count * (size_t)dtype_bits(dtype) + 7) / 8;
}

void pack_elements(frit_dtype dtype, size_t count, const uint8_t *elements, uint8_t *out_packed) {
    unsigned bits = (unsigned)dtype_bits(dtype), waiting = 0, filled = 0;
    for (size_t i = 0; i < count; i++) {
        waiting |= (elements[i] & ((1u << bits) - 1)) << filled;
        filled += bits;
        if (filled < 8) continue;
        *out_packed++ = (uint8_t)waiting;
        waiting >>= 8;
        filled -= 8;
    }
    if (filled) *out_packed = (uint8_t)waiting;
}

void unpack_elements(frit_dtype dtype, size_t count, const uint8_t *packed, uint8_t *out_elements) {
    unsigned bits = (unsigned)dtype_bits(dtype);
    for (size_t i = count; i--;) {
        size_t first = i * bits;
        unsigned window = packed[first / 8];
        if (first % 8 + bits > 8) window |= (unsigned)packed[first / 8 + 1] << 8;
        out_elements[i] = (uint8_t)(window >> first % 8 & ((1u << bits) - 1));
    }
}
