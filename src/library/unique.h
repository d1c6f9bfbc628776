/* The distinct rows of a matrix, as order_key compares their elements. */
#pragma once

#include <frit/kernel.h>

/* The outputs, all i64. Those that describe distinct rows have room for every row. */
enum {
    UNIQUE_TOTAL,
    UNIQUE_FIRSTS,  /* where each distinct row first occurs */
    UNIQUE_INVERSE, /* which of them each row is */
    UNIQUE_COUNTS,
    UNIQUE_SCRATCH,
};
enum { UNIQUE_SCRATCH_A_ROW = 4 };

/* The parameter is a bool: whether they come sorted, or in the order in which they first occur. */
const char *unique_rows(const frit_kernel_run *run);
