/* What to prefetch. The hardware follows a stream only while it is being read, and cannot follow
 * an index at all. A prefetch of any address is harmless. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/estimate.h"

enum {
    GATHERED_ROWS_AHEAD = 24,
    ROWS_AHEAD = 8,
    CHEAPEST_HOST = 8,
    STREAMED_FROM_BYTES = 256 << 10,
    STREAM_BYTES_AHEAD = 2048
};

static bool is_streamed(expr access, const stage_schedule *plan) {
    return plan->vector_axis && moves_by_one(access->args[1], plan->vector_axis) &&
           !loaded_buffer(access)->local;
}

void add_prefetch(stage_schedule *plan, expr access, expr offset) {
    expr wanted = flat_element(loaded_buffer(access), offset);
    if (!CONTAINS(plan->prefetches, wanted)) PUSH(expr_arena(offset), plan->prefetches, wanted);
}

/* An index that is read ahead of its turn must stay in its buffer, and is not checked. */
static expr make_harmless(rewriter *self, expr e) {
    (void)self;
    if (e->op == OP_CHECK) return e->args[1];
    if (e->op != OP_LOAD) return e;
    expr last = plus(loaded_buffer(e)->shape.at[0], -1);
    return flat_load(loaded_buffer(e), e->args[0],
                     maximum(minimum(e->args[1], last), integer(last, 0)), 0);
}

static bool can_read_ahead(expr offset) {
    expr_list loads = loads_of(offset);
    EACH (read, loads)
        if (loaded_buffer(*read)->local || !is_true((*read)->args[0])) return false;
    return loads.count && !has_op(offset, OP_VARIABLE);
}

static void prefetch_gathered_rows(stage_schedule *plan) {
    stage *s = plan->source;
    expr_list accesses = stage_accesses(s);
    EACH (access, accesses) {
        expr offset = (*access)->args[1], rows = NULL;
        if (!is_streamed(*access, plan) || !can_read_ahead(offset)) continue;
        EACH (range, s->axes)
            if (!stride_along(offset, range->axis)) rows = range->axis;
        EACH (range, s->reduce)
            if (!stride_along(offset, range->axis)) rows = range->axis;
        if (!rows) continue;
        /* By way of a symbol, whose bounds do not say that the rows end. */
        expr ahead = symbol_new(rows->pool, "ahead", -1, 0, INT64_MAX);
        offset = rewrite(&(rewriter){make_harmless, .ops = OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK)},
                         substitute(offset, rows, ahead));
        add_prefetch(plan, *access, substitute(offset, ahead, plus(rows, GATHERED_ROWS_AHEAD)));
    }
}

/* The one loop that a stage has to itself, if its vectors run along that. */
static const loop *row_loop(const schedule *whole, const stage_schedule *plan) {
    const stage *s = plan->source;
    if (s->axes.count + s->reduce.count != whole->tiled.count + 1) return NULL;
    if (tile_along(whole, plan->vector_axis)) return NULL;
    const loop *row = s->reduce.count ? find_loop(s->reduce, plan->vector_axis)
                                      : find_loop(s->axes, plan->vector_axis);
    return row && is_number(row->begin, 0) ? row : NULL;
}

/* Stages that only move memory take turns with one that computes. That one fetches the rows that
 * the stages before it will need in the next tile. */
static bool prefetch_rows(schedule *whole) {
    stage_schedule *host = NULL;
    int most = CHEAPEST_HOST;
    EACH (plan, whole->stages) {
        int cost = stage_step_cost(plan->source);
        if (cost < most || !row_loop(whole, plan)) continue;
        most = cost;
        host = plan;
    }
    if (!host || host == whole->stages.at || !whole->tiled.count) return false;
    const loop *along = row_loop(whole, host);
    const tiled_axis *rows = &LAST(whole->tiled);
    map fetched = {0};
    for (const stage_schedule *plan = whole->stages.at; plan < host; plan++) {
        const loop *row = row_loop(whole, plan);
        expr_list accesses =
            row && row->end == along->end ? stage_accesses(plan->source) : (expr_list){0};
        EACH (access, accesses) {
            expr offset = substitute((*access)->args[1], row->axis, along->axis);
            if (!is_streamed(*access, plan) || has_op(offset, OP_LOAD) ||
                !depends_on(offset, rows->range.axis) || map_get(&fetched, loaded_buffer(*access)))
                continue;
            map_put(whole->owner->memory, &fetched, loaded_buffer(*access), plan);
            add_prefetch(host, *access,
                         substitute(offset, rows->range.axis, add(rows->range.axis, rows->length)));
        }
    }
    return fetched.count;
}

/* A loop has too few loads in flight to keep the far caches and main memory busy. Down columns,
 * what comes next is some rows on. */
static void prefetch_streams(stage_schedule *plan) {
    stage *s = plan->source;
    if (!plan->vector_axis || plan->contracts || plan->slides) return;
    expr rows =
        s->reduce.count && find_loop(s->axes, plan->vector_axis) ? LAST(s->reduce).axis : NULL;
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        int size = dtype_size((*read)->type);
        expr offset = (*read)->args[1], row = rows ? stride_along(offset, rows) : NULL;
        if (!is_streamed(*read, plan) || has_op(offset, OP_LOAD) || (rows && !row) ||
            (s->reduce.count && !depends_on(offset, LAST(s->reduce).axis)) ||
            estimate(loaded_buffer(*read)->shape.at[0]) * size < STREAMED_FROM_BYTES)
            continue;
        expr ahead = integer(offset, STREAM_BYTES_AHEAD / size);
        add_prefetch(
            plan, *read,
            add(offset,
                row ? mul(row, maximum(ceil_div(ahead, row), integer(row, ROWS_AHEAD))) : ahead));
    }
}

void plan_prefetches(schedule *whole) {
    EACH (plan, whole->stages) prefetch_gathered_rows(plan);
    if (!prefetch_rows(whole)) prefetch_streams(&whole->stages.at[0]);
}
