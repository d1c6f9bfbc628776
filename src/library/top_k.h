/* The k largest or smallest elements along an axis, in order, and their positions. */
#pragma once

#include <frit/kernel.h>

typedef struct top_k_parameters {
    int axis, largest; /* no padding, whose bytes would be stored and hashed */
} top_k_parameters;

/* Each line along the axis is a part. Of equal values the first comes first; NaN is the largest. */
const char *top_k(const frit_kernel_run *run);
