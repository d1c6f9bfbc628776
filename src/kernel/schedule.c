/* The cost model that schedules one stage. Costs are in instructions, for typical sizes. */
#include "kernel/schedule.h"

#include "expr/polynomial.h"
#include "loop/contraction.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    NARROWEST_LANES = 4,
    GATHERED_LANE_COST = 3,
    COLLIDING_LANE_COST = 12,
    CACHE_WAY_BYTES = 4096,
    LONGEST_CHAIN = 512,     /* additions into one accumulator before a block ends */
    LONGEST_PRODUCT = 16384, /* the same for a register tile, whose totals have to spill */
    WRITTEN_OUT_COST = 96,   /* a whole row this cheap needs no loop */
    SLIGHT_INIT_STEPS = 1 << 20,
    SHORT_ROW_VECTORS = 32,
    SHORTEST_ROW_VECTORS = 10,
};

typedef struct analysis {
    const schedule *whole;
    stage *s;
    expr_list accesses;
    int lanes, cost;
    bool reorders; /* the reduction may be split among accumulators */
} analysis;

static int lanes_for(stage *s, const machine *target) {
    expr_list nodes = stage_nodes(s, ALL_OPS);
    int widest = 1;
    bool all_wide = true;
    EACH (node, nodes) {
        frit_dtype type = (*node)->type;
        if (type == DTYPE_INDEX || type == FRIT_BOOL || is_size(*node)) continue;
        if (dtype_size(type) > widest) widest = dtype_size(type);
        all_wide &= dtype_size(type) == 8;
    }
    /* A few 8-byte values among narrower ones take two registers each. */
    int size = widest == 8 && !all_wide ? 4 : widest;
    if (size < 4 && (s->accumulators.count || stage_nodes(s, OP_BIT(OP_LT) | OP_BIT(OP_LE)).count))
        size = 4;
    return target->vector_bytes / size;
}

static bool bounds_depend_on(const stage *s, expr axis) {
    EACH (range, s->reduce)
        if (depends_on(range->begin, axis) || depends_on(range->end, axis)) return true;
    return false;
}

typedef enum access_kind { IN_A_ROW, SHUFFLED, STRIDED, ANYWHERE } access_kind;

static bool is_store(const analysis *a, const expr *access) {
    return access > &LAST(a->accesses) - a->s->results.count;
}

/* For a store of a map, the short axis that fills the gaps between its lanes; or NULL. */
static const loop *woven_axis(const analysis *a, const expr *access, expr axis) {
    expr stride = stride_along((*access)->args[1], axis);
    if (a->s->reduce.count || !is_store(a, access) || !stride || !is_constant(stride) ||
        stride->low < 2 || stride->low > WIDEST_SHUFFLED_STRIDE ||
        a->cost * stride->low > 4L * WRITTEN_OUT_COST)
        return NULL;
    EACH (range, a->s->axes)
        if (moves_by_one((*access)->args[1], range->axis) && range->end == stride) return range;
    return NULL;
}

static access_kind kind_of(const analysis *a, const expr *access, expr axis) {
    expr stride = stride_along((*access)->args[1], axis);
    if (!stride || !is_size(stride)) return ANYWHERE;
    if (stride->low >= -1 && stride->high <= 1) return IN_A_ROW;
    bool small = is_constant(stride) && stride->low > 0 && stride->low <= WIDEST_SHUFFLED_STRIDE;
    return small && (!is_store(a, access) || woven_axis(a, access, axis)) ? SHUFFLED : STRIDED;
}

/* For a strided load in a map, the axis along which its lanes have neighbours; or NULL. */
static const loop *transposed_axis(const analysis *a, const expr *access, expr axis) {
    if (a->s->reduce.count || is_store(a, access) || kind_of(a, access, axis) != STRIDED ||
        a->cost * TRANSPOSED_RUN > 2 * WRITTEN_OUT_COST)
        return NULL;
    EACH (range, a->s->axes)
        if (moves_by_one((*access)->args[1], range->axis) && range->end->high >= TRANSPOSED_RUN)
            return range;
    return NULL;
}

