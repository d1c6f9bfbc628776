/* Memory for tensor data: aligned to a cache line, and on huge pages when large. Thread-safe. */
#pragma once

#include <stddef.h>

enum { SLAB_ALIGNMENT = 64 };

/* Uninitialised; NULL when memory is short. */
void *slab_new(size_t bytes);
void slab_free(void *slab);
/* Frees a slab of a size that will probably be wanted again, as a run's outputs are. A bounded
 * number are kept for slab_new, since faulting in fresh pages costs more than most kernels. */
void slab_recycle(void *slab);
