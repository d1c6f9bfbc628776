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
    ALL_DTYPES = NUMBERS | BOOLS,
};

static inline bool dtype_is_float(frit_dtype dtype) { return DTYPE_BIT(dtype) & FLOATS; }
static inline bool dtype_is_signed(frit_dtype dtype) {
    return dtype == DTYPE_INDEX || (DTYPE_BIT(dtype) & SIGNED);
}
static inline bool dtype_is_narrow_float(frit_dtype dtype) {
    return dtype == FRIT_F16 || dtype == FRIT_BF16;
}
/* The type that arithmetic on stored values of `dtype` is done in. */
static inline frit_dtype dtype_computed(frit_dtype dtype) {
    return dtype_is_narrow_float(dtype) ? FRIT_F32 : dtype;
}

/* As their public namesakes, but they also know DTYPE_INDEX. */
const char *dtype_name(frit_dtype dtype);
int dtype_size(frit_dtype dtype);

/* Floats are held in `f`; all else in `i`, extended as their type's sign says. */
typedef union scalar {
    int64_t i;
    uint64_t u;
    double f;
} scalar;

/* Infinities for floats. */
scalar scalar_lowest(frit_dtype dtype);
scalar scalar_highest(frit_dtype dtype);
/* The low bits of `value`, as an integer of `dtype`. */
scalar scalar_wrap(frit_dtype dtype, uint64_t value);
/* Rounds to nearest. From float to integer it truncates and saturates, and NaN gives 0. */
scalar scalar_convert(scalar value, frit_dtype from, frit_dtype to);

scalar scalar_read(frit_dtype dtype, const void *data, int64_t offset);
void scalar_write(frit_dtype dtype, void *data, int64_t offset, scalar value);

/* The bits of f16 and bf16. */
uint16_t narrow_float_encode(frit_dtype dtype, double value);
double narrow_float_decode(frit_dtype dtype, uint16_t bits);
