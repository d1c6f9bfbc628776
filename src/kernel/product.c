/* The schedule of a contraction. A block of one panel of the right operand stays in the cache while
 * the rows of a band pass it, a register tile at a time, and meanwhile the next block arrives. */
#include "kernel/product.h"

#include "loop/build.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    BLOCKS_IN_CACHE = 4,
    SHORT_SUM = 64,
    FEW_ROWS = 32, /* these wait for memory, and do best with blocks that fit the nearest cache */
    NEAR_BLOCK_BYTES = 16 << 10,
};

register_tile choose_register_tile(const machine *target, const stage *s,
                                   const contraction *product) {
    int size = dtype_size(product->right->type),
        lanes = target->vector_bytes / (size < 4 ? 4 : size);
    /* A step holds several decoded vectors for each of the tile's, and perhaps the rows' elements.
     */
    if (s->decodes)
        return (register_tile){target->registers / (target->lane_operands ? 5 : 4), 1, lanes};
    int vectors = target->registers / 8;
    while (vectors > 1 && product->columns->end->high <= (int64_t)(vectors - 1) * lanes) vectors--;
    /* A last panel of one vector would wait for its own sums. */
    int64_t needed =
        is_constant(product->columns->end) ? (product->columns->end->high + lanes - 1) / lanes : 0;
    if (vectors == 4 && (needed == 5 || needed == 9)) vectors = 3;
    /* The rest hold one row of the right operand and one element of the left. */
    int rows = target->registers * 3 / 4 / vectors;
    /* NEON takes each vector of i16 pairs apart, into two registers. */
    if (target->lane_operands && s->factor_type == FRIT_I16)
        rows = (target->registers - 4) / vectors - 2;
    if (rows > MOST_TILE_ROWS) rows = MOST_TILE_ROWS;
    /* What is no plain product needs registers for its steps. */
    return (register_tile){has_factors(s, product) ? rows : rows / 2, vectors, lanes};
}

static band band_of(const schedule *whole, stage_schedule *plan, const loop *rows) {
    if (!rows) return (band){size_of(whole->owner, 0), size_of(whole->owner, 1), 1};
    int unroll = schedule_of(plan, rows->axis)->unroll;
    const tiled_axis *tile = tile_along(whole, rows->axis);
    if (tile) return (band){sub(rows->axis, tile->start), tile->length, unroll};
    return (band){rows->axis, rows->end, unroll};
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
    depth->end = depth->end->low > 0 && is_number(mod(depth->end, length), 0)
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

/* With a short sum and a small right operand, what matters is to store whole rows in order. */
static bool stores_in_order(const schedule *whole, const stage *s, const contraction *product) {
    double steps = estimate_loops(s->reduce);
    return product->rows && estimate_loop(product->rows) > FEW_ROWS && steps <= SHORT_SUM &&
           !s->results.at[0].target->local &&
           steps * estimate_loop(product->columns) * dtype_size(product->right->type) <=
               whole->target->cache_bytes / BLOCKS_IN_CACHE;
}

void schedule_product(schedule *whole, stage_schedule *plan, const contraction *product,
                      register_tile tile) {
    const stage *s = plan->source;
    plan->contracts = true;
    /* Each size of turn is more code, which pays only where floats stream a large operand. */
    plan->most_left_over =
        dtype_is_float(s->accumulators.at[0].value->type) && !s->decodes && whole->stages.count <= 2
            ? 4
            : 2;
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
    expr length = product->rows ? block_length(whole, s, product->rows,
                                               width * dtype_size(product->right->type))
                                : NULL;
    if (length) sum_in_blocks(whole, plan, product, rows, width, length);
    prefetch_product(plan, product, tile, rows);
}
