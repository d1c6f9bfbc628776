/* What generated GPU kernels and the runtime agree on.
 *
 * An object is a cubin that defines KERNEL_SYMBOL. It is launched with a block for each tile, of
 * `block_threads` threads, and has no dynamic shared memory. Each parameter has 8 bytes: the
 * variant's buffers, its sizes, its scratch, the run's gpu_fault, and its task's id plus 1.
 * VARIANT_SCRATCH_BYTES counts the scratch of all blocks together.
 *
 * From sm_90 on, a kernel waits for the one before it itself, so it may be launched early. */
#pragma once

#include "expr/expr.h"

enum { GPU_ALIGNMENT = 16 /* of every buffer and of the scratch, in bytes */ };
enum { AMPERE = 80 /* the first architecture with bf16, TF32 and cuDNN's attention */ };

/* The failed check of the first task, at the lowest first detail. It is all zero if none failed.
 * Later tasks still run, but stay within their buffers. */
typedef struct gpu_fault {
    int64_t lock;
    int64_t task, check; /* both from 1 */
    int64_t found[MAX_DETAILS];
} gpu_fault;
