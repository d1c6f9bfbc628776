/* Deep copies of graphs and nodes. */
#pragma once

#include "graph/graph.h"

typedef struct copier {
    arena *memory;
    /* What the copy of a weight holds, such as blob_share or blob_keep. */
    blob *(*hold)(arena *owner, blob *source);
    bool renames; /* spliced nodes take the name of the one that they stand before */
    map twins;    /* from each node and value to its copy */
} copier;

/* A copy of a root graph, in the copier's arena. */
frit_graph *graph_copy(const frit_graph *graph, copier how);
/* Adds the constants and nodes of `source` to the graph of `later`, before that. The source's
 * inputs must have their twins. Gives its outputs. */
value_list graph_splice(const frit_graph *source, copier *how, frit_node *later);
