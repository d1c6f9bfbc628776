/* The layouts that authors meant. How tensors are stored is decided later, from their loops. */
#pragma once

#include "graph/graph.h"

/* Sets the layout of each value, after inferring what is out of date. A conflict fails. */
void graph_find_layouts(frit_graph *root);
/* Gives each port of the root its layout, and transposes at those that are `wanted` in another. */
void graph_set_port_layouts(frit_graph *root, const frit_port_layout wanted[], int count);
