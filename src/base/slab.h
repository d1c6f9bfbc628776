/* Memory for tensor data: aligned to a cache line, and on huge pages when large. Thread-safe. */
#pragma once

#include <frit/session.h>

enum { SLAB_ALIGNMENT = 64 };

/* Uninitialised; NULL when memory is short. Without an `allocator` it is the system's. */
void *slab_new(const frit_allocator *allocator, size_t bytes);
void slab_free(void *slab);
/* Frees a slab of a size that will probably be wanted again, as a run's outputs are. It is kept
 * for slab_new for some seconds, since faulting in fresh pages costs more than most kernels. */
void slab_recycle(void *slab);
