/* The order in which a graph's nodes run. */
#pragma once

#include "graph/graph.h"

/* The graph's own nodes that its outputs and assignments need, each after those that it or its
 * subgraphs read from, and otherwise as they were listed. A cycle anywhere among its nodes fails.
 */
node_list graph_order(arena *memory, const frit_graph *graph);