/* Whether the lanes fall on so few sets of the cache that they evict each other. */
static bool collides(expr access, expr axis) {
    expr stride = stride_along(access->args[1], axis);
    return stride && is_constant(stride) &&
           stride->low % (CACHE_WAY_BYTES / dtype_size(access->type)) == 0;
}

static double access_cost(const analysis *a, const expr *access, expr axis) {
    switch (kind_of(a, access, axis)) {
    case IN_A_ROW: return 0;
    case SHUFFLED: return 2 * (double)stride_along((*access)->args[1], axis)->low;
    default:
        if (transposed_axis(a, access, axis)) return a->lanes * 0.5;
        return a->lanes * (collides(*access, axis) ? COLLIDING_LANE_COST : GATHERED_LANE_COST);
    }
}

/* What the stage would cost with vectors along `range`. */
static double vector_cost(const analysis *a, const loop *range, bool reduces) {
    const stage *s = a->s;
    double extent = estimate_loop(range), points = estimate_loops(s->axes),
           steps = estimate_loops(s->reduce);
    if (extent < 1) return INFINITY;
    double turns = points * steps / extent * ceil(extent / a->lanes), singles = 0;
    if (a->whole->target->counts_tails) {
        turns = points * steps / extent * floor(extent / a->lanes);
        singles = points * steps - turns * a->lanes;
        if (!turns) return INFINITY;
    }
    double cost = (turns + singles) * (a->cost + 1);
    EACH (access, a->accesses) {
        bool each_step = !s->reduce.count || depends_on(*access, LAST(s->reduce).axis);
        cost += access_cost(a, access, range->axis) * (each_step ? turns : turns / fmax(steps, 1));
    }
    if (reduces) cost += points * s->accumulators.count * 2 * log2(a->lanes);
    return cost;
}

static const loop *choose_vector_axis(const analysis *a) {
    const stage *s = a->s;
    const loop *best = NULL;
    double least = estimate_loops(s->axes) * estimate_loops(s->reduce) * (a->cost + 1);
    EACH (range, s->axes) {
        double cost = bounds_depend_on(s, range->axis) ? INFINITY : vector_cost(a, range, false);
        if (cost > least) continue;
        least = cost;
        best = range;
    }
    return a->reorders && vector_cost(a, &LAST(s->reduce), true) < least ? &LAST(s->reduce) : best;
}

static int vectors_in(const loop *range, int lanes, int most) {
    expr extent = loop_extent(range);
    return extent && extent->high < (int64_t)most * lanes
               ? (int)((extent->high + lanes - 1) / lanes)
               : most;
}

axis_schedule *schedule_of(stage_schedule *plan, expr axis) {
    EACH (item, plan->axes)
        if (item->range.axis == axis) return item;
    return &LAST(plan->reduce);
}

void set_unroll(stage_schedule *plan, const loop *range, int lanes, int most) {
    int unroll = vectors_in(range, lanes, most);
    schedule_of(plan, range->axis)->unroll = unroll > 1 ? unroll : 1;
}

static void unroll_map(const analysis *a, stage_schedule *plan, const loop *vector) {
    const loop *woven = NULL;
    EACH (access, a->accesses)
        if (!woven) woven = woven_axis(a, access, vector->axis);
    if (woven) set_unroll(plan, woven, 1, WIDEST_SHUFFLED_STRIDE);
    EACH (access, a->accesses) {
        const loop *across = transposed_axis(a, access, vector->axis);
        if (!across || across == woven) continue;
        /* Using up each line at once matters when rows are a power of two apart and evict each
         * other. */
        bool whole_lines = a->cost <= 4 && is_constant(across->end) && !woven;
        set_unroll(plan, across, 1, whole_lines ? a->whole->target->registers / 2 : TRANSPOSED_RUN);
        return;
    }
    if (woven) return;
    int whole_row = WRITTEN_OUT_COST / (a->cost + 1);
    bool written_out = vectors_in(vector, a->lanes, whole_row + 1) <= whole_row;
    /* Without operands in memory, a polynomial's coefficients need half the registers. */
    const machine *target = a->whole->target;
    set_unroll(plan, vector, a->lanes,
               written_out      ? whole_row
               : a->cost <= 16  ? 4
               : a->cost <= 64  ? target->registers / (target->lane_operands ? 8 : 4)
               : a->cost <= 160 ? 2
                                : 1);
}

