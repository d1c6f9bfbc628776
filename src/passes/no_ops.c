/* Bypassing each node whose loops turn out to be a plain copy, whatever its operator. */
#include "passes/passes.h"

void remove_no_ops(const pass_context *context) {
    node_list nodes = graph_all_nodes(context->scratch, context->root);
    EACH (node, nodes) {
        if (!node_is_pure(*node, context->operators) || !node_is_used(*node)) continue;
        EACH (output, (*node)->outputs) {
            frit_value source = *output ? value_copied_from(*output) : NULL;
            if (source && source->kind != VALUE_VARIABLE && can_join(context, *output, source))
                replace_result(*output, source, true);
        }
        if (!node_is_used(*node)) node_remove(*node);
    }
}
