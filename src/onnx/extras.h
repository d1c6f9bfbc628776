/* What ONNX has no field for travels as metadata, under keys that begin with RESERVED_PREFIX. Files
 * that users have saved depend on these keys, which docs/graphs.md lists. */
#pragma once

#include "graph/graph.h"

/* The domain of a node that was given none and is not registered. */
#define ANY_DOMAIN RESERVED_PREFIX "any"
/* On an initialiser. */
#define VARIABLE_KEY RESERVED_PREFIX "variable"
/* On a variable in a .frit file: its own name, if a port has that too. */
#define NAME_KEY RESERVED_PREFIX "name"
/* On an Identity that only gives a graph's output its name. */
#define ALIAS_KEY RESERVED_PREFIX "alias"

/* `numbers` has one for each node that others wait for. `opset` is 0 unless the node's own counts.
 */
property_list node_extras(arena *memory, const frit_node *node, map *numbers, int64_t opset);
/* `saved` is the type that the file gets. */
property_list port_extras(arena *memory, const graph_port *end, const frit_port *saved);

/* These take the keys that they know out of the metadata. The node has its attributes. */
void adopt_node_extras(frit_node *node);
void adopt_control_edges(frit_graph *graph);
void adopt_port_extras(arena *memory, graph_port *end);
