/* Fixing the shapes or values of a graph's inputs. */
#pragma once

#include "graph/graph.h"

/* As frit_options.fixed_inputs has it. */
void graph_fix_inputs(frit_graph *root, const frit_tensor fixed[], int count);
