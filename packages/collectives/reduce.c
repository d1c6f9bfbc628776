/* The arithmetic. MPI's own has no 16-bit floats, may lose NaN, and chooses the order of a sum. */
#include "reduce.h"

#include <string.h>

enum { TOTALS_AT_ONCE = 512 };

static float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float from_bf16(uint16_t half) { return float_of((uint32_t)half << 16); }

static uint16_t to_bf16(float value) {
    uint32_t bits = bits_of(value);
    return (uint16_t)((value != value ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static float from_f16(uint16_t half) {
    uint32_t size = (half & 0x7FFFU) << 13, sign = (half & 0x8000U) << 16;
    uint32_t not_finite = size >= 0x7C00U << 13 ? 0x7F800000 : 0;
    return float_of(bits_of(float_of(size) * 0x1p112F) | not_finite | sign);
}

static uint16_t to_f16(float value) {
    uint32_t size = bits_of(value) & 0x7FFFFFFF, sign = bits_of(value) >> 16 & 0x8000;
    /* The last place of 0.5 in f32 is that of a subnormal in f16. */
    uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    uint32_t normal = (size - (112U << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t finite = size < bits_of(0x1p-14F) ? subnormal : normal < 0x7C00 ? normal : 0x7C00;
    return (uint16_t)(sign | (value != value ? 0x7E00 : finite));
}

/* Its type when stored, in a total and in a sum, which wraps; and the conversions between the first
 * two. */
#define DTYPES(X)                                                                                  \
    X(F16, uint16_t, float, float, from_f16, to_f16)                                               \
    X(BF16, uint16_t, float, float, from_bf16, to_bf16)                                            \
    X(F32, float, float, float, +, +)                                                              \
    X(F64, double, double, double, +, +)                                                           \
    X(I8, int8_t, int8_t, uint8_t, +, +)                                                           \
    X(I16, int16_t, int16_t, uint16_t, +, +)                                                       \
    X(I32, int32_t, int32_t, uint32_t, +, +)                                                       \
    X(I64, int64_t, int64_t, uint64_t, +, +)                                                       \
    X(U8, uint8_t, uint8_t, uint8_t, +, +)                                                         \
    X(U16, uint16_t, uint16_t, uint16_t, +, +)                                                     \
    X(U32, uint32_t, uint32_t, uint32_t, +, +)                                                     \
    X(U64, uint64_t, uint64_t, uint64_t, +, +)                                                     \
    X(BOOL, uint8_t, uint8_t, uint8_t, +, +)

#define EACH_PLACE for (size_t i = 0; i < count; i++)
#define FOLD(type, load, next)                                                                     \
    EACH_PLACE {                                                                                   \
        type a = totals[i], b = (type)load(row[i]);                                                \
        totals[i] = (type)(next);                                                                  \
    }

// NOLINTBEGIN(bugprone-macro-parentheses): types
#define X(name, stored, total, summed, load, store)                                                \
    static void reduce_##name(reduction reduces, const void *in, int rows, size_t stride,          \
                              size_t count, void *out) {                                           \
        const stored *row = in;                                                                    \
        total totals[TOTALS_AT_ONCE];                                                              \
        EACH_PLACE totals[i] = (total)load(row[i]);                                                \
        for (int done = 1; done < rows; done++) {                                                  \
            row += stride;                                                                         \
            if (reduces == MIN) FOLD(total, load, b < a || b != b ? b : a)                         \
            if (reduces == MAX) FOLD(total, load, b > a || b != b ? b : a)                         \
            if (reduces <= MEAN) FOLD(total, load, (summed)a + (summed)b)                          \
        }                                                                                          \
        if (reduces == MEAN) EACH_PLACE totals[i] = (total)(totals[i] / (total)rows);              \
        EACH_PLACE((stored *)out)[i] = (stored)store(totals[i]);                                   \
    }
DTYPES(X)
#undef X
// NOLINTEND(bugprone-macro-parentheses)

void reduce_rows(frit_dtype dtype, reduction reduces, const void *in, int rows, size_t count,
                 void *out) {
#define X(name, ...) [FRIT_##name] = reduce_##name,
    static __typeof__(reduce_F32) *const reducers[] = {DTYPES(X)};
#undef X
    size_t width = frit_dtype_size(dtype);
    for (size_t done = 0; done < count; done += TOTALS_AT_ONCE)
        reducers[dtype](reduces, (const char *)in + done * width, rows, count,
                        count - done < TOTALS_AT_ONCE ? count - done : TOTALS_AT_ONCE,
                        (char *)out + done * width);
}
