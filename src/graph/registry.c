/* Finding operators, and what they say about a node. */
#include "graph/operator.h"

#include <string.h>

const op_registry *registry_new(arena *owner, def_list defs, pass_list passes) {
    op_registry *made = NEW(owner, op_registry);
    *made = (op_registry){defs, passes};
    EACH (def, defs) {
        def_list *namesakes = map_get_name(&made->by_name, (*def)->name);
        if (!namesakes)
            map_put_name(owner, &made->by_name, (*def)->name, namesakes = NEW(owner, def_list));
        PUSH(owner, *namesakes, *def);
    }
    return made;
}

def_list registry_named(const op_registry *operators, const char *type) {
    const def_list *namesakes = map_get_name(&operators->by_name, type);
    return namesakes ? *namesakes : (def_list){0};
}

const char *plain_domain(const char *domain) {
    return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

const char *domain_of(const op_def *def) { return plain_domain(def->domain); }

const char *engine_of(const op_def *def) {
    return def->package ? "package" : def->calls_library ? "library" : "generated";
}

const op_def *registry_builtin(const op_registry *operators, const char *type) {
    def_list namesakes = registry_named(operators, type);
    const op_def *found = NULL;
    EACH (def, namesakes) {
        if ((*def)->package) continue;
        if (!*domain_of(*def)) return *def;
        if (!found) found = *def;
    }
    return found;
}

const op_def *registry_find(const op_registry *operators, const char *domain, const char *type) {
    def_list namesakes = registry_named(operators, type);
    const op_def *builtin = domain ? NULL : registry_builtin(operators, type);
    if (builtin) domain = domain_of(builtin);
    EACH (def, namesakes)
        if (!domain || !strcmp(domain, domain_of(*def))) return *def;
    return NULL;
}

bool node_has_effects(const frit_node *node, const op_registry *operators) {
    const op_def *def = node_def(node, operators);
    if (def && def->has_effects) return true;
    for (int i = 0; def && i < node->inputs.count; i++)
        if (variable_access_at(node, def, i) == UPDATES_IT) return true;
    EACH (item, node->attributes)
        if (item->subgraph)
            EACH_NODE (inner, item->subgraph)
                if (node_has_effects(inner, operators)) return true;
    return false;
}

bool node_is_pure(const frit_node *node, const op_registry *operators) {
    const op_def *def = node_def(node, operators);
    if (!def || def->has_effects || node_has_subgraphs(node) || node_has_control_edges(node))
        return false;
    if (def->is_random && def->is_random(node)) return false;
    for (int i = 0; i < node->inputs.count; i++)
        if (variable_access_at(node, def, i)) return false;
    return true;
}

value_list variables_updated_inside(arena *memory, const frit_node *node,
                                    const op_registry *operators) {
    value_list updated = {0};
    map seen = {0};
    EACH (item, node->attributes) {
        node_list nodes = item->subgraph && node->owner->root->variables.count
                              ? graph_all_nodes(memory, item->subgraph)
                              : (node_list){0};
        EACH (inner, nodes) {
            const op_def *def = node_def(*inner, operators);
            for (int i = 0; def && i < (*inner)->inputs.count; i++)
                if (variable_access_at(*inner, def, i) == UPDATES_IT &&
                    map_number(memory, &seen, node_input(*inner, i)) == updated.count)
                    PUSH(memory, updated, node_input(*inner, i));
        }
    }
    return updated;
}
