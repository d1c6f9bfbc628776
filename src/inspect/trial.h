/* One run of a graph, in a session of its own, with some of its values as further outputs. */
#pragma once

#include "graph/registry.h"

typedef struct trial_setting {
    frit_graph *graph; /* it is left with the outputs that it had */
    const op_registry *operators;
    const frit_thread_pool *pool;
    frit_options options;
    const frit_tensor *inputs;
    int input_count;
} trial_setting;

/* Gives the graph's own outputs and then the `shown` values. They live in `owner`. */
const frit_tensor *run_showing(const trial_setting *setting, value_list shown, arena *owner);
