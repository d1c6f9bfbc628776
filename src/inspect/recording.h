/* Running a model with a clock on each task. */
#pragma once

#include "model/model.h"
#include "runtime/tasks.h"

typedef LIST(double) time_list;

typedef struct task_record {
    int index; /* in the plan */
    string_list nodes, operators;
    const char *engine, *arithmetic;
    time_list seconds; /* of each run: from its first worker's start to its last one's end */
    /* In the latest run, over all the turns of a loop. */
    int64_t calls;
    double work[WORK_FORMULAS];
} task_record;

typedef struct task_event {
    const task_record *of;
    int worker;
    task_span when;
} task_event;

typedef struct recording {
    const char *target;
    size_t weight_bytes;
    time_list seconds;         /* of each run */
    LIST(task_record *) tasks; /* as they first ran; some may have no calls in the latest run */
    task_span latest;          /* run */
    LIST(task_event) events;   /* of that; the first of them, if they are very many */
} recording;

typedef struct run_budget {
    int runs; /* or 0, for as many as take: */
    double seconds;
} run_budget;

/* The first run is not counted. */
recording record_runs(frit_model *model, const frit_tensor inputs[], int input_count,
                      run_budget budget, arena *memory);
/* Both sort the list, which is not empty. */
double median_time(time_list times);
double least_time(time_list times);
