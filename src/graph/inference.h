/* What the files of inference share. */
#pragma once

#include "graph/infer.h"

typedef struct value_state {
    buffer *stand_in;      /* NULL: nothing is known */
    int copied_input;      /* its position from 1, or 0 */
    const frit_port *type; /* made when it is asked for */
} value_state;

typedef struct node_state {
    const frit_error *fault;
    bool cannot_fail, draws;
    int given_count;
} node_state;

typedef struct inference {
    op_scope scope; /* first, so that it leads back here */
    arena *memory;  /* NULL while there is no inference */
    routine *r;
    bool own_choice, cautious;
    int inputs_seen, nodes_inferred;
    int64_t trials; /* nodes inferred since it began */
    map names_seen;
    LIST(value_state) values; /* by id */
    LIST(node_state) nodes;   /* by id */
    node_list faulty;
    node_list reached[MAX_NESTING + 1], ready[MAX_NESTING + 1]; /* by depth, to be used again */
} inference;

buffer *stand_in_for(inference *self, frit_value value);
/* A stand-in for what a port describes; NULL if it has no dtype. */
buffer *described_stand_in(inference *self, const frit_port *described);
/* Marks the value's users if this is news. `found` may be NULL. */
void record_facts(inference *self, frit_value value, buffer *found);
/* Brings a graph's own nodes up to date. */
void settle(inference *self, frit_graph *graph);

void infer_node(inference *all, frit_node *node);
buffer_list enter_to_infer(op_scope *scope, const op_call *call, frit_graph *subgraph,
                           buffer_list inputs);
