/* Running passes on a graph. */
#pragma once

#include "graph/registry.h"

/* Of the options, it reads those about passes. */
void graph_optimize(frit_graph *root, const op_registry *operators, const frit_options *options,
                    bool compiles);
/* In the order of their runs. */
string_list builtin_pass_names(arena *memory);
