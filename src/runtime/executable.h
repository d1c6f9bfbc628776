/* A program that is loaded and can run. */
#pragma once

#include "program/program.h"
#include "runtime/device.h"
#include "runtime/idle.h"

typedef struct executable executable;
typedef struct gpu_model gpu_model;
typedef struct working_memory working_memory;
typedef LIST(const executable *) executable_list;

/* What a model's random numbers are made from. */
typedef struct draw_source {
    _Atomic int64_t runs;
    int64_t entropy;
} draw_source;

draw_source *draw_source_new(arena *owner);

/* What all the programs of a model have in common. */
typedef struct run_setting {
    int threads;
    size_t memory_bytes;
    const frit_allocator *allocator; /* or NULL */
    const frit_thread_pool *pool;    /* or NULL */
    working_memory *working;
    draw_source *draws;
    gpu *device; /* NULL for the processor, as is the next */
    gpu_model *on_gpu;
    bool guard_pages; /* see guards.h */
} run_setting;

working_memory *working_memory_new(arena *owner, size_t limit);

/* Links the code and runs the init step, but for the weights that a sibling already holds.
 * `variables` has the data of each of the program's. It lives in `owner`, as the program must. */
executable *executable_load(arena *owner, program *p, run_setting setting, void *const variables[],
                            executable_list siblings);

typedef struct run_request {
    const frit_size *sizes;
    int size_count;
    const frit_tensor *const *inputs; /* as match_inputs and match_outputs give them */
    frit_tensor *const *outputs;
    const atomic_bool *cancelled; /* or NULL */
    gpu_queue *queue;
    const struct task_observer *observer; /* or NULL */
} run_request;

/* Thread-safe. Once it has seen the sizes, it allocates nothing but outputs, unless it has since
 * given up memory that lay unused. */
frit_error *executable_run(executable *loaded, const run_request *request);

typedef struct extent {
    size_t offset, bytes;
} extent;

/* Where things lie in the latest run; before any, with every symbolic size as near 1 as it can be.
 */
typedef struct memory_map {
    extent *storages; /* in the arena or the weights; zero for the others */
    size_t arena_bytes;
} memory_map;

memory_map executable_map(executable *loaded, arena *memory);
/* Of its weights and those of its siblings. */
size_t executable_weight_bytes(const executable *loaded);
/* Fails unless the order of the tasks keeps each storage, as it lies in `places`, safe. */
void verify_memory(const program *p, memory_map places, arena *memory);
