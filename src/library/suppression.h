/* Non-maximum suppression: boxes in the order of their scores, less those that overlap one that was
 * taken. */
#pragma once

#include <frit/kernel.h>

/* The inputs, all f32. The score threshold may be open. */
enum {
    SUPPRESSION_BOXES,  /* [batch, box, 4] */
    SUPPRESSION_SCORES, /* [batch, class, box], with fewer than 2^31 boxes */
    SUPPRESSION_OVERLAP_THRESHOLD,
    SUPPRESSION_SCORE_THRESHOLD,
    SUPPRESSION_INPUTS,
};

/* The outputs have a row for each class of each batch, which is a part. */
enum {
    SUPPRESSION_TAKEN,  /* i32 [part, limit] */
    SUPPRESSION_COUNTS, /* i32 [part] */
    SUPPRESSION_HEAP,   /* scratch: u64 [part, box] */
    SUPPRESSION_BLOCKS, /* scratch: f32 [part, enough blocks for the limit, BOX_BLOCK_FLOATS] */
};
enum { BOXES_A_BLOCK = 8, BOX_BLOCK_FLOATS = 5 * BOXES_A_BLOCK };

/* The parameter is a bool: whether a box is its centre and sides, or two opposite corners. */
const char *suppress_boxes(const frit_kernel_run *run);
