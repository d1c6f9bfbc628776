/* The one lowering, from a schedule to the kernel form. Vectorising an axis puts base + lanes in
 * its place, and unrolling puts base + 0, base + 1 and so on; the simplifier does the rest. */
#include "base/slab.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"

/* A stretch of an axis. It is all of `whole`, or one of the stretches that `whole` is cut into,
 * whose lengths but for the last are multiples of any step taken along it. */
typedef struct span {
    expr start, extent, whole;
} span;

/* A loop of `turns`, each of which covers `copies` times `lanes` indices. */
typedef struct piece {
    expr start, turns;
    int copies, lanes;
    expr end; /* lanes of the last copy from here on are masked; NULL if none are */
} piece;

typedef LIST(piece) piece_list;

/* One copy of the body. */
typedef struct point {
    expr_list from, to;
    expr mask;
} point;

typedef LIST(point) point_list;

typedef struct lowering {
    routine *r;
    const schedule *whole;
    const stage_schedule *plan;
    const span *tiles; /* by tiled axis */
    statement_list *out;
} lowering;

/* ---- Loops ---- */

static piece_list cut_span(const lowering *self, span along, const axis_schedule *item) {
    routine *r = self->r;
    int lanes = item->range.axis == self->plan->vector_axis ? self->plan->lanes : 1;
    bool masks = lanes > 1 && self->plan->masked_tail;
    expr step = size_of(r, (int64_t)item->unroll * lanes), end = add(along.start, along.extent);
    expr turns = floor_div(along.extent, step), start = add(along.start, mul(turns, step));
    expr left = mod(along.extent, step), known = mod(along.whole, step);
    piece_list pieces = {0};
    PUSH(r->memory, pieces, (piece){along.start, turns, item->unroll, lanes});
    if (is_constant(known)) {
        int count = (int)known->value.i, odd = count % lanes;
        expr once = cast(not_equal(left, size_of(r, 0)), DTYPE_INDEX);
        int copies = count / lanes + (masks && odd);
        if (copies)
            PUSH(r->memory, pieces,
                 (piece){start, once, copies, lanes, masks && odd ? plus(start, count) : NULL});
        if (odd && !masks)
            PUSH(r->memory, pieces, (piece){plus(start, count - odd), times(once, odd), 1, 1});
        return pieces;
    }
    if (masks) {
        PUSH(r->memory, pieces, (piece){start, ceil_div(left, size_of(r, lanes)), 1, lanes, end});
        return pieces;
    }
    /* Two rows at a time still keep a contraction's units busy. */
    piece middle = {start, .copies = lanes > 1 ? 1 : 2, .lanes = lanes};
    expr middle_step = size_of(r, (int64_t)middle.copies * lanes);
    if (step->value.i > middle_step->value.i && (lanes > 1 || self->plan->contracts)) {
        middle.turns = floor_div(left, middle_step);
        PUSH(r->memory, pieces, middle);
        start = add(start, mul(middle.turns, middle_step));
        left = mod(left, middle_step);
    }
    PUSH(r->memory, pieces, (piece){start, left, 1, 1});
    return pieces;
}

/* Opens a loop, unless it has one turn; gives its counter. The caller restores `out`. */
static expr open_loop(lowering *self, expr turns) {
    if (is_number(turns, 1)) return size_of(self->r, 0);
    PUSH(self->r->memory, *self->out, (statement){axis_new(turns), turns});
    statement *made = &LAST(*self->out);
    self->out = &made->body;
    return made->counter;
}

static point extended(arena *memory, point base, expr from, expr to) {
    base.from.capacity = base.from.count;
    base.to.capacity = base.to.count;
    PUSH(memory, base.from, from);
    PUSH(memory, base.to, to);
    return base;
}

/* Opens the piece's loop, and gives each of `points` once for each copy. */
static point_list open_piece(lowering *self, const piece *part, expr axis, point_list points) {
    arena *memory = self->r->memory;
    expr counter = open_loop(self, part->turns);
    expr first = add(add(part->start, times(counter, (int64_t)part->copies * part->lanes)),
                     lane_index(self->r->pool, part->lanes));
    point_list copies = {0};
    EACH (base, points)
        for (int i = 0; i < part->copies; i++) {
            point copy = extended(memory, *base, axis, plus(first, (int64_t)i * part->lanes));
            if (part->end && i == part->copies - 1)
                copy.mask = less(
                    lane_index(self->r->pool, part->lanes),
                    sub(part->end, substitute(LAST(copy.to), lane_index(self->r->pool, part->lanes),
                                              size_of(self->r, 0))));
            PUSH(memory, copies, copy);
        }
    return copies;
}

