/* Reductions that several families of operators use. */
#pragma once

#include "ops/common.h"

typedef enum extreme { SMALLEST, LARGEST } extreme;

/* NaN beats any number, and nothing beats its equal. */
static inline expr beats(expr a, expr b, extreme wanted) {
    expr no_better = wanted == LARGEST ? less_equal(a, b) : less_equal(b, a);
    return both(invert(no_better), invert(is_nan(b)));
}

/* The positions along `axis`, as i64; that axis stays with a size of 1. NaN beats any number, and
 * the first of equal values wins unless `last`. */
buffer *extreme_position(buffer *source, int axis, extreme wanted, bool last);

#define NORM_ORDER {"p", FRIT_ATTR_INT, 2}

/* The norm of the floats that `x` goes through, of the order that the node's NORM_ORDER gives. */
expr stage_norm(const op_call *call, stage *s, expr x);

/* If `masked`, a row that is all minus infinity gives zeros, not NaN. */
buffer *softmax(buffer *x, int axis, frit_dtype dtype, bool masked);
buffer *log_softmax(buffer *x, int axis, frit_dtype dtype);
