/* Finding values by the names that users know. */
#include "graph/extra_outputs.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_OUTPUTS = 1 << 16 };

static void index_value(arena *memory, map *values, frit_value value) {
    if (value && value->name && !map_get_name(values, value->name))
        map_put_name(memory, values, value->name, value);
}

/* The root's come first, and so hide those of subgraphs. */
static map values_by_name(const frit_graph *root) {
    arena *memory = root->memory;
    map values = {0};
    EACH (input, root->initialized) index_value(memory, &values, input->link->value);
    graph_list family = graph_family(memory, root);
    EACH (graph, family) {
        EACH (input, (*graph)->inputs) index_value(memory, &values, input->link->value);
        EACH (value, (*graph)->constants) index_value(memory, &values, *value);
        EACH_NODE (node, *graph)
            EACH (value, node->outputs) index_value(memory, &values, *value);
    }
    return values;
}

static frit_value output_of_node(const frit_graph *root, const char *name) {
    frit_node *node = frit_graph_find_node(root, name);
    if (node) return node_output(node, 0);
    const char *colon = strrchr(name, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return NULL;
    long position = strtol(colon + 1, NULL, 10);
    node =
        frit_graph_find_node(root, arena_format(root->memory, "%.*s", (int)(colon - name), name));
    return node && position < MOST_OUTPUTS ? node_output(node, (int)position) : NULL;
}

void graph_add_extra_outputs(frit_graph *root, const char *const names[], int count) {
    if (!count) return;
    arena *memory = root->memory;
    map values = values_by_name(root), outputs = {0};
    EACH (output, root->outputs) map_put_name(memory, &outputs, output->declared.name, root);
    for (int i = 0; i < count; i++) {
        const char *name = arena_string(memory, names[i] ? names[i] : "");
        if (map_get_name(&outputs, name)) continue;
        map_put_name(memory, &outputs, name, root);
        frit_value value = map_get_name(&values, name);
        if (!value) value = output_of_node(root, name);
        if (!value)
            fail(memory, FRIT_BAD_INPUT, "the model has no value or node \"%s\" to give", name);
        if (value->owner != root)
            fail(memory, FRIT_UNSUPPORTED,
                 "\"%s\" lies inside %s, and so has no one value; ask for an output of that node",
                 name, node_label(memory, value->owner->holder));
        graph_add_output(root, (graph_port){{name, .rank = -1}}, value);
    }
}
