/* Holding the ports of a graph against the tensors that they get. */
#pragma once

#include "graph/operator.h"

/* The tensors of a sequence or an optional. A name stands for any size, since each has its own. */
envelope declared_items(routine *r, const frit_port *declared);

typedef LIST(const graph_port *) port_pointers;

/* The listed inputs by index, and then the initialised ones. It fails unless they have each index,
 * and each name, once. */
port_pointers all_inputs(arena *memory, const frit_graph *graph);
/* Gives the routine the range of each named size that has one and is not yet known to it. */
void limit_named_sizes(routine *r, graph_port_list inputs);
/* The port as it is when a name that is only a hint says nothing after its first use in `seen`. */
frit_port port_without_repeats(arena *memory, const graph_port *input, map *seen);

/* The values of the call's subgraph that its `inputs` are for. Any further ones are variables. */
value_list subgraph_inputs(const op_call *call, const frit_graph *subgraph, buffer_list inputs);
/* Requires that each fits its output's description, if that is checked. NULL fits any. */
void check_outputs(routine *r, const frit_graph *graph, buffer_list values);
