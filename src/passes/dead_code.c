/* Removing the nodes and constants that no output or effect needs. */
#include "passes/passes.h"

static void sweep(frit_graph *graph, const op_registry *operators) {
    for (frit_node *node = graph->last, *previous; node; node = previous) {
        previous = node->previous;
        if (!node_is_used(node) && !node_has_effects(node, operators)) {
            node_remove(node);
            continue;
        }
        EACH (item, node->attributes)
            if (item->subgraph) sweep(item->subgraph, operators);
    }
    int kept = 0;
    EACH (value, graph->constants)
        if ((*value)->uses) graph->constants.at[kept++] = *value;
    graph->constants.count = kept;
}

void remove_dead_code(const pass_context *context) { sweep(context->root, context->operators); }
