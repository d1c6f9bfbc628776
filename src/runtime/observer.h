/* Runs that tell when each task ran, and what it had to do. */
#pragma once

#include "runtime/frame.h"

typedef struct task_report {
    const program *code;
    const task *job;
    const task_span *spans; /* by worker */
    int threads;
    int64_t work[WORK_FORMULAS];
} task_report;

typedef struct task_observer {
    /* On the run's own thread, for each task that had work, once its segment has ended. */
    frit_error *(*hear)(void *context, const task_report *report);
    void *context;
} task_observer;

/* Runs a segment whose launches have their arguments. On a GPU, each task runs alone. */
frit_error *frame_run_observed(frame *run, const program_segment *part);
