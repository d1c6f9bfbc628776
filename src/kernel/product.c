/* The schedule of a contraction. A block of one panel of the right operand stays in the cache while
 * the rows of a band pass it, a register tile at a time, and meanwhile the next block arrives. */
#include "base/slab.h"
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    MOST_ROWS = 8, /* each needs an address register */
    BLOCKS_IN_CACHE = 4,
    SHORT_SUM = 256, /* steps that end too soon to hide the wait for the results' memory */
    FEW_ROWS = 32,   /* these wait for memory, and do best with blocks that fit the nearest cache */
    NEAR_BLOCK_BYTES = 16 << 10,
    FETCHED_FROM_BYTES = 32 << 10,
    FAR_FROM_BYTES = 512 << 10,
    FAR_ROWS_AHEAD = 12,
};

register_tile choose_register_tile(const machine *target, const stage *s,
                                   const contraction *product) {
    int size = dtype_size(product->right->type),
        lanes = target->vector_bytes / (size < 4 ? 4 : size);
    /* A step holds several decoded vectors for each of the tile's. */
    if (s->decodes) return (register_tile){target->registers / 4, 1, lanes};
    int vectors = target->registers / 8;
    while (vectors > 1 && product->columns->end->high <= (int64_t)(vectors - 1) * lanes) vectors--;
    /* A last panel of one vector would wait for its own sums. */
    int64_t needed =
        is_constant(product->columns->end) ? (product->columns->end->high + lanes - 1) / lanes : 0;
    if (vectors == 4 && (needed == 5 || needed == 9)) vectors = 3;
    /* The rest hold one row of the right operand and one element of the left. */
    int rows = target->registers * 3 / 4 / vectors;
    if (rows > MOST_ROWS) rows = MOST_ROWS;
    /* What is no plain product needs registers for its steps. */
    return (register_tile){product->left == s->accumulators.at[0].step ? rows / 2 : rows, vectors,
                           lanes};
}

/* The rows that one tile of the kernel covers. */
typedef struct band {
    expr position, length;
    int rows_a_turn;
} band;

static band band_of(const schedule *whole, stage_schedule *plan, const loop *rows) {
    if (!rows) return (band){size_of(whole->owner, 0), size_of(whole->owner, 1), 1};
    int unroll = schedule_of(plan, rows->axis)->unroll;
    EACH (tile, whole->tiled)
        if (tile->range.axis == rows->axis)
            return (band){sub(rows->axis, tile->start), tile->length, unroll};
    return (band){rows->axis, rows->end, unroll};
}

static bool is_fetched(expr access) {
    return !loaded_buffer(access)->local &&
           estimate(buffer_bytes(loaded_buffer(access))) >= FETCHED_FROM_BYTES;
}

/* The loads of the step that run through a panel. */
static expr_list panel_loads(const stage *s, const contraction *product) {
    expr_list loads = loads_of(s->accumulators.at[0].step), found = {0};
    EACH (read, loads) {
        expr offset = (*read)->args[1], stride = stride_along(offset, LAST(s->reduce).axis);
        if (depends_on(offset, product->columns->axis) && stride && is_constant(stride) &&
            stride->low > 0)
            PUSH(s->owner->memory, found, *read);
    }
    return found;
}

