/* What a contraction prefetches. Its steps keep the arithmetic units full and have loads to spare.
 */
#include "base/slab.h"
#include "expr/polynomial.h"
#include "kernel/product.h"
#include "loop/build.h"
#include "loop/estimate.h"

enum {
    SHORT_SUM = 256, /* steps that end too soon to hide the wait for the results' memory */
    FETCHED_FROM_BYTES = 32 << 10,
    FAR_FROM_BYTES = 512 << 10,
    FAR_ROWS_AHEAD = 12,
};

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

/* Each step asks for its place in one of the rows that come next, each in turn. */
static void fetch_next_rows(stage_schedule *plan, const contraction *product, band rows) {
    expr_list loads = loads_of(product->left);
    expr turn = LAST(plan->reduce).range.axis;
    if (loads.count != 1 || loaded_buffer(loads.at[0])->local) return;
    expr offset = loads.at[0]->args[1], stride = stride_along(offset, product->rows->axis);
    if (stride && is_fetched(loads.at[0]))
        add_prefetch(plan, loads.at[0],
                     add(offset, mul(stride, plus(mod(turn, integer(turn, MOST_TILE_ROWS)),
                                                  rows.rows_a_turn))));
}

/* What the results need arrives while the sum is taken. */
static void fetch_for_results(stage_schedule *plan, const contraction *product) {
    stage *s = plan->source;
    expr_list accesses = stage_accesses(s);
    EACH (access, accesses) {
        expr offset = (*access)->args[1];
        if (moves_by_one(offset, product->columns->axis) && !has_op(offset, OP_LOAD) &&
            depends_on(offset, product->rows->axis) && !depends_on(offset, LAST(s->reduce).axis) &&
            is_fetched(*access))
            PUSH(s->owner->memory, plan->early_fetches,
                 flat_element(loaded_buffer(*access), offset));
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

void prefetch_product(stage_schedule *plan, const contraction *product, register_tile tile,
                      band rows) {
    int width = tile.vectors * tile.lanes;
    if (plan->finished || product->columns->end->high > width)
        fetch_next_block(plan, product, rows, width);
    if (!has_op(product->right, OP_MOD)) fetch_far_rows(plan, product, tile);
    if (!product->rows) return;
    if (estimate_loops(plan->source->reduce) <= SHORT_SUM) fetch_for_results(plan, product);
    /* A single vector of columns has no loads to spare. */
    if (tile.vectors > 1) fetch_next_rows(plan, product, rows);
}
