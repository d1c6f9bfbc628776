/* Where a maximum that passes NaN takes three instructions, a reduction does with two: a plain
 * comparison, and a sum of squares, which is NaN exactly if one of the values is. */
#include "kernel/schedule.h"
#include "loop/build.h"

static expr plain_extreme(primitive op, expr best, expr value) {
    return choose(op == OP_MAX ? less(best, value) : less(value, best), value, best);
}

static bool is_extreme(const accumulator *total) {
    expr step = total->step;
    return (step->op == OP_MAX || step->op == OP_MIN) && dtype_is_float(step->type) &&
           step->args[0] == total->value && !has_op(step->args[1], OP_VARIABLE) &&
           total->merge == expr_apply(step->op, total->value, total->other, NULL);
}

void watch_nans_apart(stage *s) {
    rewriter restore = {0};
    EACH (out, s->results)
        if (out->each_step && has_op(out->value, OP_VARIABLE)) return;
    EACH (total, s->accumulators)
        EACH (other, s->accumulators)
            if (other != total && depends_on(other->step, total->value)) return;
    for (int a = 0, count = s->accumulators.count; a < count; a++) {
        accumulator best = s->accumulators.at[a];
        if (!is_extreme(&best)) continue;
        expr value = best.step->args[1];
        s->accumulators.at[a].step = plain_extreme(best.step->op, best.value, value);
        s->accumulators.at[a].merge = plain_extreme(best.step->op, best.value, best.other);
        /* Starting from 1 keeps the sum clear of the subnormals, which are slow. */
        accumulator *watch = stage_accumulators(s, 1, (expr[]){number(value, 1)});
        watch->step = multiply_add(value, value, watch->value);
        watch->merge = mul(watch->value, watch->other);
        rewriter_replace(&restore, best.value,
                         choose(is_nan(watch->value), watch->value, best.value));
    }
    EACH (out, s->results) out->value = rewrite(&restore, out->value);
}
