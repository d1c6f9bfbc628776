/* The state of one run. Frames are kept, so that the next run finds its memory ready and, if the
 * sizes are the same, its formulas worked out. */
#pragma once

#include "runtime/executable.h"
#include "runtime/tasks.h"

#include <pthread.h>

/* Memory that grows when it must and shrinks when it is far too large. */
typedef struct room {
    char *data;
    size_t capacity, used;
} room;

typedef struct segment_state {
    uint64_t epoch; /* of the symbols that the rest was worked out from */
    scalar *sizes;
    launch *launches;
    size_t scratch_bytes;
} segment_state;

typedef struct frame {
    struct frame *next;
    arena *memory;
    executable *loaded;
    const run_request *request;

    uint64_t epoch, arena_epoch; /* the first grows whenever a symbol changes */
    int64_t *symbols, *bound;    /* `bound` is how the run began */
    scalar *registers, *formulas;
    void **pointers; /* by storage */
    room *rooms;     /* by storage */
    size_t *slot_offsets;
    bool *allocated; /* by output: this run allocated it */
    segment_state *segments;
    room arena, scratch;
    size_t held_bytes, output_bytes;
} frame;

struct executable {
    const program *code;
    kernel_function **functions;
    void **lasting; /* by storage: the data of constants and variables */
    run_limits limits;
    atomic_size_t arena_bytes;
    _Atomic(frame *) ready; /* spares a lone caller the lock */
    pthread_mutex_t lock;
    frame *idle;
};

frit_error *frame_take(executable *loaded, frame **out);
void frame_give_back(frame *run);
void frames_free(void *resource);

/* Evaluates formulas on the frame's symbols, into `out`. */
frit_error *frame_evaluate(frame *run, const tape *formulas, scalar out[]);
/* Fails if `bytes` more would pass the memory limit. */
frit_error *frame_check_limit(const frame *run, size_t bytes);
/* Keeps the first `keep` bytes. */
frit_error *frame_reserve(frame *run, room *space, size_t bytes, size_t keep);
/* Works out the offsets of the arena's slots; the last is its size. */
frit_error *frame_plan_arena(frame *run);

/* Makes the segment's checks, and chooses each task's variant. */
frit_error *frame_work_out_sizes(frame *run, const program_segment *part);
/* Runs tasks whose sizes are worked out, on the frame's pointers. */
frit_error *frame_launch(frame *run, int count, const task tasks[], launch launches[],
                         size_t scratch_bytes);
