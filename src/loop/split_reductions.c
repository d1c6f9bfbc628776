/* A long reduction with few results becomes one over parts, which threads share, and one over the
 * parts' totals. The parts follow from the sizes alone, so the bits do not depend on threads. */
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

#include <math.h>

enum {
    FEW_ROWS = 4,
    FEW_COLUMNS = 64,
    MOST_COLUMNS = 4096,
    MANY_ROWS = 256,
    DEEP_PRODUCT = 2048,
    FEW_PRODUCT_ROWS = 48,
    PRODUCT_PARTS = 8,
    FEWEST_ROWS_A_PART = 64,
    LONG_STEPS = 1 << 17,
    STEPS_A_PART = 1 << 14,

    MANY_BLOCKS = 256,
    FEWEST_ROWS_A_BLOCK = 256,
    STEPS_A_BLOCK = 1 << 15,  /* as many as its registers hold */
    FEWEST_BLOCK_COLUMNS = 8, /* a sector of memory, */
    BLOCK_COLUMNS = 32,       /* and a line */
};

/* Whether neighbouring results read neighbouring elements, and so share one thread's vectors. */
static bool reduces_columns(stage *s) {
    expr_list loads = stage_loads(s);
    EACH (read, loads)
        if (reads_neighbours(*read, LAST(s->axes).axis) && depends_on(*read, s->reduce.at[0].axis))
            return true;
    return false;
}

/* A single row times a matrix that is no weight is a reduction down columns like any other. */
static bool is_packed_or_tiled(const stage *s) {
    contraction product;
    return as_contraction(s, &product) && (product.rows || product.right->op != OP_LOAD ||
                                           loaded_buffer(product.right)->role != BUFFER_INPUT);
}

typedef struct splitter {
    const bool *spread; /* by buffer */
    bool for_blocks;
} splitter;

/* An unknown length may be long, but splitting would keep a row from being one kernel. */
static bool splits_unknown_length(const stage *s, bool feeds_a_loop) {
    return !feeds_a_loop && estimate_loops(s->axes) <= FEW_COLUMNS &&
           !is_constant(loop_extent(&s->reduce.at[0]));
}

static bool leaves_blocks_idle(stage *s, bool feeds_a_loop) {
    double results = estimate_loops(s->axes), steps = estimate_loops(s->reduce);
    bool columns = s->axes.count && reduces_columns(s);
    if (results >= MANY_BLOCKS * (columns ? BLOCK_COLUMNS : 1)) return false;
    if (splits_unknown_length(s, feeds_a_loop)) return true;
    return steps * (columns ? fmin(results, FEWEST_BLOCK_COLUMNS) : 1) > STEPS_A_BLOCK;
}

static bool is_worth_splitting(stage *s, const splitter *self) {
    if (!stage_reorders(s) || s->scatters || s->axes.count >= FRIT_MAX_RANK) return false;
    bool feeds_a_loop = false;
    EACH (out, s->results) feeds_a_loop |= self->spread[out->target->id];
    if (self->for_blocks) return leaves_blocks_idle(s, feeds_a_loop);
    double results = estimate_loops(s->axes);
    /* Long columns are better read a band of whole rows at a time, in order. */
    bool bands =
        results <= MOST_COLUMNS && estimate_loops(s->reduce) >= MANY_ROWS && !is_packed_or_tiled(s);
    if (results >= FEW_ROWS && ((results > FEW_COLUMNS && !bands) || !reduces_columns(s)))
        return false;
    if (splits_unknown_length(s, feeds_a_loop)) return true;
    return results * estimate_loops(s->reduce) >= LONG_STEPS;
}

static int64_t part_length(const stage *s, bool for_blocks) {
    double inner =
        estimate_loops(s->axes) * estimate_loops(s->reduce) / estimate_loop(&s->reduce.at[0]);
    int64_t length = s->reduce.count > 1 ? 1
                     : for_blocks        ? FEWEST_ROWS_A_BLOCK
                                         : FEWEST_ROWS_A_PART;
    while (2 * (double)length * fmax(inner, 1) <= STEPS_A_PART) length *= 2;
    return length;
}

/* Gives the stage over parts, and makes `s` the one over their totals. */
static stage *split(stage *s, int64_t length, bool padded) {
    stage *parts = stage_clone(s);
    parts->results.count = 0;
    parts->partial = true;
    loop over = stage_cut_steps(parts, length, padded);
    parts->axes = joined_loops(s->owner->memory, (loop_list){&over, 1}, s->axes);
    stage_merge_parts(s, parts, over);
    return parts;
}

/* The length of the parts of a product with a long sum and too few results for threads, or 0. */
static int64_t product_part_length(const stage *s) {
    contraction product;
    if (!as_contraction(s, &product) || !product.rows || product.left->op != OP_LOAD ||
        product.right->op != OP_LOAD || s->reduce.count != 1 || !is_constant(s->reduce.at[0].end) ||
        s->axes.count + 3 >= FRIT_MAX_RANK)
        return 0;
    int64_t depth = s->reduce.at[0].end->value.i;
    double columns = estimate_loop(product.columns);
    if (depth < DEEP_PRODUCT || columns > FEW_COLUMNS || columns < FEW_COLUMNS / 4. ||
        estimate_loops(s->axes) > FEW_PRODUCT_ROWS * columns)
        return 0;
    for (int parts = PRODUCT_PARTS; parts > 1; parts -= 2)
        if (depth % parts == 0) return depth / parts;
    return (depth + PRODUCT_PARTS - 1) / PRODUCT_PARTS;
}

/* By buffer: whether its elements, or values made one for one from them, are each read many times.
 */
static bool *find_spread_buffers(const routine *r) {
    stage_list stages = routine_stages(r);
    bool *spread = NEW_ARRAY(r->memory, bool, r->buffers.count);
    for (int i = stages.count - 1; i >= 0; i--) {
        stage *s = stages.at[i];
        double steps = estimate(stage_steps(s, (loop_list){0}));
        expr_list loads = stage_loads(s);
        EACH (read, loads) {
            const buffer *source = loaded_buffer(*read);
            spread[source->id] |= steps > estimate(element_count(r, source->shape)) ||
                                  (stage_is_map(s) && spread[s->results.at[0].target->id]);
        }
    }
    return spread;
}

static void split_if_long(stage *s, stage_list *before, const void *context) {
    const splitter *self = context;
    int64_t length = self->for_blocks ? 0 : product_part_length(s);
    if (length || is_worth_splitting(s, self))
        PUSH(s->owner->memory, *before,
             split(s, length ? length : part_length(s, self->for_blocks), length));
}

void split_reductions(routine *r, row_workers workers) {
    routine_expand(r, split_if_long, &(splitter){find_spread_buffers(r), workers.are_blocks});
}