static void unroll_reduction(const analysis *a, stage_schedule *plan, const loop *vector) {
    const stage *s = a->s;
    bool along_rows = find_loop(s->reduce, vector->axis);
    int sets =
        a->whole->target->registers / 4 / (s->accumulators.count ? s->accumulators.count : 1);
    int chains = a->cost > 160 ? 1 : a->cost > 64 ? 2 : a->cost > 8 ? 4 : 8;
    double vectors = estimate_loops(s->reduce) / a->lanes;
    int rows = vectors <= SHORTEST_ROW_VECTORS    ? 8
               : vectors <= SHORT_ROW_VECTORS     ? 4
               : vectors <= 2 * SHORT_ROW_VECTORS ? 2
                                                  : 1;
    if (along_rows && chains >= 4) chains = rows > 4 ? rows : 4;
    while (chains > 1 && chains > sets) chains /= 2;
    if (rows > chains) rows = chains;
    /* Short rows are mostly the merging of their lanes, which several rows do as one. */
    if (along_rows && s->axes.count && estimate_loops(s->axes) >= 4 * rows &&
        !bounds_depend_on(s, LAST(s->axes).axis)) {
        set_unroll(plan, &LAST(s->axes), 1, rows);
        chains /= rows;
    }
    /* Of an unknown length, up to one turn's worth is left to single vectors. */
    if (chains > 4 && !is_constant(vector->end)) chains = 4;
    /* Columns that run side by side go to one thread, and there should be work for several. */
    while (!along_rows && chains > 2 && estimate_loops(s->axes) < 2 * chains * a->lanes &&
           estimate_loops(s->reduce) > LONGEST_CHAIN)
        chains /= 2;
    set_unroll(plan, vector, a->lanes, chains);
    /* Few columns are too few chains to hide a step's latency, so rows take turns among more. */
    int spare = (chains < 4 ? chains : 4) / schedule_of(plan, vector->axis)->unroll;
    if (!along_rows && a->reorders && spare > 1) set_unroll(plan, &LAST(s->reduce), 1, spare);
}

static bool has_native_masks(const analysis *a) {
    int from = a->whole->target->masks_from_bytes;
    EACH (access, a->accesses)
        if (dtype_size((*access)->type) < from) return false;
    return from;
}

static void choose_blocks(const analysis *a, stage_schedule *plan) {
    const stage *s = a->s;
    bool sums = false;
    EACH (total, s->accumulators)
        sums |= a->reorders && total->merge->op == OP_ADD && dtype_is_float(total->value->type);
    if (!sums) return;
    const axis_schedule *inner = &LAST(plan->reduce);
    int64_t turns = (int64_t)LONGEST_CHAIN * inner->unroll * lanes_along(plan, inner);
    for (int i = s->reduce.count - 1; i >= 0; i--) {
        const loop *range = &s->reduce.at[i];
        if (sub(range->end, range->begin)->high > 2 * turns) plan->reduce.at[i].block = turns;
        turns = (int64_t)ceil((double)turns / fmax(estimate_loop(range), 1));
    }
}

void move_last(stage_schedule *plan, expr axis) {
    for (axis_schedule *item = schedule_of(plan, axis); item < &LAST(plan->axes); item++) {
        axis_schedule moved = item[0];
        item[0] = item[1];
        item[1] = moved;
    }
}

