/* Holding an input against the shape that the others imply. */
#pragma once

#include "ops/common.h"

static inline void require_size(const op_call *call, int input, int axis, expr wanted) {
    expr found = call->in[input]->shape.at[axis];
    require(call->r, equal(found, wanted),
            arena_format(call->r->memory,
                         "axis %d of input \"%s\" has size " DETAIL "; expected " DETAIL, axis,
                         call->def->inputs[input].name),
            (details){{found, wanted}});
}

/* An open port passes. */
static inline void require_shape(const op_call *call, int input, dims shape) {
    const buffer *given = call->in[input];
    if (!given) return;
    require_rank(call, input, shape.rank, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) require_size(call, input, axis, shape.at[axis]);
}
