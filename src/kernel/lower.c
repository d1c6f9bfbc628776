/* The one lowering, from a schedule to the kernel form. Vectorising an axis puts base + lanes in
 * its place, and unrolling puts base + 0, base + 1 and so on; the simplifier does the rest. */
#include "kernel/lowering.h"
#include "loop/estimate.h"

static void store_totals(lowering *self, ending end, expr *const totals[], const result *only) {
    /* A tile of totals fills the registers, so it is finished a few at a time. */
    int together = totals ? 4 : end.points.count;
    statement *step = NULL;
    for (int i = 0; i < end.points.count; i++) {
        if (i % together == 0) step = open_step(self);
        point where =
            totals ? with_values(self, end.points.at[i], totals[i], NULL) : end.points.at[i];
        instance at = instance_at(&where);
        if (only)
            store_result(self, step, &at, only);
        else
            store_results(self, step, &at, false);
        step->copies = together <= MOST_IN_LOCK_STEP ? step->copies + 1 : 0;
    }
}

static void lower_points(lowering *self, point_list points, int lanes) {
    const stage_schedule *plan = self->plan;
    ending end = ending_of(self, points, lanes);
    expr **totals = NULL;
    prefetch(self, plan->reduce.count ? plan->early_fetches : plan->prefetches, points);
    if (plan->reduce.count) totals = reduce_points(self, points, end);
    statement_list *outer = self->out;
    if (plan->finished) {
        instance at = instance_at(&points.at[0]);
        expr finished = value_at(&at, plan->finished);
        open_loop(self, cast(invert(finished), DTYPE_INDEX));
        store_totals(self, end, totals, &plan->unfinished);
        self->out = outer;
        open_loop(self, cast(finished, DTYPE_INDEX));
    }
    store_totals(self, end, totals, NULL);
    self->out = outer;
}

/* Row by row, a register tile holds a few vectors of one operand and one element of the other. */
static point_list by_rows(const lowering *self, point_list tile, int rows) {
    point_list ordered = {0};
    for (int row = 0; row < rows; row++)
        for (int i = row; i < tile.count; i += rows) PUSH(self->r->memory, ordered, tile.at[i]);
    return ordered;
}

static void lower_axes(lowering *self, int depth, point_list points, int lanes) {
    if (depth == self->plan->axes.count) {
        lower_points(self, points, lanes);
        return;
    }
    const axis_schedule *item = &self->plan->axes.at[depth];
    const tiled_axis *tile = tile_along(self->whole, item->range.axis);
    span along = tile ? self->tiles[tile - self->whole->tiled.at]
                      : (span){item->range.begin, item->range.end, item->range.end};
    statement_list *outer = self->out;
    piece_list pieces = cut_span(self, along, item);
    EACH (part, pieces) {
        if (part->turns->high < 1) continue;
        point_list copies = open_piece(self, part, item->range.axis, points);
        if (self->plan->contracts && item->range.axis != self->plan->vector_axis &&
            part->copies > 1)
            copies = by_rows(self, copies, part->copies);
        if (self->plan->contracts && item->range.axis != self->plan->vector_axis)
            self->lone_row = item->unroll > 1 && part->copies == 1;
        lower_axes(self, depth + 1, copies, part->lanes > 1 ? part->lanes : lanes);
        self->out = outer;
    }
}

/* Holds an index in a register, as an axis: later algebra then sees its bounds but not its parts.
 */
static expr held_index(lowering *self, expr value, expr end) {
    if (is_constant(value)) return value;
    expr leaf = axis_new(end);
    assign(self, open_step(self), leaf, value);
    return leaf;
}

void lower_schedule(const schedule *whole, kernel *out) {
    routine *r = whole->owner;
    int count = whole->tiled.count;
    span *tiles = NEW_ARRAY(r->memory, span, count);
    lowering self = {r, whole, .tiles = tiles, .out = &out->body};
    out->tiles = size_of(r, 1);
    EACH (tile, whole->tiled) out->tiles = mul(out->tiles, ceil_div(tile->range.end, tile->size));
    out->tile = axis_new(out->tiles);
    point origin = {0};
    expr rest = out->tile;
    for (int i = count - 1; i >= 0; i--) {
        const tiled_axis *tile = &whole->tiled.at[i];
        expr extent = tile->range.end, along = ceil_div(extent, tile->size),
             step = size_of(r, tile->step);
        expr position = is_number(along, 1) ? size_of(r, 0) : i ? mod(rest, along) : rest;
        rest = floor_div(rest, along);
        tiles[i] = stretch(tile->range.begin, extent, position, tile->size);
        tiles[i].start =
            mul(held_index(&self, floor_div(tiles[i].start, step), ceil_div(extent, step)), step);
        expr most = is_constant(tile->size) ? tile->size : extent;
        tiles[i].extent = held_index(&self, tiles[i].extent, plus(most, 1));
        expr length = mul(
            held_index(&self, floor_div(tile->size, step), plus(ceil_div(extent, step), 2)), step);
        origin = extended(r->memory, extended(r->memory, origin, tile->start, tiles[i].start),
                          tile->length, length);
    }
    EACH (plan, whole->stages) {
        self.plan = plan;
        self.lone_row = false;
        if (stage_steps(plan->source, (loop_list){0})->high > 0)
            lower_axes(&self, 0, (point_list){&origin, 1}, 1);
    }
}
