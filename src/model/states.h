/* The values that a model keeps from one run to the next. */
#pragma once

#include "base/locks.h"
#include "runtime/executable.h"

typedef struct kept_state kept_state;

typedef struct state_set {
    long_lock lock; /* held through a run */
    state_list pairs;
    signature ports;                         /* as callers see them: the states come last */
    int *input_positions, *output_positions; /* by port of the program: its place in `ports` */
    kept_state *at;
    run_setting setting;
    stream_id turn;

    /* The run in progress. Its tensors go by port of the program. */
    gpu_queue *queue;
    const frit_tensor **inputs;
    frit_tensor **outputs;
    frit_tensor **asked; /* the caller's outputs, and the data that they came with */
    void **brought;
} state_set;

/* Fails unless the names are distinct ports, and each output could be fed to its input. It is freed
 * with `owner`, as `ports` must be. */
state_set *states_new(const signature *ports, const frit_state named[], int count,
                      run_setting setting, arena *owner);
void states_reset(state_set *self);

/* The two parts of a run, both under the lock. The first takes a request in the order of `ports`
 * and leaves it in the program's order and with every input, so that a program can be chosen. */
frit_error *states_begin(state_set *self, run_request *request);
/* Whether an input that the first part gave has yet to get its sizes. */
bool state_is_unset(const frit_tensor *input);
/* After an error the states are as they were. */
frit_error *states_run(state_set *self, const program *code, executable *loaded,
                       const run_request *request);
