/* A long running sum or product with few rows leaves a GPU idle. It becomes the totals of its
 * parts, a scan over those, and a scan within each part that starts from there. */
#include "loop/build.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

enum { PART_STEPS = 32, LONG_STEPS = 256, MANY_ROWS = 1 << 14 };

/* The operation by which a scan takes in each term; OP_CONST if the stage is no such scan. */
static primitive scanned_by(const stage *s) {
    if (s->scatters || s->accumulators.count != 1 || s->reduce.count != 1 ||
        !is_plain_loop(s->reduce.at))
        return OP_CONST;
    EACH (out, s->results)
        if (!out->each_step) return OP_CONST;
    const accumulator *total = &s->accumulators.at[0];
    expr step = total->step;
    if (total->merge || (step->op != OP_ADD && step->op != OP_MUL && step->op != OP_FMA) ||
        !is_number(total->init, step->op == OP_MUL))
        return OP_CONST;
    int uses = 0, direct = 0;
    for (int i = 0; i < step->count; i++) {
        uses += has_op(step->args[i], OP_VARIABLE);
        direct += step->args[i] == total->value && (step->op != OP_FMA || i == 2);
    }
    return uses != 1 || !direct ? OP_CONST : step->op == OP_MUL ? OP_MUL : OP_ADD;
}

static void split_scan(stage *s, stage_list *before, const void *context) {
    primitive op = scanned_by(s);
    if (op == OP_CONST || s->axes.count + 1 >= FRIT_MAX_RANK ||
        estimate_loops(s->reduce) < LONG_STEPS || estimate_loops(s->axes) >= MANY_ROWS ||
        s->accumulators.at[0].value->type == DTYPE_INDEX)
        return;
    routine *r = s->owner;
    loop parts = stage_cut_steps(s, PART_STEPS, false);
    stage *carries = stage_clone(s);
    PUSH(r->memory, s->axes, parts);
    stage *totals = stage_clone(s);
    accumulator *total = &carries->accumulators.at[0];
    total->merge = expr_apply(op, total->value, total->other, NULL);
    totals->accumulators.at[0] = *total;
    stage_merge_parts(carries, totals, parts);
    total->merge = NULL;

    result carried = totals->results.at[0];
    carried = (result){buffer_new(r, carried.target->dtype, carried.target->shape), carried.index,
                       total->value, true};
    carried.target->writer = carries;
    carries->results.count = 0;
    PUSH(r->memory, carries->results, carried);
    s->accumulators.at[0].init = load(carried.target, carried.index);
    PUSH(r->memory, *before, totals);
    split_scan(carries, before, context);
    PUSH(r->memory, *before, carries);
}

void split_scans(routine *r) { routine_expand(r, split_scan, NULL); }
