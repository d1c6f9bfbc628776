/* A map that reads along one axis and stores along another. Where both are long, a block copies a
 * tile to shared memory in the one order and reads it in the other. Where one is short, each thread
 * takes all of it. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"
#include "target/cuda/schedule.h"

enum { MOST_SHORT = 4, FEWEST_TILED = 8, TILE_BYTES = 8 << 10, TILE_THREADS = 128, MOST_TILES = 4 };

/* Whether neighbours along `down` are neighbours in memory, and those along `across` are not. */
static bool reads_down(expr read, loop down, loop across) {
    expr offset = read->args[1];
    return moves_by_one(offset, down.axis) && depends_on(offset, across.axis) &&
           !moves_by_one(offset, across.axis) && loads_of(read).count == 1;
}

static void take_out(loop_list *loops, expr axis) {
    loop *range = find_loop(*loops, axis);
    REMOVE(*loops, range);
}

static bool is_short(loop range) { return is_constant(range.end) && range.end->high <= MOST_SHORT; }

static void unroll_short_axis(gpu_schedule *whole, loop brief, loop other) {
    arena *memory = whole->owner->memory;
    team_stage *plan = &whole->stages.at[0];
    take_out(&whole->rows.loops, brief.axis);
    make_last(&whole->rows.loops, other.axis);
    plan->axes = (spread){.threads = 1, 1, 1, (int)brief.end->value.i, true};
    PUSH(memory, plan->axes.loops, brief);
    plan->steps = (spread){.threads = 1, 1, 1, 1, true};
    whole->team = 1;
    whole->rows.threads = TILE_THREADS;
    whole->rows.vector = vector_along(plan->source, whole->rows.loops);
}

typedef struct tile_side {
    loop whole, tiles, within;
    expr index;
} tile_side;

static tile_side cut_side(gpu_schedule *whole, loop range, int length) {
    routine *r = whole->owner;
    expr extent = size_of(r, length), count = ceil_div(range.end, extent);
    tile_side side = {range, loop_over(count)};
    side.within = loop_over(extent);
    side.index = add(times(side.tiles.axis, length), side.within.axis);
    take_out(&whole->rows.loops, range.axis);
    PUSH(r->memory, whole->rows.loops, side.tiles);
    return side;
}

static team_stage over_tile(const gpu_schedule *whole, stage *s, tile_side outer, tile_side inner) {
    arena *memory = whole->owner->memory;
    rewriter places = {0};
    rewriter_replace(&places, outer.whole.axis, outer.index);
    rewriter_replace(&places, inner.whole.axis, inner.index);
    stage_rewrite(s, &places);
    team_stage plan = {s,
                       both(less(outer.index, outer.whole.end), less(inner.index, inner.whole.end)),
                       .axes = {.threads = TILE_THREADS, 1, .whole = true},
                       .steps = {.threads = 1, 1, 1, 1, true}};
    PUSH(memory, plan.axes.loops, outer.within);
    PUSH(memory, plan.axes.loops, inner.within);
    s->axes = joined_loops(memory, whole->rows.loops, plan.axes.loops);
    plan.axes.vector = vector_along(s, plan.axes.loops);
    plan.axes.unroll = (int)ceil_div(loops_count(s->owner, plan.axes.loops),
                                     size_of(s->owner, (int64_t)TILE_THREADS * plan.axes.vector))
                           ->value.i;
    return plan;
}

static void turn_in_tiles(gpu_schedule *whole, expr_list turned, loop down, loop across) {
    routine *r = whole->owner;
    int size = 2;
    EACH (read, turned)
        if (dtype_size((*read)->type) > size) size = dtype_size((*read)->type);
    int elements = TILE_BYTES / size, side = size > 4 ? 32 : 64;
    int height = power_of_two_from(estimate_loop(&down));
    if (height > side) height = side;
    int width = power_of_two_from(estimate_loop(&across));
    if (width > elements / height) width = elements / height;
    tile_side columns = cut_side(whole, across, width), rows = cut_side(whole, down, height);
    /* A word of padding puts the elements of a column in different banks. */
    int pitch = height + (size < 4 ? 2 : 1);
    expr place = add(times(columns.within.axis, pitch), rows.within.axis);

    stage *s = whole->stages.at[0].source, *copy = stage_clone(s);
    copy->results.count = 0;
    rewriter from_tiles = {0};
    EACH (read, turned) {
        buffer *tile =
            local_argument(r, &whole->arguments, (*read)->type, size_of(r, (int64_t)width * pitch));
        PUSH(r->memory, copy->results, (result){tile, {1, {place}}, *read});
        rewriter_replace(&from_tiles, *read, flat_element(tile, place));
    }
    stage_rewrite(s, &from_tiles);
    whole->stages.count = 0;
    PUSH(r->memory, whole->stages, over_tile(whole, copy, columns, rows));
    PUSH(r->memory, whole->stages, over_tile(whole, s, rows, columns));
    whole->team = TILE_THREADS;
    whole->rows.threads = whole->rows.vector = 1;
}

bool schedule_transposes(gpu_schedule *whole) {
    arena *memory = whole->owner->memory;
    stage *s = whole->stages.at[0].source;
    loop across = {0};
    EACH (range, whole->rows.loops)
        if (moves_by_one(s->results.at[0].index.at[0], range->axis)) across = *range;
    if (!across.axis) return false;
    make_last(&whole->rows.loops, across.axis);
    expr_list loads = stage_loads(s);
    EACH (down, whole->rows.loops) {
        expr_list turned = {0};
        EACH (read, loads)
            if (reads_down(*read, *down, across) && turned.count < MOST_TILES)
                PUSH(memory, turned, *read);
        if (!turned.count) continue;
        whole->rows.stride = 1;
        if (is_short(*down))
            unroll_short_axis(whole, *down, across);
        else if (is_short(across))
            unroll_short_axis(whole, across, *down);
        else if (estimate_loop(down) >= FEWEST_TILED && estimate_loop(&across) >= FEWEST_TILED)
            turn_in_tiles(whole, turned, *down, across);
        else
            return false;
        return true;
    }
    return false;
}
