/* The options that allow lower precision. */
#include "graph/graph.h"
#include "session/model.h"

#include <string.h>

static map node_names(const frit_graph *graph, arena *memory) {
    node_list nodes = {0};
    map names = {0};
    graph_all_nodes(memory, graph, &nodes);
    EACH (node, nodes) map_put_name(memory, &names, node_name(memory, *node), *node);
    return names;
}

void apply_precision(frit_model *model, const frit_options *options, const frit_graph *graph) {
    arena *memory = model->memory;
    const char *precision = options->precision ? options->precision : "f32";
    model->options.bf16 = !strcmp(precision, "bf16");
    if (!model->options.bf16 && strcmp(precision, "f32") != 0)
        fail(memory, FRIT_BAD_INPUT, "there is no precision \"%s\"; there are f32 and bf16",
             precision);
    int count = options->exact_node_count;
    if (count < 0 || (count && !options->exact_nodes))
        fail(memory, FRIT_BAD_INPUT, "exact_node_count is %d, but there are not that many names",
             count);
    if (!count) return;
    if (!graph) fail(memory, FRIT_UNSUPPORTED, "a loop graph cannot keep single nodes exact");
    graph_check_built(memory, graph);
    map known = node_names(graph, memory);
    for (int i = 0; i < count; i++) {
        const char *name =
            arena_string(memory, options->exact_nodes[i] ? options->exact_nodes[i] : "");
        if (!map_get_name(&known, name))
            fail(memory, FRIT_BAD_INPUT, "the model has no node \"%s\" to keep exact", name);
        map_put_name(memory, &model->options.exact_nodes, name, name);
    }
}