static span stretch(expr begin, expr whole, expr number, expr length) {
    expr skipped = mul(number, length);
    return (span){add(begin, skipped),
                  is_number(mod(whole, length), 0) ? length : minimum(length, sub(whole, skipped)),
                  whole};
}

/* ---- Steps ---- */

/* A tail has at least one lane in use, so what is the same in all lanes needs no mask. */
static expr mask_vectors(rewriter *self, expr e) {
    return e->lanes > 1 ? guard_node(e, self->context) : e;
}

typedef struct instance {
    rewriter place, mask;
} instance;

static instance instance_at(const point *where) {
    instance made = {.mask = {mask_vectors, (void *)where->mask,
                              where->mask ? OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK) : 0}};
    for (int i = 0; i < where->from.count; i++)
        rewriter_replace(&made.place, where->from.at[i], where->to.at[i]);
    return made;
}

static expr value_at(instance *at, expr e) { return rewrite(&at->mask, rewrite(&at->place, e)); }

static statement *open_step(lowering *self) {
    PUSH(self->r->memory, *self->out, (statement){0});
    return &LAST(*self->out);
}

/* More copies than this would not fit the registers side by side. */
enum { MOST_IN_LOCK_STEP = 8 };

static void prefetch(lowering *self, point_list points) {
    statement *step = NULL;
    EACH (wanted, self->plan->prefetches) {
        expr previous = NULL;
        EACH (where, points) {
            instance at = instance_at(where);
            expr offset = rewrite(&at.place, (*wanted)->args[1]);
            if (offset->lanes > 1)
                offset =
                    substitute(offset, lane_index(offset->pool, offset->lanes), integer(offset, 0));
            expr gap = previous ? sub(offset, previous) : NULL;
            bool same_line =
                gap && gap->low >= 0 && gap->high < SLAB_ALIGNMENT / dtype_size((*wanted)->type);
            if (same_line || offset->lanes > 1) continue;
            if (!step) step = open_step(self);
            PUSH(self->r->memory, step->writes,
                 (kernel_write){WRITE_PREFETCH,
                                flat_load(loaded_buffer(*wanted), (*wanted)->args[0], offset, 0)});
            previous = offset;
        }
    }
}

static void assign(lowering *self, statement *step, expr variable_leaf, expr value) {
    PUSH(self->r->memory, step->writes, (kernel_write){WRITE_VARIABLE, variable_leaf, value});
}

static void store_results(lowering *self, statement *step, instance *at, bool each_step) {
    EACH (out, self->plan->source->results) {
        if (out->each_step != each_step) continue;
        expr place =
            flat_load(out->target, bool_constant(self->r->pool, true), out->index.at[0], 0);
        PUSH(self->r->memory, step->writes,
             (kernel_write){WRITE_MEMORY, value_at(at, place), value_at(at, out->value)});
    }
}

/* ---- Reductions. A set is one register for each accumulator. ---- */

static expr *new_set(lowering *self, const point *where, int lanes) {
    const stage *s = self->plan->source;
    expr *set = NEW_ARRAY(self->r->memory, expr, s->accumulators.count);
    instance at = instance_at(where);
    statement *step = open_step(self);
    for (int a = 0; a < s->accumulators.count; a++) {
        set[a] = variable_new(self->r->pool, s->accumulators.at[a].value->type, lanes);
        assign(self, step, set[a], value_at(&at, s->accumulators.at[a].init));
    }
    return set;
}

static point with_values(const lowering *self, point where, const expr values[],
                         const expr others[]) {
    const stage *s = self->plan->source;
    for (int a = 0; a < s->accumulators.count; a++) {
        where = extended(self->r->memory, where, s->accumulators.at[a].value, values[a]);
        if (others)
            where = extended(self->r->memory, where, s->accumulators.at[a].other, others[a]);
    }
    return where;
}

static expr *merged(const lowering *self, const point *where, const expr values[],
                    const expr others[]) {
    const stage *s = self->plan->source;
    point both_sets = with_values(self, *where, values, others);
    instance at = instance_at(&both_sets);
    expr *results = NEW_ARRAY(self->r->memory, expr, s->accumulators.count);
    for (int a = 0; a < s->accumulators.count; a++)
        results[a] = value_at(&at, s->accumulators.at[a].merge);
    return results;
}

