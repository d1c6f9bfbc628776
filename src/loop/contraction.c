/* Contractions are found from their loops, whichever operator made them. */
#include "loop/contraction.h"

/* In a sum of products the operands are the factors. In any other reduction, such as a distance,
 * they are the one load that differs from column to column, and all the rest. */
static bool find_operands(const stage *s, contraction *out) {
    const accumulator *total = &s->accumulators.at[0];
    expr step = total->step, column = out->columns->axis;
    if (!s->decodes && (step->op == OP_FMA || step->op == OP_DOT) &&
        step->args[2] == total->value) {
        bool first = depends_on(step->args[0], column);
        out->left = step->args[first];
        out->right = step->args[!first];
        if (first != depends_on(step->args[1], column))
            return has_op(out->left, OP_LOAD) && has_op(out->right, OP_LOAD);
    }
    expr_list loads = loads_of(step);
    out->left = step;
    out->right = NULL;
    EACH (read, loads) {
        if (!depends_on(*read, column)) continue;
        if (out->right && !s->decodes) return false;
        if (!out->right ||
            depends_on(*read, LAST(s->reduce).axis) > depends_on(out->right, LAST(s->reduce).axis))
            out->right = *read;
    }
    return out->right && (s->decodes || depends_on(out->right, LAST(s->reduce).axis));
}

bool as_contraction(const stage *s, contraction *out) {
    if (s->accumulators.count != 1 || !s->axes.count || !stage_reorders(s)) return false;
    EACH (range, s->reduce)
        if (!is_plain_loop(range)) return false;
    *out = (contraction){.columns = &LAST(s->axes)};
    if (!find_operands(s, out) || has_op(out->right, OP_VARIABLE)) return false;
    EACH (range, s->axes)
        if (depends_on(out->left, range->axis) && !depends_on(out->right, range->axis))
            out->rows = range;
    return out->rows || s->decodes || (!s->partial && has_factors(s, out));
}
