/* Tile sizes. They are formulas in the sizes and the thread count; no result depends on them, since
 * a reduction is never among the tiled axes. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"

enum {
    STEPS_A_TILE = 4096,
    TILES_A_THREAD = 3,
    FEWEST_BANDS = 8,
    FEWEST_BAND_ROWS = 48,
    MOST_BAND_ROWS = 192,
    TRANSPOSED_TILE = 64, /* so that each cache line of a transposed operand is used up */
};

const tiled_axis *tile_along(const schedule *whole, expr axis) {
    EACH (tile, whole->tiled)
        if (tile->range.axis == axis) return tile;
    return NULL;
}

static int64_t common_multiple(int64_t a, int64_t b) { return a / unit_of(a, b).size * b; }

static void find_steps(schedule *whole) {
    EACH (tile, whole->tiled) {
        tile->step = 1;
        EACH (plan, whole->stages)
            EACH (item, plan->axes)
                if (item->range.axis == tile->range.axis)
                    tile->step = common_multiple(tile->step,
                                                 (int64_t)item->unroll * lanes_along(plan, item));
    }
}

/* At least one step and at most the axis, in whole steps. */
static expr whole_steps(const tiled_axis *tile, expr wanted) {
    expr step = integer(wanted, tile->step), one = integer(wanted, 1);
    return mul(maximum(minimum(floor_div(wanted, step), ceil_div(tile->range.end, step)), one),
               step);
}

static expr at_least_one(expr size) { return maximum(size, integer(size, 1)); }

static expr tile_count(const tiled_axis *tile) { return ceil_div(tile->range.end, tile->size); }

/* A band of rows stays in the cache while the panels pass; bands are thinner if threads need more.
 */
static void tile_contraction(schedule *whole, const contraction *product, int most_rows,
                             expr threads) {
    routine *r = whole->owner;
    tiled_axis *rows = NULL;
    expr others = size_of(r, 1);
    bool whole_rows =
        product->rows && LAST(whole->stages.at[0].axes).range.axis == product->columns->axis;
    EACH (tile, whole->tiled) {
        tile->size = whole_rows && tile->range.axis == product->columns->axis
                         ? whole_steps(tile, plus(tile->range.end, tile->step - 1))
                         : size_of(r, tile->step);
        if (product->rows && tile->range.axis == product->rows->axis)
            rows = tile;
        else
            others = mul(others, tile_count(tile));
    }
    if (!rows) return;

    expr count = rows->range.end;
    /* Each thread keeps to its own rows from one kernel to the next, if there are enough. */
    expr shares = at_least_one(minimum(threads, floor_div(count, size_of(r, FEWEST_BAND_ROWS))));
    /* Panels that this run has packed lie with the threads that packed them. */
    if (product->right->op == OP_LOAD && loaded_buffer(product->right)->role != BUFFER_CONSTANT)
        shares = choose(less(count, product->columns->end), size_of(r, 1), shares);
    expr wanted = choose(equal(threads, size_of(r, 1)), threads, times(threads, TILES_A_THREAD));
    shares = mul(shares, ceil_div(count, times(shares, most_rows)));
    expr bands = maximum(shares, ceil_div(wanted, at_least_one(others)));
    rows->size =
        whole_steps(rows, plus(ceil_div(rows->range.end, at_least_one(bands)), rows->step - 1));
}

static bool is_transposed(const schedule *whole, const tiled_axis *tile) {
    EACH (plan, whole->stages)
        EACH (item, plan->axes)
            if (item->range.axis == tile->range.axis && item->range.axis != plan->vector_axis &&
                item->unroll > 1 && !plan->reduce.count)
                return true;
    return false;
}

static bool is_rows(const schedule *whole, const tiled_axis *tile) {
    EACH (plan, whole->stages)
        if (plan->contracts && LAST(plan->axes).range.axis == tile->range.axis &&
            tile->range.axis != plan->vector_axis)
            return true;
    return false;
}

/* Fills tiles from the innermost axis out, up to a budget that keeps their data in the cache. */
static void tile_by_budget(schedule *whole) {
    routine *r = whole->owner;
    loop_list shared = {0};
    EACH (tile, whole->tiled) PUSH(r->memory, shared, tile->range);
    expr own_steps = size_of(r, 1);
    EACH (plan, whole->stages) own_steps = maximum(own_steps, stage_steps(plan->source, shared));
    expr points =
        floor_div(size_of(r, STEPS_A_TILE / (whole->stages.count > 1 ? 2 : 1)), own_steps);
    EACH (tile, whole->tiled) {
        if (is_transposed(whole, tile))
            tile->size = whole_steps(tile, size_of(r, TRANSPOSED_TILE));
        else if (is_rows(whole, tile))
            tile->size = whole_steps(
                tile, maximum(points, minimum(floor_div(tile->range.end, size_of(r, FEWEST_BANDS)),
                                              size_of(r, FEWEST_BAND_ROWS))));
        else
            continue;
        points = floor_div(points, tile->size);
    }
    for (int pass = 0; pass < 2; pass++)
        for (int i = whole->tiled.count - 1; i >= 0; i--) {
            tiled_axis *tile = &whole->tiled.at[i];
            if (tile->size || (pass == 0 && tile->range.axis != whole->stages.at[0].vector_axis))
                continue;
            tile->size = whole_steps(tile, points);
            points = floor_div(points, tile->size);
        }
}

void choose_tiles(schedule *whole, expr threads) {
    find_steps(whole);
    contraction product;
    EACH (plan, whole->stages)
        if (plan->source->band && as_contraction(plan->source, &product)) {
            tile_contraction(whole, &product, plan->source->band, threads);
            return;
        }
    const stage_schedule *first = &whole->stages.at[0];
    if (whole->tiled.count == first->source->axes.count && first->contracts &&
        as_contraction(first->source, &product))
        tile_contraction(whole, &product, MOST_BAND_ROWS, threads);
    else
        tile_by_budget(whole);
}
