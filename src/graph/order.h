/* The order in which a graph's nodes take effect. */
#pragma once

#include "graph/registry.h"

/* The graph's own nodes, each after those that it waits for and that it or its subgraphs read from,
 * and otherwise as they are listed. A cycle fails. */
node_list graph_order(arena *memory, const frit_graph *graph);
/* Those of them that its outputs need, and those that have effects. */
node_list graph_needed_order(arena *memory, const frit_graph *graph, const op_registry *operators);
/* Lists the nodes of a graph and of its subgraphs in that order. */
void graph_sort(frit_graph *graph);
