/* The public calls that infer. */
#include "graph/infer.h"
#include "graph/layouts.h"

typedef struct question {
    frit_graph *root;
    frit_value value;
    int count;
    const frit_port *type;
} question;

static frit_error *ask(frit_graph *graph, void (*answer)(void *), question *asked) {
    if (!graph) return error_new(FRIT_BAD_MODEL, "the graph or value is NULL");
    asked->root = graph->root;
    TRY(error_copy(graph->root->error));
    return arena_try(graph->memory, answer, asked);
}

static void infer_all(void *context) {
    question *asked = context;
    asked->count = graph_infer(asked->root);
    fail_on_faults(asked->root);
    if (asked->root->declares_layouts) graph_find_layouts(asked->root);
}

frit_error *frit_graph_infer(frit_graph *graph, int *out_count) {
    question asked = {0};
    frit_error *error = ask(graph, infer_all, &asked);
    if (out_count) *out_count = asked.count;
    return error;
}

static void find_type(void *context) {
    question *asked = context;
    graph_infer(asked->root);
    const frit_node *maker = asked->value->producer;
    if (maker && !maker->removed) fail_on(asked->root->memory, error_copy(node_fault(maker)));
    asked->type = value_type(asked->value);
}

frit_error *frit_value_type(frit_value value, const frit_port **out_type) {
    question asked = {.value = value};
    frit_error *error = ask(frit_value_graph(value), find_type, &asked);
    *out_type = asked.type;
    return error;
}

static void find_layouts(void *context) { graph_find_layouts(((question *)context)->root); }

frit_error *frit_value_layout(frit_value value, frit_layout *out_layout) {
    frit_error *error = ask(frit_value_graph(value), find_layouts, &(question){0});
    *out_layout = error ? FRIT_ND : value->layout;
    return error;
}
