/* ONNX joins nodes by the names of values, so each needs one that no graph around it has. */
#include "onnx/writer.h"

static bool is_taken(const name_scope *scope, const char *name) {
    for (; scope; scope = scope->outer)
        if (map_get_name(&scope->taken, name)) return true;
    return false;
}

static const char *claim(arena *memory, name_scope *scope, const char *wanted) {
    const char *name = wanted;
    /* Numbering starts where it cannot have been used, so that many namesakes take no longer. */
    for (size_t number = scope->taken.count; is_taken(scope, name); number++)
        name = arena_format(memory, "%s_%zu", wanted, number);
    map_put_name(memory, &scope->taken, name, name);
    return name;
}

/* A root graph's ports and variables are known to callers by their names. */
static const char *claim_port(const frit_graph *graph, arena *memory, name_scope *scope,
                              const char *wanted) {
    if (!graph->outer && is_taken(scope, wanted))
        fail(memory, FRIT_BAD_MODEL,
             "ONNX needs another name for one of the inputs, outputs or variables named \"%s\"",
             wanted);
    return claim(memory, scope, wanted);
}

static void name_value(writer *self, name_scope *scope, frit_value value, bool makes_up) {
    if (!value || self->names[value->id] || (!value->name && !makes_up)) return;
    arena *memory = self->out.memory;
    const frit_node *maker = value->producer;
    self->names[value->id] =
        claim(memory, scope,
              value->name ? value->name
              : maker     ? arena_format(memory, "%s:%d", maker->name, value->position)
                          : "constant");
}

static const char *name_output(writer *self, const frit_graph *graph, name_scope *scope,
                               const graph_port *end) {
    frit_value value = end->link->value;
    const char **own = &self->names[value->id];
    if (value->owner == graph && same_string(*own, end->declared.name)) return *own;
    const char *name = claim_port(graph, self->out.memory, scope, end->declared.name);
    if (value->owner == graph && !*own) *own = name;
    return name;
}

string_list name_values(writer *self, const frit_graph *graph, name_scope *scope) {
    arena *memory = self->out.memory;
    value_list given = {0};
    EACH (input, graph->inputs) PUSH(memory, given, input->link->value);
    EACH (input, graph->initialized) PUSH(memory, given, input->link->value);
    EACH (value, graph->variables)
        if (!self->archive) PUSH(memory, given, *value);
    EACH (value, given)
        self->names[(*value)->id] = claim_port(graph, memory, scope, (*value)->name);
    string_list outputs = {0};
    EACH (end, graph->outputs) PUSH(memory, outputs, name_output(self, graph, scope, end));
    /* Only Frit reads an archive, so there a variable gives way to a port of its name. */
    EACH (value, graph->variables) name_value(self, scope, *value, false);
    for (int makes_up = 0; makes_up < 2; makes_up++) {
        EACH (value, graph->constants) name_value(self, scope, *value, makes_up);
        EACH_NODE (node, graph)
            EACH (value, node->outputs) name_value(self, scope, *value, makes_up);
    }
    return outputs;
}

const char *saved_node_name(writer *self, const frit_node *node) {
    arena *memory = self->out.memory;
    const map *all = &node->owner->root->nodes_by_name;
    const frit_node *latest = map_get_name(all, node->name);
    if (!node->added || (latest == node && !node->namesake)) return node->name;
    for (size_t number = self->node_names.count;; number++) {
        const char *name = arena_format(memory, "%s/%s_%zu", node->name, node->type, number);
        if (map_get_name(all, name) || map_get_name(&self->node_names, name)) continue;
        map_put_name(memory, &self->node_names, name, node);
        return name;
    }
}