static expr *merged_tree(const lowering *self, const point *where, expr *const sets[], int count) {
    if (count == 1) return sets[0];
    return merged(self, where, merged_tree(self, where, sets, count / 2),
                  merged_tree(self, where, sets + count / 2, count - count / 2));
}

/* Merges the lanes of each of `rows` sets, a power of two, into one set with a lane for each. The
 * halves of two rows share a vector, so that one merge serves both. */
static expr *merged_lanes(const lowering *self, const point *where, expr *sets[], int rows) {
    int count = self->plan->source->accumulators.count, lanes = self->plan->lanes,
        positions[2][lanes];
    for (int half = lanes / 2; half; half /= 2) {
        int pairs = rows > 1 ? rows / 2 : 1;
        if (rows == 1) lanes /= 2;
        for (int i = 0; i < lanes; i++) {
            positions[0][i] = i / half * 2 * half + i % half;
            positions[1][i] = positions[0][i] + half;
        }
        for (int i = 0; i < pairs; i++) {
            expr *halves[2], *const *pair = rows > 1 ? &sets[2 * (ptrdiff_t)i] : sets;
            for (int side = 0; side < 2; side++) {
                halves[side] = NEW_ARRAY(self->r->memory, expr, count);
                for (int a = 0; a < count; a++)
                    halves[side][a] =
                        shuffle(pair[0][a], pair[rows > 1][a], lanes, positions[side]);
            }
            sets[i] = merged(self, where, halves[0], halves[1]);
        }
        rows = pairs;
    }
    return sets[0];
}

static bool lanes_reduce(const stage_schedule *plan) {
    return plan->reduce.count && plan->vector_axis == LAST(plan->reduce).range.axis;
}

static bool has_scalar_tail(const stage_schedule *plan) {
    expr extent = lanes_reduce(plan) && !plan->masked_tail
                      ? sub(LAST(plan->reduce).range.end, LAST(plan->reduce).range.begin)
                      : NULL;
    return extent && !is_number(mod(extent, integer(extent, plan->lanes)), 0);
}

/* Where a reduction's totals stand. Neighbouring rows, each reduced across lanes, end as the lanes
 * of one point, so that what follows is done for all at once. */
typedef struct ending {
    point_list points;
    int lanes;
} ending;

static ending ending_of(const lowering *self, point_list points, int lanes) {
    int rows = points.count;
    if (!lanes_reduce(self->plan) || has_scalar_tail(self->plan) || rows == 1 ||
        rows & (rows - 1) || rows > self->plan->lanes)
        return (ending){points, lanes};
    points.count = 1;
    DETACH(self->r->memory, points);
    DETACH(self->r->memory, points.at[0].to);
    LAST(points.at[0].to) = add(LAST(points.at[0].to), lane_index(self->r->pool, rows));
    return (ending){points, rows};
}

/* The registers of the points that reduce side by side. */
typedef struct registers {
    expr **sets; /* for each point: one for each unrolled copy, then one for a scalar tail */
    int per_point;
} registers;

static void take_step(lowering *self, point_list copies, const piece *part, const registers *held) {
    const stage *s = self->plan->source;
    bool across_lanes = lanes_reduce(self->plan);
    prefetch(self, copies);
    statement *step = open_step(self);
    if (copies.count <= MOST_IN_LOCK_STEP) step->copies = copies.count;
    for (int i = 0; i < copies.count; i++) {
        int within = across_lanes && part->lanes == 1 ? held->per_point - 1 : i % part->copies;
        const expr *set = held->sets[i / part->copies * held->per_point + within];
        point where = with_values(self, copies.at[i], set, NULL);
        instance at = instance_at(&where);
        store_results(self, step, &at, true);
        for (int a = 0; a < s->accumulators.count; a++) {
            expr next = value_at(&at, s->accumulators.at[a].step);
            assign(self, step, set[a],
                   across_lanes && where.mask ? choose(where.mask, next, set[a]) : next);
        }
    }
}

/* All points have the same bounds, or they would not have been unrolled. */
static span reduction_span(const loop *range, const point *where) {
    instance at = instance_at(where);
    expr begin = value_at(&at, range->begin);
    expr extent = maximum(sub(value_at(&at, range->end), begin), integer(begin, 0));
    return (span){begin, extent, extent};
}

