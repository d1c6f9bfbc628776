/* Inference: what is known of each value, found by lowering each node on stand-ins for its inputs.
 */
#pragma once

#include "graph/operator.h"

/* Starts again, with every node marked. A `cautious` inference trusts no hint, so what it finds
 * holds for every run. Without this call, inference trusts them and uses current_operators. */
void inference_begin(frit_graph *root, const op_registry *operators, bool cautious);
void inference_end(frit_graph *root);
bool inference_is_cautious(const frit_graph *root);
/* Infers what is marked and what its changes reach, and gives the number of nodes. A node that is
 * not valid gives nothing known; only a cycle fails. */
int graph_infer(frit_graph *root);

/* The rest need graph_infer first. */

const op_registry *inference_operators(const frit_graph *root);
/* A buffer with the value's dtype, shape and, where they are known, elements; or NULL. It has
 * `ranks` if its rank is not known. */
const buffer *value_facts(frit_value value);
/* Until it is inferred, takes a new result to have the dtype and shape of another value. */
void inference_assume(frit_value fresh, frit_value like);
/* The input of its node that it is a plain copy of, or NULL. */
frit_value value_copied_from(frit_value value);
/* Why it is not valid, or NULL. */
const frit_error *node_fault(const frit_node *node);
/* The first of those in a graph that may run. It also checks the root's outputs. */
void fail_on_faults(frit_graph *root);
/* Whether it is valid, and checks nothing in a run. */
bool node_cannot_fail(const frit_node *node);
/* Whether its stages draw random numbers, as those of a composed operator may. */
bool node_draws(const frit_node *node);
/* How many outputs its operator gives, whether or not they are asked for; 0 if that is unknown. */
int node_given_count(const frit_node *node);
/* Lowers a node that cannot fail again, into a block of its own. Gives a buffer for each of its
 * outputs. */
buffer_list node_stages(const frit_node *node, block **out_block);
/* The facts as a port, in the graph's arena. */
const frit_port *value_type(frit_value value);
