/* A variance would read its data once for the mean and again for the squares. Where both are split
 * into the same parts, each part takes its squares around its own mean, and so shares a kernel with
 * its sum. The sum of (x - m)^2 is that of (x - c)^2, plus n (c - m)^2, if c is the mean of the n.
 */
#include "loop/build.h"
#include "loop/fusion.h"

/* The `d` of a stage that only sums d * d, or NULL. */
static expr squared_term(const stage *s) {
    if (!s->partial || s->accumulators.count != 1) return NULL;
    const accumulator *total = &s->accumulators.at[0];
    expr step = total->step;
    bool squares =
        step->op == OP_FMA && step->args[0] == step->args[1] && step->args[2] == total->value;
    return squares && dtype_is_float(step->type) && is_number(total->init, 0) ? step->args[0]
                                                                              : NULL;
}

static bool sums_same_parts(const stage *sums, const stage *squares, expr term) {
    rewriter names = {0};
    if (!sums->partial || sums->accumulators.count != 1 ||
        !pair_loops(&names, sums->axes, squares->axes) ||
        !pair_loops(&names, sums->reduce, squares->reduce))
        return false;
    const accumulator *total = &sums->accumulators.at[0];
    return total->value->type == term->type && is_number(total->init, 0) &&
           rewrite(&names, total->step) == add(total->value, term);
}

/* Whether the value is the same all through the reduction, and is made from the total of `sums`. */
static bool follows_from(expr value, const stage *squares, const stage *sums) {
    if (varies_in(value, squares->reduce)) return false;
    expr_list loads = loads_of(value);
    stage *writer = loads.count == 1 ? loaded_buffer(loads.at[0])->writer : NULL;
    if (!writer || depends_on(value, squares->axes.at[0].axis)) return false;
    if (stage_is_map(writer))
        return follows_from(stage_result_for(writer, loaded_buffer(loads.at[0]))->value, squares,
                            sums);
    loads = stage_loads(writer);
    return loads.count == 1 && loaded_buffer(loads.at[0])->writer == sums;
}

/* `whole` merges the parts of `squares`, and has the same axes. */
static void recentre(stage *squares, stage *whole, const stage *sums) {
    accumulator *part = &squares->accumulators.at[0], *total = &whole->accumulators.at[0];
    expr deviation = squared_term(squares);
    expr count = cast(loops_extent(squares->owner, squares->reduce), deviation->type);
    expr centre = divide(load(sums->results.at[0].target, squares->results.at[0].index),
                         maximum(count, number(count, 1)));
    expr near = sub(deviation->args[0], centre), shift = sub(centre, deviation->args[1]);
    part->step = multiply_add(near, near, part->value);
    total->step = multiply_add(mul(count, shift), shift, total->step);
}

void centre_split_squares(routine *r) {
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (s, (*part)->stages) {
            expr deviation = squared_term(*s);
            for (stage **sums = (*part)->stages.at;
                 deviation && deviation->op == OP_SUB && sums < s; sums++) {
                if (!sums_same_parts(*sums, *s, deviation->args[0]) ||
                    !follows_from(deviation->args[1], *s, *sums))
                    continue;
                recentre(*s, s[1], *sums);
                break;
            }
        }
}
