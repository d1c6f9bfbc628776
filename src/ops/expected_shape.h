/* Holding an input against the shape that the others imply. */
#pragma once

#include "ops/common.h"

/* An open port passes. */
static inline void require_shape(const op_call *call, int input, dims shape) {
    const buffer *given = call->in[input];
    if (!given) return;
    require_rank(call, input, shape.rank, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        require(call->r, equal(given->shape.at[axis], shape.at[axis]),
                arena_format(call->r->memory,
                             "axis %d of input \"%s\" has size " DETAIL "; expected " DETAIL, axis,
                             call->def->inputs[input].name),
                (details){{given->shape.at[axis], shape.at[axis]}});
}
