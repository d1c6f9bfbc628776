/* Reductions. A set is one register for each accumulator. */
#include "kernel/lowering.h"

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

point with_values(const lowering *self, point where, const expr values[], const expr others[]) {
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

static void merge_into(lowering *self, statement *step, const point *where, const expr set[],
                       const expr others[]) {
    const expr *next = merged(self, where, set, others);
    for (int a = 0; a < self->plan->source->accumulators.count; a++)
        assign(self, step, set[a], next[a]);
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

ending ending_of(const lowering *self, point_list points, int lanes) {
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
    /* A register tile asks as one. */
    /* One row reads its operand as fast as memory gives it, and asking ahead only gets in the way.
     */
    if (!self->lone_row)
        prefetch(self, self->plan->prefetches,
                 self->plan->contracts ? (point_list){copies.at, 1} : copies);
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

/* Opens the loop over the blocks of `along`, and gives one of them. */
static span open_block(lowering *self, span along, int64_t indices) {
    expr length = size_of(self->r, indices);
    return stretch(along.start, along.extent, open_loop(self, ceil_div(along.extent, length)),
                   length);
}

static void lower_inner_loops(lowering *self, int depth, point_list points, const registers *held);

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
            lower_inner_loops(self, depth + 1, copies, held);
        self->out = outer;
    }
}

/* The blocks of an inner loop keep their lanes apart, since it may be short and run often. */
static void lower_inner_loops(lowering *self, int depth, point_list points, const registers *held) {
    const axis_schedule *item = &self->plan->reduce.at[depth];
    span along = reduction_span(&item->range, &points.at[0]);
    if (!item->block) {
        lower_reduce_loops(self, depth, along, points, held);
        return;
    }
    statement_list *outer = self->out;
    along = open_block(self, along, item->block);
    int count = points.count * held->per_point;
    registers fresh = {NEW_ARRAY(self->r->memory, expr *, count), held->per_point};
    for (int i = 0; i < count; i++)
        fresh.sets[i] = new_set(self, &points.at[i / held->per_point], held->sets[i][0]->lanes);
    lower_reduce_loops(self, depth, along, points, &fresh);
    statement *step = open_step(self);
    for (int i = 0; i < count; i++)
        merge_into(self, step, &points.at[i / held->per_point], held->sets[i], fresh.sets[i]);
    self->out = outer;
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
    along = open_block(self, along, self->plan->reduce.at[0].block);
    expr **parts = reduce_span(self, along, points, end);
    statement *step = open_step(self);
    for (int i = 0; i < end.points.count; i++)
        merge_into(self, step, &end.points.at[i], totals[i], parts[i]);
    self->out = outer;
    return totals;
}

expr **reduce_points(lowering *self, point_list points, ending end) {
    span along = reduction_span(&self->plan->reduce.at[0].range, &points.at[0]);
    return (self->plan->reduce.at[0].block ? reduce_in_blocks : reduce_span)(self, along, points,
                                                                             end);
}
