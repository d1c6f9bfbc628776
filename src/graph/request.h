/* How the public calls that change a graph do their work, and keep its first error. */
#pragma once

#include "graph/graph.h"

/* The arguments of one call, and what it made. */
typedef struct request {
    void *(*work)(const struct request *asked);
    frit_graph *graph;
    frit_node *node, *other;
    arena *memory;
    const char *name, *text;
    int index, count;
    bool flag;
    frit_value value, target;
    const void *items;
    const frit_tensor *tensor;
    const frit_tensor_desc *desc;
    attribute setting;
    void *made;
} request;

/* It needs the graph, the node or the target. After an error, every call does nothing and gives
 * NULL. */
void *attempt(request asked);

/* A copy of the name, which `what` cannot do without. */
const char *requested_name(const request *asked, const char *what);
/* It is not NULL, and the graph can see it. */
frit_value requested_value(const request *asked);
/* Fails unless there are `count` items. */
void check_requested_list(const request *asked);
/* A port of this name, as `desc` describes it. */
frit_port requested_port(const request *asked, const char *name);
/* A copy of the tensor. */
const weight *requested_weight(const request *asked);
