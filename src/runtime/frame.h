/* The state of one run. Frames are kept, so that the next run finds its memory ready and, if the
 * sizes are the same, its formulas worked out. */
#pragma once

#include "runtime/executable.h"
#include "runtime/tasks.h"

/* Memory that grows when it must and shrinks when it is far too large. */
typedef struct room {
    char *data;
    size_t capacity, used;
    size_t most_used; /* since the last sweep, before `used` last fell */
    bool on_device;
} room;

/* What a run borrows from its model, whichever program it runs. */
typedef struct workspace {
    idler link;
    room arena, scratch;
    stream_id turn;
} workspace;

static inline size_t workspace_bytes(const workspace *space) {
    return space->arena.capacity + space->scratch.capacity;
}

void workspace_free(const gpu_queue *queue, workspace *space);

typedef struct segment_state {
    bool current;     /* the rest was worked out from the symbols as they are */
    uint64_t sizings; /* how often it has been */
    scalar *sizes;
    extent *places; /* by position in its block */
    task_graph graph;
} segment_state;

typedef struct address_range {
    uintptr_t start;
    size_t bytes;
} address_range;

/* An output that the GPU cannot write where it is wanted, and so is copied when the run ends. */
typedef struct delivery {
    const void *from;
    size_t bytes;
} delivery;

typedef struct gpu_code gpu_code;
typedef struct gpu_frame gpu_frame;

typedef struct frame {
    idler link;
    arena *memory;
    executable *loaded;
    const run_request *request;
    bool updating;            /* it has begun on the variables, and so can no longer be cancelled */
    bool has_written;         /* to memory of the caller's */
    bool copied_under_output; /* an input that it copied may lie under an output */
    bool placed;              /* it has its arena */
    unsigned turns;           /* of its loops and branches */
    workspace *space;
    gpu_queue *queue; /* NULL on the processor, as is the next */
    gpu_frame *on_gpu;
    stream_id turn;

    int64_t *symbols, *bound; /* `bound` is how the run began */
    scalar *registers, *formulas;
    void **pointers;       /* by storage */
    room *rooms;           /* by storage */
    bool *allocated;       /* by output: this run allocated it */
    size_t *brought_bytes; /* by output: what this run writes of a buffer that the caller brought */
    address_range *brought; /* those buffers, in order */
    bool brought_apart;     /* none of them overlaps another, even where it is not written */
    void **input_data;      /* by input: where the run reads it */
    int *overwriters;       /* by input: 1 + the output that is computed over it, or 0 */
    delivery *deliveries;   /* by output */
    segment_state *segments;
    /* Its model's working memory counts these three as held. */
    size_t held_bytes, output_bytes, spare_bytes;
    size_t lacking_bytes; /* if the run failed for want of what others hold: all that it needs */

    bool started, planned; /* it has symbols; `places` is for them */
    extent *places;        /* by position in the arena */
    size_t arena_bytes;
    const char *arena_start; /* that `pointers` were set from */
} frame;

/* What an idle frame holds. */
static inline size_t frame_bytes(const frame *idle) {
    return idle->held_bytes + idle->output_bytes;
}

typedef struct held_weight {
    blob *slab;
    void *data;
    size_t offset; /* among the model's weights */
} held_weight;

struct executable {
    const program *code;
    kernel_function **functions; /* or else: */
    gpu_code *on_gpu;
    held_weight *lasting; /* by storage: constants and variables */
    run_setting setting;
    idle_set frames;
    idle_set captured_frames; /* callers' graphs use their memory, and their workspaces' */
    map weights_by_key;
    size_t weights_end;
    executable *next; /* of those that share its working memory */
};

frit_error *frame_take(executable *loaded, gpu_queue *queue, frame **out);
/* Gives `error`, or else any of its own. */
frit_error *frame_give_back(frame *run, frit_error *error);
void frames_free(void *resource);

/* Evaluates formulas on the frame's symbols, into `out`. */
static inline frit_error *frame_evaluate(frame *run, const tape *formulas, scalar out[]) {
    tape_frame at = {.symbols = run->symbols, .registers = run->registers};
    const char *failure = tape_run(formulas, &at, out);
    return failure ? check_error(FRIT_BAD_INPUT, failure, at.found) : NULL;
}

frit_error *frame_claim_more(frame *run, size_t bytes);

/* Fails if `bytes` more would pass the memory limit. The caller counts them as held or as output.
 */
static inline frit_error *frame_claim(frame *run, size_t bytes) {
    if (bytes > run->spare_bytes) return frame_claim_more(run, bytes);
    run->spare_bytes -= bytes;
    return NULL;
}

frit_error *frame_resize(frame *run, room *space, size_t bytes, size_t keep);

/* Keeps the first `keep` bytes. */
static inline frit_error *frame_reserve(frame *run, room *space, size_t bytes, size_t keep) {
    if (!space->data || bytes > space->capacity || bytes < space->used)
        return frame_resize(run, space, bytes, keep);
    space->used = bytes;
    return NULL;
}

/* Whether a storage of a branch is so large that it has to wait for the branch to be taken. */
bool frame_defers(const frame *run, size_t bytes);
/* Works out `places` and `arena_bytes`. */
frit_error *frame_plan_arena(frame *run);
/* Finds memory for the segment's own storages, whose `places` have their bytes. */
frit_error *frame_place_block(frame *run, const program_segment *part);
/* Gives each symbol the value nearest to 1 that it can have. */
void frame_guess_symbols(frame *run);

/* Makes the segment's checks, and chooses each task's variant. */
frit_error *frame_work_out_sizes(frame *run, const program_segment *part);
/* Runs one task of the init step, whose sizes are worked out, on the frame's pointers. */
frit_error *frame_launch_init(frame *run, int position);

/* Runs launches that have their arguments, on the host. `spans` may be NULL. */
static inline frit_error *frame_time_graph(const frame *run, const task_graph *graph, char *scratch,
                                           task_span spans[]) {
    return tasks_run(&(task_run){graph, run->symbols, scratch, run->loaded->setting.pool,
                                 run->request && !run->updating ? run->request->cancelled : NULL,
                                 run->updating, spans});
}

static inline frit_error *frame_run_graph(const frame *run, const task_graph *graph,
                                          char *scratch) {
    return frame_time_graph(run, graph, scratch, NULL);
}

/* Runs a launch that has its arguments on the host's threads, each with this much scratch. */
frit_error *frame_run_alone(const frame *run, launch *call, char *scratch, size_t scratch_bytes);
