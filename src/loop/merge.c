/* Merging the stages of a group that run over the same points, so that what passes between them
 * stays in registers: epilogues, maps that feed a reduction, and sibling reductions. */
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

enum { MOST_COST = 600, MOST_ACCUMULATORS = 6, DEEPEST = 400, MOST_EPILOGUE_COST = 120 };

/* The loops of its own: the axes that are not shared, then if wanted the reductions. */
static loop_list own_loops(const stage *s, loop_list shared, bool with_reduce) {
    return loops_without(with_reduce ? stage_loops(s) : s->axes, shared);
}

/* A copy of `s` whose loops `from` have the axes of `to`; NULL if their ranges differ. */
static stage *renamed(const stage *s, loop_list from, loop_list to) {
    rewriter names = {0};
    if (!pair_loops(&names, from, to)) return NULL;
    stage *copy = stage_clone(s);
    stage_rename(copy, &names);
    return copy;
}

typedef struct forwarding {
    const stage *from;
    bool each_step, failed;
} forwarding;

static expr forward_value(rewriter *self, expr e) {
    forwarding *work = self->context;
    const result *source = e->op == OP_LOAD ? stage_result_for(work->from, loaded_buffer(e)) : NULL;
    if (!source) return e;
    dims index = loaded_index(e);
    work->failed |= source->each_step != work->each_step || !same_dims(&index, &source->index) ||
                    source->value->depth > DEEPEST;
    return choose(e->args[0], source->value, number(e, 0));
}

/* Replaces the later stage's loads of the earlier one's results by their values. */
static bool forward_values(stage *later, const stage *earlier) {
    forwarding in_loop = {earlier, true}, outside = {earlier, false};
    rewriter inner = {forward_value, &in_loop, OP_BIT(OP_LOAD)};
    rewriter outer = {forward_value, &outside, OP_BIT(OP_LOAD)};
    EACH (total, later->accumulators) total->step = rewrite(&inner, total->step);
    EACH (out, later->results) out->value = rewrite(out->each_step ? &inner : &outer, out->value);
    /* Any load that is left, in a bound or an index, would come before its store. */
    expr_list left = stage_loads(later);
    EACH (read, left)
        if (stage_result_for(earlier, loaded_buffer(*read))) return false;
    return !in_loop.failed && !outside.failed;
}

static void store_each_step(stage *map_stage) {
    EACH (out, map_stage->results) out->each_step = true;
}

/* Gives two stages the same loops, if they can have them. */
static bool align(stage **earlier, stage **later, loop_list shared) {
    stage *first = *earlier, *second = *later;
    bool first_reduces = first->reduce.count, second_reduces = second->reduce.count;
    if (!second_reduces) {
        loop_list own = own_loops(second, shared, false);
        *earlier = stage_clone(first);
        *later = renamed(second, own, own_loops(first, shared, false));
        if (*later || !first_reduces) return *later;
        *later = renamed(second, own, own_loops(first, shared, true));
        if (*later) store_each_step(*later);
        return *later;
    }
    if (first_reduces) {
        *earlier = stage_clone(first);
        *later = renamed(second, own_loops(second, shared, true), own_loops(first, shared, true));
        return *later && first->reduce.count == second->reduce.count;
    }
    *later = stage_clone(second);
    *earlier = renamed(first, own_loops(first, shared, false), own_loops(second, shared, true));
    if (!*earlier) return false;
    store_each_step(*earlier);
    (*earlier)->axes = (*later)->axes;
    (*earlier)->reduce = (*later)->reduce;
    return true;
}

/* Whether the stage is a contraction whose results go, and come, a row of columns at a time. */
static bool suits_register_tile(const stage *s) {
    contraction product;
    if (!as_contraction(s, &product)) return false;
    EACH (out, s->results) {
        expr_list accesses = loads_of(out->value);
        PUSH(s->owner->memory, accesses, load(out->target, out->index));
        EACH (access, accesses) {
            expr stride = stride_of_load(*access, product.columns->axis);
            if (product.rows && stride && stride->high > 1 &&
                depends_on(*access, product.rows->axis))
                return false;
        }
    }
    return true;
}

/* An epilogue is written out for each vector of a register tile, and again for each tail. A long
 * one gains little from that, and so does one that divides by a size in each lane. */
static bool is_too_long_to_unroll(const stage *host, stage *epilogue) {
    contraction product;
    if (!as_contraction(host, &product) || !product.rows) return false;
    expr_list divisions = stage_nodes(epilogue, OP_BIT(OP_FLOOR_DIV) | OP_BIT(OP_MOD));
    EACH (division, divisions)
        if (!is_constant((*division)->args[1]) && depends_on(*division, product.columns->axis))
            return true;
    return stage_step_cost(epilogue) > MOST_EPILOGUE_COST;
}

static bool merge_into(stage *host, stage *guest, loop_list shared) {
    stage *earlier = host, *later = guest;
    contraction product;
    if (stage_step_cost(host) + stage_step_cost(guest) > MOST_COST ||
        host->accumulators.count + guest->accumulators.count > MOST_ACCUMULATORS ||
        !stage_merges(host) || !stage_merges(guest) || as_contraction(guest, &product) ||
        !align(&earlier, &later, shared) || is_too_long_to_unroll(host, later) ||
        !forward_values(later, earlier))
        return false;
    arena *memory = host->owner->memory;
    EACH (total, later->accumulators) PUSH(memory, earlier->accumulators, *total);
    EACH (out, later->results) PUSH(memory, earlier->results, *out);
    if (as_contraction(host, &product) && !suits_register_tile(earlier)) return false;
    stage_adopt_nodes(later, earlier);
    *host = *earlier;
    host->nodes = later->nodes;
    EACH (out, host->results) out->target->writer = host;
    guest->results.count = 0;
    return true;
}

static bool reads_from(stage *s, const stage *producer) {
    expr_list loads = stage_loads(s);
    EACH (read, loads)
        if (loaded_buffer(*read)->writer == producer) return true;
    return false;
}

static void merge_group(const group *kernel) {
    for (int i = 1; i < kernel->stages.count; i++) {
        stage *guest = kernel->stages.at[i];
        for (int j = i - 1; j >= 0; j--) {
            stage *host = kernel->stages.at[j];
            if (host->results.count &&
                (merge_into(host, guest, kernel->shared) || reads_from(guest, host)))
                break;
        }
    }
}

void merge_stages(routine *r) {
    group_list groups = routine_groups(r);
    EACH (kernel, groups) merge_group(*kernel);
    routine_prune(r);
}
