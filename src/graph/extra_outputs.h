/* Making outputs of a graph's intermediates. */
#pragma once

#include "graph/graph.h"

/* As frit_options.extra_outputs has them. A name that an output already has is passed over. */
void graph_add_extra_outputs(frit_graph *root, const char *const names[], int count);
