/* How far a tensor is from a reference. */
#pragma once

#include <frit/tensor.h>

typedef struct difference {
    /* The largest, as a share of the element's size plus the reference's root mean square. It is
     * infinite if the shapes or two integers differ, or only one side of a pair is finite. */
    double error;
    int64_t position; /* of that element; -1 if the shapes differ */
} difference;

/* Floats may have a wider reference. */
difference difference_of(const frit_tensor *found, const frit_tensor *expected);
/* The error that rounding explains, in the worst element of a deep model that uses this dtype. */
double tolerance_of(frit_dtype dtype);
/* Its position, or -1. */
int64_t first_nan(const frit_tensor *tensor);
