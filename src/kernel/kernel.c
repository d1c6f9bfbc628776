/* From a group to its kernels. */
#include "kernel/schedule.h"
#include "kernel/words.h"
#include "loop/build.h"
#include "loop/estimate.h"

static void walk_statements(expr_walk *walk, statement_list body) {
    EACH (item, body) {
        walk_add(walk, item->count);
        EACH (write, item->writes) {
            walk_add(walk, write->place);
            walk_add(walk, write->value);
        }
        walk_statements(walk, item->body);
    }
}

static void list_parameters(kernel *code, arena *memory) {
    expr_walk used = {OP_BIT(OP_SYMBOL) | OP_BIT(OP_CHECK)};
    EACH (given, code->arguments) walk_add(&used, given->scratch_offset);
    walk_statements(&used, code->body);
    EACH (node, used.nodes) {
        if ((*node)->op == OP_SYMBOL)
            PUSH(memory, code->sizes, *node);
        else if (!CONTAINS(code->messages, (*node)->ref))
            PUSH(memory, code->messages, (*node)->ref);
    }
}

static expr expand_node(rewriter *change, expr e) {
    return math_expand(e, ((const machine *)change->context)->math);
}

static kernel kernel_new(const group *source, const machine *target, expr threads,
                         rewriter *assumptions) {
    schedule whole = flatten_group(source, target, assumptions);
    routine *r = whole.owner;
    kernel made = {.cycles = size_of(r, 0)};
    EACH (plan, whole.stages) {
        widen_loads(plan->source);
        schedule_stage(&whole, plan);
        if (!target->nan_extremes && !plan->contracts) watch_nans_apart(plan->source);
        place_locals(&whole, plan);
        made.cycles = add(made.cycles, stage_cycles(plan->source, plan->lanes));
    }
    choose_tiles(&whole, threads);
    plan_prefetches(&whole);
    EACH (plan, whole.stages)
        stage_rewrite(plan->source, &(rewriter){expand_node, (void *)target, ALL_OPS});
    lower_schedule(&whole, &made);
    simplify_vectors(made.body);
    if (target->lane_operands) use_lane_operands(made.body);

    rewriter lengths = {0};
    EACH (tile, whole.tiled) rewriter_replace(&lengths, tile->length, tile->size);
    made.scratch_bytes = rewrite(&lengths, whole.scratch_bytes);
    made.arguments = whole.arguments;
    EACH (given, made.arguments) given->scratch_offset = rewrite(&lengths, given->scratch_offset);
    list_parameters(&made, r->memory);
    return made;
}

/* Strides of 0 or 1, from broadcasts that only the run can decide. */
static expr_list undecided_strides(const group *source) {
    expr_walk strides = {OP_BIT(OP_CAST)};
    expr_list found = {0};
    EACH (s, source->stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads)
            for (int i = 1; i < (*read)->count; i++) walk_add(&strides, (*read)->args[i]);
    }
    EACH (node, strides.nodes)
        if ((*node)->type == DTYPE_INDEX && (*node)->args[0]->type == FRIT_BOOL && is_size(*node))
            PUSH(expr_arena(*node), found, *node);
    return found;
}

broadcast_cases broadcast_cases_of(const group *source) {
    const routine *r = source->stages.at[0]->owner;
    broadcast_case any = {.applies = bool_constant(r->pool, true)}, none = any;
    expr_list strides = undecided_strides(source);
    EACH (stride, strides) {
        rewriter_replace(&none.assumptions, *stride, integer(*stride, 1));
        none.applies = both(none.applies, (*stride)->args[0]);
    }
    broadcast_cases cases = {0};
    if (strides.count) PUSH(r->memory, cases, none);
    PUSH(r->memory, cases, any);
    return cases;
}

kernel_list kernels_for(const group *source, const machine *target, expr threads) {
    kernel_list ways = {0};
    broadcast_cases cases = broadcast_cases_of(source);
    EACH (one, cases) {
        PUSH(expr_arena(threads), ways, kernel_new(source, target, threads, &one->assumptions));
        LAST(ways).applies = one->applies;
    }
    return ways;
}
