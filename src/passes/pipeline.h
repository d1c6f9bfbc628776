/* Running passes on a graph. */
#pragma once

#include "graph/registry.h"

typedef struct graph_observer {
    void (*after_pass)(void *context, frit_graph *root, const char *name); /* or NULL */
    void *context;
} graph_observer;

/* For a graph that is about to be compiled. Of the options, it reads those about passes. */
void graph_optimize(frit_graph *root, const op_registry *operators, const frit_options *options,
                    graph_observer observer);
/* In the order of their runs. */
string_list builtin_pass_names(arena *memory);
