/* Building branches and loops. Values leave a block through carried buffers and varying sizes.
 * Conditions are bool expressions of sizes, such as those that buffer_sizes measures. */
#pragma once

#include "loop/form.h"

block *block_new(routine *r);
/* Directs new stages and actions to the end of `target`; returns the block that had them. A block
 * that is never given to `branch` or `repeat` is forgotten. */
block *block_enter(routine *r, block *target);

/* Ends the current segment with `then`, and opens the next. */
void end_segment(routine *r, action then);

/* A size, at least 0, that only hand_over sets. */
expr varying_size(routine *r);
buffer *carried_buffer(routine *r, frit_dtype dtype, dims shape);

/* Gives each carried `to` the value of its `from` and makes the updates, all at once. A size of
 * `to` that changes, as the first does with each appended row, must be a varying one, and is
 * updated too. Hand over an empty tensor before the first row, and require that rows agree. */
void hand_over(routine *r, int transfer_count, const transfer transfers[], int update_count,
               const size_update updates[]);

/* A symbol that the run sets from the formula, here. */
expr size_as_symbol(routine *r, expr size);

enum { DEEPEST_SIZE = 96 };

/* The tensor itself; or, if a long chain of nodes has made the formula of a size deeper than that,
 * a view whose size is such a symbol. */
buffer *with_shallow_sizes(buffer *tensor);

void branch(routine *r, expr condition, block *then);
void repeat(routine *r, expr condition, block *body);
