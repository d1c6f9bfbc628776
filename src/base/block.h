/* Memory for tensor data: aligned to a cache line, and on huge pages when large. Thread-safe. */
#pragma once

#include <stddef.h>

enum { BLOCK_ALIGNMENT = 64 };

/* Uninitialised; NULL when memory is short. */
void *block_new(size_t bytes);
void block_free(void *block);
/* Frees a block of a size that will probably be wanted again, as a run's outputs are. A bounded
 * number are kept for block_new, since faulting in fresh pages costs more than most kernels. */
void block_recycle(void *block);
