/* The table of element types, and conversions of single values. */
#include "base/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int size;
    int fraction_bits;
} facts[DTYPE_INDEX + 1] = {
    [FRIT_F32] = {"f32", 4, 23},  [FRIT_F64] = {"f64", 8, 52},  [FRIT_F16] = {"f16", 2, 10},
    [FRIT_BF16] = {"bf16", 2, 7}, [FRIT_I8] = {"i8", 1},        [FRIT_I16] = {"i16", 2},
    [FRIT_I32] = {"i32", 4},      [FRIT_I64] = {"i64", 8},      [FRIT_U8] = {"u8", 1},
    [FRIT_U16] = {"u16", 2},      [FRIT_U32] = {"u32", 4},      [FRIT_U64] = {"u64", 8},
    [FRIT_BOOL] = {"bool", 1},    [DTYPE_INDEX] = {"index", 8},
};

const char *dtype_name(frit_dtype dtype) { return facts[dtype].name; }
int dtype_size(frit_dtype dtype) { return facts[dtype].size; }

const char *frit_dtype_name(frit_dtype dtype) {
    return (unsigned)dtype < DTYPE_INDEX ? dtype_name(dtype) : NULL;
}

size_t frit_dtype_size(frit_dtype dtype) {
    return (unsigned)dtype < DTYPE_INDEX ? (size_t)dtype_size(dtype) : 0;
}

scalar scalar_highest(frit_dtype dtype) {
    if (dtype_is_float(dtype)) return (scalar){.f = INFINITY};
    if (dtype == FRIT_BOOL) return (scalar){.i = 1};
    return (scalar){.u = UINT64_MAX >> (64 - 8 * dtype_size(dtype) + dtype_is_signed(dtype))};
}

scalar scalar_lowest(frit_dtype dtype) {
    if (dtype_is_float(dtype)) return (scalar){.f = -INFINITY};
    return (scalar){.i = dtype_is_signed(dtype) ? -scalar_highest(dtype).i - 1 : 0};
}

scalar scalar_wrap(frit_dtype dtype, uint64_t value) {
    if (dtype == FRIT_BOOL) return (scalar){.u = value & 1};
    int spare = (64 - 8 * dtype_size(dtype)) & 63;
    if (dtype_is_signed(dtype)) return (scalar){.i = (int64_t)(value << spare) >> spare};
    return (scalar){.u = value << spare >> spare};
}

uint16_t narrow_float_encode(frit_dtype dtype, double value) {
    int fraction = facts[dtype].fraction_bits, bias = (1 << (14 - fraction)) - 1;
    int sign = signbit(value) ? 0x8000 : 0, infinity = (2 * bias + 1) << fraction;
    if (isnan(value)) return (uint16_t)(sign | infinity | 1 << (fraction - 1));
    double magnitude = fabs(value);
    if (magnitude >= ldexp(2, bias)) return (uint16_t)(sign | infinity);
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    /* The leading one carries into the exponent field, as does rounding up. */
    int steps = (int)nearbyint(ldexp(magnitude, fraction - exponent));
    return (uint16_t)(sign | (((exponent + bias - 1) << fraction) + steps));
}

double narrow_float_decode(frit_dtype dtype, uint16_t bits) {
    int fraction = facts[dtype].fraction_bits, bias = (1 << (14 - fraction)) - 1;
    int field = (bits & 0x7FFF) >> fraction, steps = bits & ((1 << fraction) - 1);
    double magnitude;
    if (field == 2 * bias + 1)
        magnitude = steps ? NAN : INFINITY;
    else if (field)
        magnitude = ldexp(steps + (1 << fraction), field - bias - fraction);
    else
        magnitude = ldexp(steps, 1 - bias - fraction);
    return bits & 0x8000 ? -magnitude : magnitude;
}

static scalar float_to_integer(double value, frit_dtype to) {
    scalar lowest = scalar_lowest(to), highest = scalar_highest(to);
    if (isnan(value)) return (scalar){0};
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
        return (scalar){.f = single};
    }
    scalar bits = {0};
    memcpy(&bits, element, (size_t)dtype_size(dtype));
    if (dtype_is_narrow_float(dtype))
        return (scalar){.f = narrow_float_decode(dtype, (uint16_t)bits.u)};
    if (dtype == FRIT_BOOL) return (scalar){.i = bits.u != 0};
    return dtype == FRIT_F64 ? bits : scalar_wrap(dtype, bits.u);
}

void scalar_write(frit_dtype dtype, void *data, int64_t offset, scalar value) {
    char *element = (char *)data + offset * dtype_size(dtype);
    if (dtype == FRIT_F32) {
        float single = (float)value.f;
        memcpy(element, &single, sizeof single);
        return;
    }
    if (dtype_is_narrow_float(dtype)) value.u = narrow_float_encode(dtype, value.f);
    memcpy(element, &value, (size_t)dtype_size(dtype));
}