/* Each turn over the rows asks for its share of the block that lies after this one. */
static void fetch_next_block(stage_schedule *plan, const contraction *product, band rows,
                             int width) {
    const stage *s = plan->source;
    routine *r = s->owner;
    expr taken = size_of(r, 0), steps = size_of(r, 1), unroll = size_of(r, rows.rows_a_turn);
    rewriter at_start = {0};
    EACH (item, plan->reduce) {
        expr extent = sub(item->range.end, item->range.begin);
        taken = add(mul(taken, extent), sub(item->range.axis, item->range.begin));
        steps = mul(steps, extent);
        rewriter_replace(&at_start, item->range.axis, item->range.begin);
    }
    expr column = product->columns->axis;
    rewriter_replace(&at_start, column, sub(column, mod(column, size_of(r, width))));
    taken = add(taken, mul(floor_div(rows.position, unroll), steps));
    /* A last row that is left alone asks for nothing. */
    expr asking = product->rows ? minimum(rows.length, plus(product->rows->end, -1)) : rows.length;
    expr turns = maximum(ceil_div(asking, unroll), size_of(r, 1));
    expr_list loads = panel_loads(s, product);
    map fetched = {0};
    EACH (read, loads) {
        const buffer *flat = loaded_buffer(*read);

        expr stride = stride_along((*read)->args[1], LAST(s->reduce).axis);
        if (flat->role != BUFFER_CONSTANT && !has_op(*read, OP_MOD)) continue;
        if (!is_fetched(*read) || map_get(&fetched, flat)) continue;
        map_put(r->memory, &fetched, flat, flat);
        expr share = ceil_div(stride, turns);
        expr next =
            add(add(rewrite(&at_start, (*read)->args[1]), mul(steps, stride)), mul(taken, share));
        add_prefetch(plan, *read, next);
        if (stride->low * dtype_size(flat->dtype) > SLAB_ALIGNMENT)
            add_prefetch(plan, *read, add(next, floor_div(share, size_of(r, 2))));
    }
}

/* Cuts the outermost loop of the sum into blocks of `length`, which become an axis outside the
 * rows. Between blocks the totals wait in scratch. */
static void sum_in_blocks(schedule *whole, stage_schedule *plan, const contraction *product,
                          band rows, int width, expr length) {
    stage *s = plan->source;
    routine *r = s->owner;
    const accumulator *total = &s->accumulators.at[0];
    loop *depth = &plan->reduce.at[0].range;
    expr count = maximum(ceil_div(depth->end, length), size_of(r, 1)), part = axis_new(count);
    depth->begin = mul(part, length);
    depth->end = is_number(mod(depth->end, length), 0)
                     ? add(depth->begin, length)
                     : add(depth->begin, minimum(length, sub(depth->end, depth->begin)));
    PUSH(r->memory, plan->axes, (axis_schedule){{part, size_of(r, 0), count}, 1});
    move_last(plan, product->rows->axis);

    buffer *waiting = scratch_buffer(whole, total->value->type, times(rows.length, width));
    expr place = add(times(rows.position, width), mod(product->columns->axis, size_of(r, width)));
    expr later = less(size_of(r, 0), part), earlier = flat_load(waiting, later, place, 0);
    if (!is_number(total->init, 0)) earlier = choose(later, earlier, total->init);
    rewriter so_far = {0};
    rewriter_replace(&so_far, total->value, substitute(total->merge, total->other, earlier));
    plan->unfinished = (result){waiting, {1, {place}}, rewrite(&so_far, total->value)};
    plan->finished = equal(part, plus(count, -1));
    EACH (out, s->results) out->value = rewrite(&so_far, out->value);
}

/* How many indices of the sum's outermost loop make a block; NULL if one block always does. */
static expr block_length(const schedule *whole, const stage *s, const loop *rows, int step_bytes) {
    loop_list inner = {s->reduce.at + 1, s->reduce.count - 1};
    double bytes = step_bytes * fmax(estimate_loops(inner), 1);
    expr depth = s->reduce.at[0].end, lengths[2];
    for (int few = 0; few < 2; few++) {
        double room = few ? NEAR_BLOCK_BYTES : whole->target->cache_bytes / BLOCKS_IN_CACHE;
        lengths[few] = integer(depth, (int64_t)fmax(room / bytes, 1));
        if (is_constant(depth) && depth->low > 0)
            lengths[few] = ceil_div(depth, ceil_div(depth, lengths[few]));
    }
    expr length = choose(less_equal(rows->end, integer(depth, FEW_ROWS)), lengths[1], lengths[0]);
    return length->low < depth->high ? length : NULL;
}

