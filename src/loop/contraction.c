/* Contractions are found from their loops, whichever operator made them. */
#include "loop/contraction.h"

bool as_contraction(const stage *s, contraction *out) {
    if (s->accumulators.count != 1 || !s->axes.count) return false;
    const accumulator *total = &s->accumulators.at[0];
    expr step = total->step;
    if (step->op != OP_FMA || step->args[2] != total->value || !total->merge) return false;
    EACH (range, s->reduce)
        if (!is_number(range->begin, 0) || !is_size(range->end)) return false;
    EACH (store, s->results)
        if (store->each_step) return false;
    const loop *columns = &LAST(s->axes);
    bool first = depends_on(step->args[0], columns->axis);
    if (first == depends_on(step->args[1], columns->axis)) return false;
    *out = (contraction){step->args[first], step->args[!first], columns};
    EACH (range, s->axes)
        if (depends_on(out->left, range->axis) && !depends_on(out->right, range->axis))
            out->rows = range;
    return has_op(out->left, OP_LOAD) && has_op(out->right, OP_LOAD) &&
           !has_op(out->left, OP_VARIABLE) && !has_op(out->right, OP_VARIABLE);
}
