/* The library's kernels by name, as a stored program refers to them. */
#pragma once

#include <frit/kernel.h>

/* Each gives NULL for one that is not the library's. */
const char *library_kernel_name(frit_kernel *kernel);
frit_kernel *library_kernel(const char *name);
