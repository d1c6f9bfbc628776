/* Recognising a contraction: a reduction in which each operand is shared by many results. */
#pragma once

#include "loop/form.h"

typedef struct contraction {
    expr left, right;    /* the operands */
    const loop *columns; /* the last axis; the step depends on it only through `right` */
    const loop *rows;    /* the last that only `left` depends on; NULL if there is one row */
} contraction;

bool as_contraction(const stage *s, contraction *out);
/* Whether the step multiplies the operands. If not, `left` is the whole step. */
static inline bool has_factors(const stage *s, const contraction *product) {
    return product->left != s->accumulators.at[0].step;
}