/* Vectors along the rows may be fuller, but their totals are then scattered. */
static bool pays_to_exchange(const analysis *a, const contraction *product) {
    double rows = estimate_loop(product->rows), columns = estimate_loop(product->columns),
           cycles = estimate_loops(a->s->reduce) / 2;
    return product->right->op != OP_LOAD ||
           !moves_by_one(product->right->args[1], product->columns->axis) ||
           !has_factors(a->s, product) ||
           ceil(rows / a->lanes) * columns * (cycles + a->lanes * GATHERED_LANE_COST) <
               ceil(columns / a->lanes) * rows * cycles;
}

/* Makes the rows of a plain product its columns. */
static bool exchange_sides(stage *s, contraction *product) {
    if (s->accumulators.at[0].step->op != OP_FMA || !has_factors(s, product)) return false;
    loop *rows = find_loop(s->axes, product->rows->axis), columns = LAST(s->axes);
    LAST(s->axes) = *rows;
    *rows = columns;
    return as_contraction(s, product);
}

/* Unrolling work that is done once would take longer to compile than it saves. */
static bool is_slight_init(const stage *s) {
    return s->results.at[0].target->role == BUFFER_CONSTANT &&
           stage_steps(s, (loop_list){0})->high <= SLIGHT_INIT_STEPS;
}

void schedule_stage(schedule *whole, stage_schedule *plan) {
    stage *s = plan->source;
    analysis a = {whole,
                  s,
                  stage_accesses(s),
                  lanes_for(s, whole->target),
                  stage_step_cost(s),
                  s->reduce.count && !stage_is_in_order(s)};
    EACH (range, s->axes) PUSH(s->owner->memory, plan->axes, (axis_schedule){*range, 1});
    EACH (range, s->reduce) PUSH(s->owner->memory, plan->reduce, (axis_schedule){*range, 1});

    contraction product;
    register_tile tile = {0};
    if (as_contraction(s, &product)) {
        tile = choose_register_tile(whole->target, s, &product);
        a.lanes = tile.lanes;
    }
    /* A packed operand's index divides by the panel's width, which whole tiles make exact. */
    bool packed = tile.rows && has_op(product.right, OP_MOD);
    const loop *vector = packed ? product.columns : choose_vector_axis(&a);
    if (tile.rows && vector && vector == product.rows && !pays_to_exchange(&a, &product))
        vector = product.columns;
    if (tile.rows && vector && vector == product.rows && exchange_sides(s, &product)) {
        tile = choose_register_tile(whole->target, s, &product);
        vector = product.columns;
    }
    /* A row that fills half a vector has one halving less to merge, and perhaps no mask. */
    while (vector && !tile.rows && a.lanes > NARROWEST_LANES &&
           vectors_in(vector, a.lanes / 2, 2) == 1)
        a.lanes /= 2;
    plan->lanes = vector ? a.lanes : 1;
    plan->vector_axis = vector ? vector->axis : NULL;
    plan->masked_tail = has_native_masks(&a);
    if (vector && find_loop(s->axes, vector->axis)) move_last(plan, vector->axis);
    if (vector && a.reorders && find_loop(s->axes, vector->axis) &&
        !(tile.rows && product.rows && vector == product.columns) &&
        schedule_window(plan, whole->target->registers)) {
        choose_blocks(&a, plan);
        return;
    }
    if (tile.rows && vector == product.columns) {
        schedule_product(whole, plan, &product, tile);
        if (!plan->finished && stage_steps(s, s->axes)->high > LONGEST_PRODUCT)
            choose_blocks(&a, plan);
        return;
    }
    if (tile.rows && vector == &LAST(s->reduce) && product.rows &&
        product.columns->end->high <= a.lanes) {
        /* A few columns share each vector of a row. */
        int columns = (int)product.columns->end->high;
        set_unroll(plan, product.columns, 1, columns);
        set_unroll(plan, vector, a.lanes, columns <= 2 ? 4 : columns < 8 ? 2 : 1);
    } else if (vector && !is_slight_init(s)) {
        (s->reduce.count ? unroll_reduction : unroll_map)(&a, plan, vector);
    }
    choose_blocks(&a, plan);
}
