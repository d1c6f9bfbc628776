/* Splitting an axis i into (i // d, i % d) where indices use those. */
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/fusion.h"

static bool split_loop(stage *s, loop_list *loops, expr axis, expr inner_extent) {
    loop *range = find_loop(*loops, axis);
    if (!range || !is_number(range->begin, 0) || !is_size(range->end)) return false;
    expr outer_extent, rest;
    polynomial_divide(range->end, inner_extent, &outer_extent, &rest);
    if (!is_number(rest, 0) || outer_extent->high <= 1 || inner_extent->high <= 1) return false;
    int position = (int)(range - loops->at);
    loop outer = {axis_new(outer_extent), range->begin, outer_extent};
    loop inner = {axis_new(inner_extent), range->begin, inner_extent};
    PUSH(s->owner->memory, *loops, inner);
    for (int i = loops->count - 1; i > position; i--) loops->at[i] = loops->at[i - 1];
    loops->at[position] = outer;
    loops->at[position + 1] = inner;
    rewriter split = {0};
    rewriter_replace(&split, axis, add(mul(outer.axis, inner_extent), inner.axis));
    stage_rewrite(s, &split);
    return true;
}

static bool split_one(stage *s) {
    expr_list divisions = stage_nodes(s, OP_BIT(OP_FLOOR_DIV) | OP_BIT(OP_MOD));
    EACH (division, divisions) {
        expr dividend = (*division)->args[0], divisor = (*division)->args[1];
        expr_walk axes = {OP_BIT(OP_AXIS)};
        walk_add(&axes, dividend);
        EACH (axis, axes.nodes) {
            expr stride = stride_along(dividend, *axis), inner_extent, rest;
            if (!stride || !is_size(stride) || !is_size(divisor) || stride->high < 1) continue;
            polynomial_divide(divisor, stride, &inner_extent, &rest);
            if (is_number(rest, 0) && (split_loop(s, &s->axes, *axis, inner_extent) ||
                                       split_loop(s, &s->reduce, *axis, inner_extent)))
                return true;
        }
    }
    return false;
}

void split_divided_axes(routine *r) {
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (s, (*part)->stages)
            while ((*s)->axes.count + (*s)->reduce.count < FRIT_MAX_RANK - 2 && split_one(*s)) {
            }
}
