/* Putting the one branch that can run in the place of its node. */
#include "graph/copy.h"
#include "passes/passes.h"

static const frit_graph *only_branch(const frit_node *node, const op_def *def) {
    if (!def || def->axes != AXES_OF_BRANCHES || node_has_control_edges(node) || node_fault(node))
        return NULL;
    const frit_graph *taken = NULL;
    EACH (item, node->attributes) {
        if (!item->subgraph || item->subgraph->skipped) continue;
        if (taken) return NULL;
        taken = item->subgraph;
    }
    if (!taken || taken->inputs.count || taken->outputs.count < node->outputs.count) return NULL;
    EACH (output, taken->outputs)
        if (output->checked) return NULL;
    return taken;
}

void remove_dead_branches(const pass_context *context) {
    frit_graph *root = context->root;
    node_list nodes = graph_all_nodes(context->scratch, root);
    /* Inner nodes first, while inference still knows them. */
    for (int i = nodes.count - 1; i >= 0; i--) {
        frit_node *node = nodes.at[i];
        const frit_graph *taken = only_branch(node, node_def(node, context->operators));
        if (!taken) continue;
        value_list outputs = graph_splice(taken, &(copier){root->memory, blob_share}, node);
        EACH (output, node->outputs)
            if (*output) replace_result(*output, outputs.at[(*output)->position], false);
        node_remove(node);
    }
}
