/* Facts about element types, and single values of them. */
#pragma once

#include <frit/tensor.h>

/* The type of sizes and indices inside the compiler: a 64-bit integer that never overflows, so
 * that the simplifier may treat it as a mathematical one. No tensor has it. */
#define DTYPE_INDEX ((frit_dtype)31)

#define DTYPE_BIT(dtype) (1u << (dtype))
enum {
    FLOATS = DTYPE_BIT(FRIT_F16) | DTYPE_BIT(FRIT_BF16) | DTYPE_BIT(FRIT_F32) | DTYPE_BIT(FRIT_F64),
    SIGNED = DTYPE_BIT(FRIT_I8) | DTYPE_BIT(FRIT_I16) | DTYPE_BIT(FRIT_I32) | DTYPE_BIT(FRIT_I64),
    UNSIGNED = DTYPE_BIT(FRIT_U8) | DTYPE_BIT(FRIT_U16) | DTYPE_BIT(FRIT_U32) | DTYPE_BIT(FRIT_U64),
    INTEGERS = SIGNED | UNSIGNED,
    NUMBERS = FLOATS | INTEGERS,
    BOOLS = DTYPE_BIT(FRIT_BOOL),
    PLAIN_DTYPES = NUMBERS | BOOLS,

    /* These are converted and moved, but no arithmetic gives them. Each takes a byte. */
    FLOAT8S = DTYPE_BIT(FRIT_F8E4M3FN) | DTYPE_BIT(FRIT_F8E4M3FNUZ) | DTYPE_BIT(FRIT_F8E5M2) |
              DTYPE_BIT(FRIT_F8E5M2FNUZ),
    TINY_FLOATS = FLOAT8S | DTYPE_BIT(FRIT_F8E8M0) | DTYPE_BIT(FRIT_F6E2M3) |
                  DTYPE_BIT(FRIT_F6E3M2) | DTYPE_BIT(FRIT_F4E2M1),
    TINY_SIGNED = DTYPE_BIT(FRIT_I4) | DTYPE_BIT(FRIT_I2),
    TINY_INTEGERS = TINY_SIGNED | DTYPE_BIT(FRIT_U4) | DTYPE_BIT(FRIT_U2),
    TINY_DTYPES = TINY_FLOATS | TINY_INTEGERS,

    ALL_DTYPES = PLAIN_DTYPES | TINY_DTYPES,
};

static inline bool dtype_is_float(frit_dtype dtype) {
    return DTYPE_BIT(dtype) & (FLOATS | TINY_FLOATS);
}
static inline bool dtype_is_signed(frit_dtype dtype) {
    return dtype == DTYPE_INDEX || (DTYPE_BIT(dtype) & (SIGNED | TINY_SIGNED));
}
static inline bool dtype_is_narrow_float(frit_dtype dtype) {
    return dtype_is_float(dtype) && dtype != FRIT_F32 && dtype != FRIT_F64;
}
static inline bool dtype_is_tiny_integer(frit_dtype dtype) {
    return DTYPE_BIT(dtype) & TINY_INTEGERS;
}
/* The type that arithmetic on stored values of `dtype` is done in. */
static inline frit_dtype dtype_computed(frit_dtype dtype) {
    if (dtype_is_tiny_integer(dtype)) return dtype_is_signed(dtype) ? FRIT_I8 : FRIT_U8;
    return dtype_is_narrow_float(dtype) ? FRIT_F32 : dtype;
}

/* As their public namesakes, but they also know DTYPE_INDEX. */
const char *dtype_name(frit_dtype dtype);
int dtype_size(frit_dtype dtype);
/* How many of an element's bits count; 8 for bool. */
int dtype_bits(frit_dtype dtype);
/* The type that kernels load and store an element as. */
frit_dtype dtype_stored(frit_dtype dtype);

/* Floats are held in `f`; all else in `i`, extended as their type's sign says. */
typedef union scalar {
    int64_t i;
    uint64_t u;
    double f;
} scalar;

/* Infinities, for the floats that have them. */
scalar scalar_lowest(frit_dtype dtype);
scalar scalar_highest(frit_dtype dtype);
/* The low bits of `value`, as an integer of `dtype`. */
scalar scalar_wrap(frit_dtype dtype, uint64_t value);
/* Rounds to nearest. From float to integer it truncates and saturates, and NaN gives 0; so
 * does, as in ml_dtypes, what a tiny integer cannot hold. */
scalar scalar_convert(scalar value, frit_dtype from, frit_dtype to);

scalar scalar_read(frit_dtype dtype, const void *data, int64_t offset);
void scalar_write(frit_dtype dtype, void *data, int64_t offset, scalar value);

/* Rounds a number to f32. A NaN keeps all its bits, here and when it is read or written. */
static inline double rounded_to_f32(double value) { return value == value ? (float)value : value; }

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F64_FRACTION_BITS = 52, F64_BIAS = 1023 };

/* How the bits of a narrow float stand for numbers. */
typedef struct float_format {
    int fraction_bits, bias;
    int sign;     /* its bit; 0 for e8m0, which is an exponent alone */
    int largest;  /* the bits of the largest finite number */
    int overflow; /* those that a larger one gets: infinity, or else NaN, or else `largest` */
    int nan;      /* those that NaN gets; -0 where there is none */
} float_format;

const float_format *narrow_float_format(frit_dtype dtype);
static inline bool format_has_infinity(const float_format *format) {
    return format->largest < format->overflow && format->overflow < format->nan;
}
/* Whether the bits of -0 stand for NaN. */
static inline bool format_has_one_zero(const float_format *format) {
    return format->overflow == format->sign;
}

/* Rounds to nearest even; e8m0 rounds ties up, and has NaN for what is not positive. */
uint16_t narrow_float_encode(frit_dtype dtype, double value);
double narrow_float_decode(frit_dtype dtype, uint16_t bits);
double narrow_float_largest(frit_dtype dtype);

/* In ONNX files, elements of fewer than 8 bits follow one another without gaps, lowest first. */
size_t packed_bytes(frit_dtype dtype, size_t count);
void pack_elements(frit_dtype dtype, size_t count, const uint8_t *elements, uint8_t *out_packed);
/* The two may start at the same place. */
void unpack_elements(frit_dtype dtype, size_t count, const uint8_t *packed, uint8_t *out_elements);
