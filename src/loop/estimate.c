/* Typical sizes and rough costs. */
#include "loop/estimate.h"

#include "loop/build.h"

enum {
    TYPICAL_SIZE = 384,
    TYPICAL_RAGGED_LENGTH = 16,
    FEWEST_STRIDED_POINTS = 128,
    LARGEST_TYPICAL_SIZE = 1 << 20
};

static expr typical_symbol(rewriter *self, expr e) {
    (void)self;
    int typical = e->typical ? e->typical : TYPICAL_SIZE;
    return e->op == OP_SYMBOL  ? integer(e, e->high < typical ? e->high : typical)
           : e->op == OP_CHECK ? e->args[1]
                               : e;
}

double estimate(expr size) {
    if (size->op == OP_SYMBOL) size = typical_symbol(NULL, size);
    if (is_constant(size)) return (double)size->value.i;
    expr value =
        rewrite(&(rewriter){typical_symbol, .ops = OP_BIT(OP_SYMBOL), .done = BRIEF_MAP}, size);
    return is_constant(value) ? (double)value->value.i : TYPICAL_SIZE;
}

/* The product of the stage's sizes that are quotients, and the symbols that they are made of. */
static double strided_points(const stage *s, expr_walk *symbols) {
    double points = 1;
    EACH (range, s->axes) {
        if (!has_op(range->end, OP_FLOOR_DIV)) continue;
        points *= estimate(range->end);
        walk_add(symbols, range->end);
    }
    return points;
}

void guess_sizes(routine *r) {
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        expr_walk symbols = {OP_BIT(OP_SYMBOL)};
        for (int size = 2 * TYPICAL_SIZE;
             size < LARGEST_TYPICAL_SIZE && strided_points(*s, &symbols) < FEWEST_STRIDED_POINTS &&
             symbols.nodes.count;
             size *= 2)
            EACH (leaf, symbols.nodes)
                if ((*leaf)->typical < size) symbol_expect(*leaf, size);
    }
}

static expr typical_extent(const loop *range) {
    expr extent = loop_extent(range);
    if (extent) return extent;
    int64_t most = sub(range->end, range->begin)->high;
    return integer(range->end, most < INT32_MAX / 2 ? most : TYPICAL_RAGGED_LENGTH);
}

double estimate_loop(const loop *range) { return estimate(typical_extent(range)); }

double estimate_loops(loop_list loops) {
    double points = 1;
    EACH (range, loops) points *= estimate_loop(range);
    return points;
}

int expressions_cost(int count, const expr roots[]) {
    if (!count) return 0;
    expr_search walk = search_begin(roots[0]->pool, ALL_OPS);
    walk.nodes = (expr_list){.at = (expr[256]){0}, .capacity = 256};
    for (int i = 0; i < count; i++) search_add(&walk, roots[i]);
    int cost = 0;
    EACH (node, walk.nodes) {
        expr e = *node;
        bool addresses = e->type == DTYPE_INDEX || (e->count && e->args[0]->type == DTYPE_INDEX);
        bool calls = e->type == FRIT_F64 && e->op >= OP_EXP && e->op <= OP_COS;
        cost += e->op == OP_LOAD ? 1 : addresses ? 0 : primitives[calls ? OP_CALL : e->op].cost;
    }
    return cost;
}

int stage_step_cost(const stage *s) {
    expr_list roots = {0};
    EACH (total, s->accumulators) PUSH(s->owner->memory, roots, total->step);
    EACH (out, s->results)
        if (out->each_step || !s->reduce.count) PUSH(s->owner->memory, roots, out->value);
    return expressions_cost(roots.count, roots.at) + roots.count - s->accumulators.count;
}

expr stage_cycles(const stage *s, int lanes) {
    expr instructions = times(stage_steps(s, (loop_list){0}), 1 + stage_step_cost(s));
    return floor_div(instructions, integer(instructions, 2 * (int64_t)lanes));
}

expr stage_steps(const stage *s, loop_list fixed) {
    expr steps = size_of(s->owner, 1);
    EACH (range, s->axes)
        if (!find_loop(fixed, range->axis)) steps = mul(steps, range->end);
    EACH (range, s->reduce) steps = mul(steps, maximum(typical_extent(range), integer(steps, 1)));
    return steps;
}
