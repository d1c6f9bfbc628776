/* Comparing tensors. */
#include "inspect/difference.h"

#include "base/dtype.h"
#include "base/tensor.h"

#include <float.h>
#include <math.h>
#include <string.h>

static double root_mean_square(const frit_tensor *tensor, int64_t count) {
    double largest = 0, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double size = fabs(frit_tensor_get(tensor, i));
        if (isfinite(size) && size > largest) largest = size;
    }
    for (int64_t i = 0; largest && i < count; i++) {
        double share = frit_tensor_get(tensor, i) / largest;
        if (isfinite(share)) sum += share * share;
    }
    return largest ? largest * sqrt(sum / (double)count) : 0;
}

/* A narrow float is f32 inside a kernel, so only being looked at may have made it overflow. */
static double as_stored(double value, frit_dtype dtype) {
    if (dtype == FRIT_F32 || dtype == FRIT_F64) return value;
    int64_t room;
    frit_tensor one = {dtype, .data = &room};
    frit_tensor_set(&one, 0, value);
    return frit_tensor_get(&one, 0);
}

static difference between_floats(const frit_tensor *found, const frit_tensor *expected,
                                 int64_t count) {
    double scale =
        root_mean_square(expected, count) + (found->dtype == FRIT_F64 ? DBL_MIN : FLT_MIN);
    difference worst = {0};
    for (int64_t i = 0; i < count; i++) {
        double own = frit_tensor_get(found, i);
        double right = as_stored(frit_tensor_get(expected, i), found->dtype);
        if (own == right || (isnan(own) && isnan(right))) continue;
        if (!isfinite(own) || !isfinite(right)) return (difference){INFINITY, i};
        double error = fabs(own - right) / (fabs(right) + scale);
        if (error > worst.error) worst = (difference){error, i};
    }
    return worst;
}

static const char *element_at(const frit_tensor *tensor, int64_t position) {
    return (const char *)tensor->data + tensor_offset(tensor, position) * dtype_size(tensor->dtype);
}

difference difference_of(const frit_tensor *found, const frit_tensor *expected) {
    if (found->rank != expected->rank ||
        memcmp(found->shape, expected->shape, (size_t)found->rank * sizeof *found->shape) != 0)
        return (difference){INFINITY, -1};
    int64_t count = frit_tensor_count(found);
    if (dtype_is_float(found->dtype)) return between_floats(found, expected, count);
    for (int64_t i = 0; i < count; i++)
        if (memcmp(element_at(found, i), element_at(expected, i), frit_dtype_size(found->dtype)) !=
            0)
            return (difference){INFINITY, i};
    return (difference){0};
}

double tolerance_of(frit_dtype dtype) {
    switch (dtype) {
    case FRIT_F64: return 1e-9;
    case FRIT_F32: return 1e-3;
    case FRIT_F16: return 3e-2;
    case FRIT_BF16: return 0.25;
    default: return dtype_is_float(dtype) ? 0.5 : 0;
    }
}

int64_t first_nan(const frit_tensor *tensor) {
    int64_t count = dtype_is_float(tensor->dtype) ? frit_tensor_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++)
        if (isnan(frit_tensor_get(tensor, i))) return i;
    return -1;
}
