/* What the families of gradient operators share. */
#pragma once

#include "ops/common.h"

/* The gradient of `operand`, in its shape and dtype, from `terms`, the gradient of what it was
 * broadcast to. */
static inline buffer *summed_to(const buffer *terms, const buffer *operand) {
    routine *r = terms->owner;
    stage *s = stage_begin(r, operand->shape);
    dims index = terms->shape;
    for (int axis = 0, own = s->shape.rank - index.rank; axis < index.rank; axis++, own++) {
        expr full = terms->shape.at[axis], one = one_like(full);
        expr size = own < 0 ? one : s->shape.at[own];
        index.at[axis] = own < 0 ? zero_like(full) : s->index.at[own];
        if (size != full && !is_false(equal(size, one)))
            index.at[axis] =
                add(index.at[axis], stage_reduce(s, choose(equal(size, one), full, one)));
    }
    expr total = load(terms, index);
    if (s->reduce.count) total = stage_sum(s, total);
    return stage_end(s, operand->dtype, cast(total, dtype_computed(operand->dtype)));
}