/* Each step asks for its place in one of the rows that come next, each in turn. */
static void fetch_next_rows(stage_schedule *plan, const contraction *product, band rows) {
    expr_list loads = loads_of(product->left);
    expr turn = LAST(plan->reduce).range.axis;
    if (loads.count != 1 || loaded_buffer(loads.at[0])->local) return;
    expr offset = loads.at[0]->args[1], stride = stride_along(offset, product->rows->axis);
    if (stride && is_fetched(loads.at[0]))
        add_prefetch(
            plan, loads.at[0],
            add(offset, mul(stride, plus(mod(turn, integer(turn, MOST_ROWS)), rows.rows_a_turn))));
}

/* What the results need arrives while the sum is taken. */
static void fetch_for_results(stage_schedule *plan, const contraction *product) {
    stage *s = plan->source;
    expr_list accesses = stage_accesses(s);
    EACH (access, accesses) {
        expr offset = (*access)->args[1], stride = stride_along(offset, product->columns->axis);
        if (stride && is_number(stride, 1) && !has_op(offset, OP_LOAD) &&
            depends_on(offset, product->rows->axis) && !depends_on(offset, LAST(s->reduce).axis) &&
            is_fetched(*access))
            PUSH(s->owner->memory, plan->early_fetches,
                 flat_load(loaded_buffer(*access), bool_constant(offset->pool, true), offset, 0));
    }
}

/* A right operand that is read where it lies has its rows too far apart for the hardware. */
static void fetch_far_rows(stage_schedule *plan, const contraction *product, register_tile tile) {
    expr_list loads = loads_of(product->right);
    EACH (read, loads) {
        expr offset = (*read)->args[1],
             stride = stride_along(offset, LAST(plan->reduce).range.axis);
        if (!stride || has_op(offset, OP_LOAD) ||
            estimate(stride) <= 2 * tile.vectors * tile.lanes ||
            estimate(stride) * estimate_loops(plan->source->reduce) * dtype_size((*read)->type) <
                FAR_FROM_BYTES)
            continue;
        for (int i = 0; i < tile.vectors * tile.lanes;
             i += SLAB_ALIGNMENT / dtype_size((*read)->type))
            add_prefetch(plan, *read, plus(add(offset, times(stride, FAR_ROWS_AHEAD)), i));
    }
}

/* With a short sum and a small right operand, what matters is to store whole rows in order. */
static bool stores_in_order(const schedule *whole, const stage *s, const contraction *product) {
    double steps = estimate_loops(s->reduce);
    return product->rows && estimate_loop(product->rows) > FEW_ROWS && steps <= SHORT_SUM / 4 &&
           !s->results.at[0].target->local &&
           steps * estimate_loop(product->columns) * dtype_size(product->right->type) <=
               whole->target->cache_bytes / BLOCKS_IN_CACHE;
}

void schedule_product(schedule *whole, stage_schedule *plan, const contraction *product,
                      register_tile tile) {
    const stage *s = plan->source;
    plan->contracts = true;
    schedule_of(plan, product->columns->axis)->unroll = tile.vectors;
    int width = tile.vectors * tile.lanes;
    if (product->rows) {
        set_unroll(plan, product->rows, 1, tile.rows);
        move_last(plan, product->rows->axis);
    }
    if (stores_in_order(whole, s, product)) {
        move_last(plan, product->columns->axis);
        return;
    }
    band rows = band_of(whole, plan, product->rows);
    if (product->rows && estimate_loops(s->reduce) <= SHORT_SUM) fetch_for_results(plan, product);
    expr length = product->rows ? block_length(whole, s, product->rows,
                                               width * dtype_size(product->right->type))
                                : NULL;
    if (length) sum_in_blocks(whole, plan, product, rows, width, length);
    if (length || product->columns->end->high > width) fetch_next_block(plan, product, rows, width);
    if (!has_op(product->right, OP_MOD)) fetch_far_rows(plan, product, tile);
    /* A single vector of columns has no loads to spare. */
    if (product->rows && tile.vectors > 1) fetch_next_rows(plan, product, rows);
}
