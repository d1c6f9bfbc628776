/* Running a graph of tasks on the pool. */
#pragma once

#include "program/program.h"

#include <stdalign.h>

enum { CYCLES_BETWEEN_CHECKS = 4000000 /* for cancellation */ };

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
    size_t scratch_bytes;
    cursor *cursors; /* by worker: the next tile of its share */

    /* Tasks that are too small to split, and wait only for each other, form a strand, which one
     * worker runs from its head to its end. Any other task is a head alone. */
    int head, next; /* positions; 0 for no next */
    int owner;      /* of a strand: the worker that takes it first; else -1 */
    int64_t path_cycles;

    alignas(64) atomic_int waiting; /* tasks */
    _Atomic int64_t unfinished;     /* tiles */
} launch;

typedef struct task_graph {
    int count;
    const task *tasks;
    launch *launches;
    size_t scratch_bytes; /* of each worker */
    int threads;
    int_list heads; /* with room for each task; none if threads would not pay */
    bool is_long;   /* enough to be stopped midway */
} task_graph;

/* When a worker began and ended its part of a task, in nanoseconds; zeros if it had none. */
typedef struct task_span {
    int64_t begin, end;
} task_span;

typedef struct task_run {
    const task_graph *graph;
    const int64_t *symbols;
    char *scratch;
    const frit_thread_pool *pool;
    const atomic_bool *cancelled; /* or NULL */
    bool must_finish;
    task_span *spans;        /* to fill in, by task and then worker; or NULL */
    struct watcher *watcher; /* tasks_run sets it */
} task_run;

/* Finds the strands and the heads, once the launches have their sizes. */
void tasks_arrange(task_graph *graph);
/* Of several failures it gives that of the first task, at the lowest position. */
frit_error *tasks_run(const task_run *run);
