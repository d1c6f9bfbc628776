/* What pooling shares with its gradients. */
#pragma once

#include "ops/window.h"

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES, {"ceil_mode"}
#define MAX_POOL_ATTRIBUTES POOL_ATTRIBUTES, {"storage_order"}
#define AVERAGE_POOL_ATTRIBUTES POOL_ATTRIBUTES, {"count_include_pad"}

static inline sliding_window pool_window(const op_call *call, const buffer *x) {
    return window_over(call, x, NULL, attribute_int(call, "ceil_mode"));
}

/* For each window, where in its plane of `x` its first maximum is; -1 if it is all padding. */
buffer *maximum_positions(const buffer *x, const sliding_window *window, bool column_major);
/* What the sum of the window at `place` is divided by, as the node's AVERAGE_POOL_ATTRIBUTES say.
 */
expr average_divisor(const op_call *call, const sliding_window *window, dims place);
