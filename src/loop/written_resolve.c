/* Links the nodes of a loop graph by their names and puts them in order. */
#include "loop/written_graph.h"

static void resolve_axes(written_graph *graph) {
    const frit_loops *loops = graph->declared;
    arena *memory = graph->memory;
    graph->axes = NEW_ARRAY(memory, written_axis, loops->axes.count);
    for (int i = 0; i < loops->axes.count; i++) {
        declared_axis axis = loops->axes.at[i];
        arena_set_context(memory, arena_format(memory, "axis \"%s\"", axis.name));
        graph->axes[i] =
            (written_axis){axis.name, formula_parse(memory, &loops->sizes, axis.extent)};
    }
}

static written_node *new_node(written_graph *graph, int number) {
    arena *memory = graph->memory;
    const frit_loop_node *declared = &graph->declared->nodes.at[number];
    written_node *node = &graph->nodes[number];
    *node = (written_node){declared, written_op_find(declared->op),
                           arena_format(memory, "node \"%s\" (%s)", declared->name, declared->op)};
    arena_set_context(memory, node->context);
    if (!node->op)
        fail(memory, FRIT_BAD_MODEL, "no such operation; there are %s", written_op_names(memory));
    return node;
}

static void link_inputs(written_graph *graph, written_node *node) {
    int wanted = node->op->input_count;
    for (int i = 0; i < FRIT_LOOP_MAX_INPUTS; i++) {
        const char *name = node->declared->inputs[i];
        if ((name != NULL) != (i < wanted))
            fail(graph->memory, FRIT_BAD_MODEL, "takes %d input%s, but input %d is %s", wanted,
                 wanted == 1 ? "" : "s", i, name ? "given" : "missing");
        if (!name) continue;
        const int *number = map_get_name(&graph->declared->node_numbers, name);
        if (!number) fail(graph->memory, FRIT_BAD_MODEL, "its input \"%s\" is not a node", name);
        node->inputs[i] = &graph->nodes[*number];
    }
}

typedef enum progress { UNSEEN, WAITING, DESCRIBED } progress;

/* Describes `root` and all that it needs, depth first with a stack of its own. */
static void describe_from(written_graph *graph, written_node *root, progress states[],
                          written_node_list *stack) {
    arena *memory = graph->memory;
    PUSH(memory, *stack, root);
    while (stack->count) {
        written_node *node = LAST(*stack), *needed = NULL;
        states[node - graph->nodes] = WAITING;
        arena_set_context(memory, node->context);
        for (int i = 0; i < node->op->input_count && !needed; i++)
            if (states[node->inputs[i] - graph->nodes] != DESCRIBED) needed = node->inputs[i];
        if (!needed) {
            written_describe(graph, node);
            states[node - graph->nodes] = DESCRIBED;
            PUSH(memory, graph->order, node);
            stack->count--;
        } else if (states[needed - graph->nodes] == WAITING) {
            fail(memory, FRIT_BAD_MODEL, "is in a cycle: its input \"%s\" depends on it",
                 needed->declared->name);
        } else {
            PUSH(memory, *stack, needed);
        }
    }
}

const written_graph *written_resolve(const frit_loops *loops, arena *memory) {
    loops_check_built(memory, loops);
    const char *outer_context = arena_context(memory);
    int count = loops->nodes.count;
    written_graph *graph = NEW(memory, written_graph);
    *graph = (written_graph){memory, loops, .nodes = NEW_ARRAY(memory, written_node, count)};
    resolve_axes(graph);
    for (int i = 0; i < count; i++) {
        written_node *node = new_node(graph, i);
        link_inputs(graph, node);
        if (node->op->kind == WRITTEN_DATA) PUSH(memory, graph->inputs, node);
        if (node->op->kind == WRITTEN_OUTPUT) PUSH(memory, graph->outputs, node);
    }

    progress *states = NEW_ARRAY(memory, progress, count);
    written_node_list stack = {0};
    for (int i = 0; i < count; i++)
        if (states[i] == UNSEEN) describe_from(graph, &graph->nodes[i], states, &stack);
    arena_set_context(memory, outer_context);
    if (!graph->outputs.count)
        fail(memory, FRIT_BAD_MODEL, "the loop graph \"%s\" has no output node", loops->name);
    return graph;
}