static void lower_reduce_loops(lowering *self, int depth, span along, point_list points,
                               const registers *held) {
    const axis_schedule *item = &self->plan->reduce.at[depth];
    statement_list *outer = self->out;
    piece_list pieces = cut_span(self, along, item);
    EACH (part, pieces) {
        if (part->turns->high < 1) continue;
        point_list copies = open_piece(self, part, item->range.axis, points);
        if (depth + 1 == self->plan->reduce.count)
            take_step(self, copies, part, held);
        else
            lower_reduce_loops(self, depth + 1, reduction_span(&item[1].range, &copies.at[0]),
                               copies, held);
        self->out = outer;
    }
}

/* Reduces over `along`, and gives the totals of each point of `end`. */
static expr **reduce_span(lowering *self, span along, point_list points, ending end) {
    const stage_schedule *plan = self->plan;
    int unroll = LAST(plan->reduce).unroll, rows = points.count / end.points.count;
    registers held = {.per_point = unroll + has_scalar_tail(plan)};
    held.sets = NEW_ARRAY(self->r->memory, expr *, points.count * held.per_point);
    for (int i = 0; i < points.count * held.per_point; i++) {
        int lanes = !lanes_reduce(plan) ? end.lanes : i % held.per_point < unroll ? plan->lanes : 1;
        held.sets[i] = new_set(self, &points.at[i / held.per_point], lanes);
    }
    lower_reduce_loops(self, 0, along, points, &held);
    expr **totals = NEW_ARRAY(self->r->memory, expr *, points.count);
    for (int i = 0; i < points.count; i++)
        totals[i] =
            merged_tree(self, &points.at[i], held.sets + (ptrdiff_t)i * held.per_point, unroll);
    for (int i = 0; lanes_reduce(plan) && i < end.points.count; i++) {
        totals[i] = merged_lanes(self, &end.points.at[i], totals + i, rows);
        if (has_scalar_tail(plan))
            totals[i] =
                merged(self, &points.at[i], totals[i], held.sets[i * held.per_point + unroll]);
    }
    return totals;
}

static expr **reduce_in_blocks(lowering *self, span along, point_list points, ending end) {
    expr **totals = NEW_ARRAY(self->r->memory, expr *, end.points.count);
    for (int i = 0; i < end.points.count; i++)
        totals[i] = new_set(self, &end.points.at[i], end.lanes);
    statement_list *outer = self->out;
    expr length = size_of(self->r, self->plan->block);
    expr number_of_block = open_loop(self, ceil_div(along.extent, length));
    expr **parts =
        reduce_span(self, stretch(along.start, along.extent, number_of_block, length), points, end);
    statement *step = open_step(self);
    for (int i = 0; i < end.points.count; i++) {
        const expr *next = merged(self, &end.points.at[i], totals[i], parts[i]);
        for (int a = 0; a < self->plan->source->accumulators.count; a++)
            assign(self, step, totals[i][a], next[a]);
    }
    self->out = outer;
    return totals;
}

/* ---- Stages ---- */

static void lower_points(lowering *self, point_list points, int lanes) {
    const stage_schedule *plan = self->plan;
    ending end = ending_of(self, points, lanes);
    expr **totals = NULL;
    if (plan->reduce.count)
        totals = (plan->block ? reduce_in_blocks : reduce_span)(
            self, reduction_span(&plan->reduce.at[0].range, &points.at[0]), points, end);
    else
        prefetch(self, points);
    /* A tile of totals fills the registers, so it is finished a few at a time. */
    int together = totals ? 4 : end.points.count;
    statement *step = NULL;
    for (int i = 0; i < end.points.count; i++) {
        if (i % together == 0) step = open_step(self);
        point where =
            totals ? with_values(self, end.points.at[i], totals[i], NULL) : end.points.at[i];
        instance at = instance_at(&where);
        store_results(self, step, &at, false);
        step->copies = together <= MOST_IN_LOCK_STEP ? step->copies + 1 : 0;
    }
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
    span along = {item->range.begin, item->range.end, item->range.end};
    for (int i = 0; i < self->whole->tiled.count; i++)
        if (self->whole->tiled.at[i].range.axis == item->range.axis) along = self->tiles[i];
    statement_list *outer = self->out;
    piece_list pieces = cut_span(self, along, item);
    EACH (part, pieces) {
        if (part->turns->high < 1) continue;
        point_list copies = open_piece(self, part, item->range.axis, points);
        if (self->plan->contracts && item->range.axis != self->plan->vector_axis)
            copies = by_rows(self, copies, part->copies);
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
        if (stage_steps(plan->source, (loop_list){0})->high > 0)
            lower_axes(&self, 0, (point_list){&origin, 1}, 1);
    }
}
