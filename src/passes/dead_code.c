/* Removing the nodes and constants that no output or effect needs. */
#include "passes/passes.h"

/* Without it, each node after it would need an edge from each node before it. */
static bool is_barrier(const frit_node *node) {
    return node->waits_for.count > 1 && node->holds_up.count > 1;
}

static void sweep(frit_graph *graph, const op_registry *operators) {
    for (frit_node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (!node_is_used(node) && !node_has_effects(node, operators) && !is_barrier(node)) {
            node_remove(node);
            continue;
        }
        EACH (item, node->attributes)
            if (item->subgraph) sweep(item->subgraph, operators);
    }
    int kept = 0;
    EACH (value, graph->constants) {
        (*value)->unlisted = !(*value)->uses;
        if ((*value)->uses) graph->constants.at[kept++] = *value;
    }
    graph->constants.count = kept;
}

void remove_dead_code(const pass_context *context) { sweep(context->root, context->operators); }
