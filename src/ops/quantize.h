/* The steps that quantised operators are composed of. A scale or zero point broadcasts to the
 * tensor that it belongs to, and a NULL zero point is 0. */
#pragma once

#include "ops/common.h"

enum {
    BYTE_TYPES = DTYPE_BIT(FRIT_I8) | DTYPE_BIT(FRIT_U8),
    SCALE_TYPES = DTYPE_BIT(FRIT_F16) | DTYPE_BIT(FRIT_BF16) | DTYPE_BIT(FRIT_F32),
};

#define MICROSOFT .domain = "com.microsoft"

/* A scale or zero point with one axis, made to broadcast along `axis` of `x`. Others stay as they
 * are, and so does NULL. */
buffer *along_axis(buffer *parameter, const buffer *x, int axis);
/* As load_at, for a scale or zero point. */
expr parameter_at(const stage *s, const buffer *parameter);
/* x - zero, in i32; for floats, in f32. */
buffer *centered(const buffer *x, const buffer *zero);
buffer *dequantized(const buffer *x, const buffer *scale, const buffer *zero, frit_dtype dtype);
buffer *quantized(const buffer *x, const buffer *scale, const buffer *zero, frit_dtype dtype);

typedef struct quantization {
    buffer *values, *scale, *zero;
} quantization;

/* To u8, over the range of `x` and 0. */
quantization quantized_dynamically(buffer *x);
