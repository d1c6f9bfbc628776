/* A schedule is data: the cost model fills it in and one lowering follows it. */
#pragma once

#include "kernel/kernel.h"
#include "loop/contraction.h"

enum {
    WIDEST_SHUFFLED_STRIDE = 8, /* up to here, loading all and picking beats gathering */
    TRANSPOSED_RUN = 4,         /* neighbours that a transposing load takes from each lane's row */
};

typedef struct axis_schedule {
    loop range;
    int unroll;    /* copies of the body in one turn; on the vector axis, each is a whole vector */
    int64_t block; /* sums restart after this many indices of a reduction's loop; 0: never */
} axis_schedule;

typedef struct stage_schedule {
    stage *source;
    LIST(axis_schedule) axes, reduce; /* outermost first */
    expr vector_axis;                 /* one of `axes`, the last of `reduce`, or NULL */
    int lanes;
    bool masked_tail;        /* else the vector axis ends in a scalar loop */
    bool contracts;          /* its accumulators are a register tile */
    bool slides;             /* it reads each element for several places of a window */
    int most_left_over;      /* rows that it takes at once after the whole turns; 0: one */
    expr_list prefetches;    /* loads whose memory each step asks for */
    expr_list early_fetches; /* the same, before the first step */
    expr finished;           /* if not NULL, the results are stored only where this holds, */
    result unfinished;       /* and this elsewhere */
} stage_schedule;

/* Threads share the tiles of these axes. Within a tile the stages run one after another. */
typedef struct tiled_axis {
    loop range;
    expr start, length; /* stand for the tile's first index and its full length */
    expr size;          /* what `length` is: a multiple of `step` */
    int64_t step;
} tiled_axis;

typedef struct schedule {
    routine *owner;
    const machine *target;
    LIST(tiled_axis) tiled;
    LIST(stage_schedule) stages;
    argument_list arguments;
    expr scratch_bytes;
} schedule;

/* Copies the stages onto flat memory, and merges the axes that memory does not tell apart. A local
 * buffer's offsets leave the shared axes out until place_locals. */
schedule flatten_group(const group *source, const machine *target, rewriter *assumptions);
/* Chooses the stage's vector axis, loop order and unrolling. */
void schedule_stage(schedule *whole, stage_schedule *plan);
/* The same for a contraction whose vectors run along its columns. */
void schedule_product(schedule *whole, stage_schedule *plan, const contraction *product,
                      register_tile tile);
/* The same for a window that slides along an axis other than the vectors'; false if it is none. */
bool schedule_window(stage_schedule *plan, int registers);
/* Lays out in scratch the local buffers that a scheduled stage writes. */
void place_locals(schedule *whole, const stage_schedule *plan);
void choose_tiles(schedule *whole, expr threads);
/* Asks early for what the hardware would not foresee. */
void plan_prefetches(schedule *whole);
/* Fills in the kernel's `tile`, `tiles` and `body`. */
void lower_schedule(const schedule *whole, kernel *out);

axis_schedule *schedule_of(stage_schedule *plan, expr axis);
/* The indices that one copy of the body covers. */
static inline int lanes_along(const stage_schedule *plan, const axis_schedule *item) {
    return item->range.axis == plan->vector_axis ? plan->lanes : 1;
}
/* NULL unless the axis is tiled. */
const tiled_axis *tile_along(const schedule *whole, expr axis);
/* Up to `most` copies of `lanes` indices, as far as the range fills them. */
void set_unroll(stage_schedule *plan, const loop *range, int lanes, int most);
/* Makes one of the stage's axes its innermost. */
void move_last(stage_schedule *plan, expr axis);
/* Has each step ask for `offset` in the memory of `access`. */
void add_prefetch(stage_schedule *plan, expr access, expr offset);
/* Flat memory that a tile has to itself. */
buffer *scratch_buffer(schedule *whole, frit_dtype dtype, expr count);

/* Rewrites loads, stores and comparisons on vectors of indices into the forms that are cheap. */
void simplify_vectors(statement_list body);
/* For a target with `lane_operands`. */
void use_lane_operands(statement_list body);
/* Makes the stage's maxima and minima cheaper for a target without `nan_extremes`. */
void watch_nans_apart(stage *s);

/* A load from flat memory, which is also how a write names its place. */
expr flat_load(const buffer *flat, expr guard, expr offset, int lanes_in_a_row);
/* The load of one element, with no guard. */
expr flat_element(const buffer *flat, expr offset);
/* The same for the one that lies `distance` past where `access` goes. */
expr element_beside(expr access, int64_t distance);
/* Adds flat memory of the kernel's own to its arguments. */
buffer *local_argument(routine *r, argument_list *arguments, frit_dtype dtype, expr count);
/* The stage's loads, and then for each result the load that would read it. */
expr_list stage_accesses(stage *s);
