/* Running a graph of tasks on the pool. */
#pragma once

#include "program/program.h"

#include <stdalign.h>

typedef struct cursor {
    alignas(64) _Atomic int64_t next;
} cursor;

/* A task with its variant chosen and its arguments at hand. */
typedef struct launch {
    const variant *chosen;
    kernel_function *function;
    void **buffers;
    int64_t *sizes;
    int64_t tiles, cycles;
    cursor *cursors; /* by worker: the next tile of its share */

    alignas(64) atomic_int waiting; /* tasks */
    _Atomic int64_t unfinished;     /* tiles */
} launch;

typedef struct task_graph {
    int count;
    const task *tasks;
    launch *launches;
    const int64_t *symbols;
    char *scratch;
    size_t scratch_bytes; /* of each worker */
    int threads;
} task_graph;

/* Of several failures it gives that of the first task, at the lowest position. */
frit_error *tasks_run(const task_graph *graph);
