/* Determinants of square matrices. */
#pragma once

#include <frit/kernel.h>

/* Each matrix of the input, f64 [..., n, n], is a part. The outputs are the determinants, and
 * scratch like the input. */
const char *determinants(const frit_kernel_run *run);
