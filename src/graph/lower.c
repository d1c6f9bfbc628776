/* Lowering a graph to a routine, node by node. */
#include "graph/lower.h"

#include "graph/operator.h"
#include "graph/order.h"

typedef struct lowering {
    routine *r;
    const op_def **defs; /* by node id */
    buffer **buffers;    /* by value id; a body that is lowered again overwrites its own */
} lowering;

static void find_operators(lowering *self, const frit_graph *graph, const op_registry *operators) {
    arena *memory = self->r->memory;
    node_list nodes = {0}, unknown = {0};
    graph_all_nodes(memory, graph, &nodes);
    EACH (node, nodes) {
        self->defs[(*node)->id] = registry_find(operators, (*node)->domain, (*node)->type);
        if (!self->defs[(*node)->id]) PUSH(memory, unknown, *node);
    }
    if (!unknown.count) return;
    type_count_list counts = count_types(memory, unknown);
    text list = {memory};
    EACH (entry, counts)
        text_add(&list, "%s%s (%d node%s)", entry == counts.at ? "" : ", ", (*entry)->type,
                 (*entry)->count, (*entry)->count == 1 ? "" : "s");
    fail(memory, FRIT_UNSUPPORTED, "the model uses unsupported operators: %s", text_chars(&list));
}

buffer *weight_buffer(routine *r, const weight *tensor) {
    if (tensor->unsupported)
        fail(r->memory, FRIT_UNSUPPORTED, "a constant has the unsupported type %s",
             tensor->unsupported);
    return constant_buffer(r, &tensor->form, tensor->data);
}

static buffer *buffer_for(lowering *self, frit_value value) {
    buffer **known = &self->buffers[value->id];
    if (!*known) *known = weight_buffer(self->r, value->tensor);
    return *known;
}

static void lower_node(lowering *self, const frit_node *node) {
    routine *r = self->r;
    const char *outer_node = r->node;
    const char *outer_context = arena_set_context(r->memory, node_label(r->memory, node));
    r->node = node_name(r->memory, node);

    buffer **connected = NEW_ARRAY(r->memory, buffer *, node->inputs.count);
    for (int i = 0; i < node->inputs.count; i++)
        if (node->inputs.at[i].value) connected[i] = buffer_for(self, node->inputs.at[i].value);
    op_call call = {r, self->defs[node->id], node, .scope = self};
    call_bind(&call, connected);
    (call.def->pointwise ? lower_pointwise : call.def->lower)(&call);
    EACH (output, node->outputs) self->buffers[(*output)->id] = call_output(&call, *output);

    r->node = outer_node;
    arena_set_context(r->memory, outer_context);
}

static buffer_list lower_nodes(lowering *self, const frit_graph *graph) {
    node_list order = graph_order(self->r->memory, graph);
    EACH (node, order) lower_node(self, *node);
    buffer_list outputs = {0};
    EACH (output, graph->outputs) PUSH(self->r->memory, outputs, buffer_for(self, output->value));
    return outputs;
}

static const graph_port **inputs_by_index(arena *memory, const frit_graph *graph) {
    int count = graph->inputs.count;
    const graph_port **inputs = NEW_ARRAY(memory, const graph_port *, count);
    map names = {0};
    EACH (input, graph->inputs) {
        const char *name = input->declared.name;
        if (input->unsupported)
            fail(memory, FRIT_UNSUPPORTED, "input \"%s\" has the unsupported type %s", name,
                 input->unsupported);
        if (input->index < 0 || input->index >= count || inputs[input->index])
            fail(memory, FRIT_BAD_MODEL,
                 "input \"%s\" has index %d, but the inputs need each index from 0 to %d once",
                 name, input->index, count - 1);
        if (map_get_name(&names, name))
            fail(memory, FRIT_BAD_MODEL, "two inputs are named \"%s\"", name);
        map_put_name(memory, &names, name, input);
        inputs[input->index] = input;
    }
    return inputs;
}

buffer_list lower_subgraph(const op_call *call, const char *name, buffer_list inputs) {
    const frit_graph *graph = node_attribute(call->node, name)->subgraph;
    if (graph->inputs.count != inputs.count)
        REJECT(call, "its %s has %d inputs; expected %d", name, graph->inputs.count, inputs.count);
    const graph_port **ports = inputs_by_index(call->r->memory, graph);
    for (int i = 0; i < inputs.count; i++) {
        const frit_port *declared = &ports[i]->declared;
        if (declared->dtype && declared->dtype != inputs.at[i]->dtype)
            REJECT(call, "input \"%s\" of its %s is %s, but is given %s", declared->name, name,
                   dtype_name(declared->dtype), buffer_text(inputs.at[i]));
        call->scope->buffers[ports[i]->value->id] = inputs.at[i];
    }
    return lower_nodes(call->scope, graph);
}

static void declare_outputs(routine *r, const frit_graph *graph) {
    map values = {0};
    if (!graph->outputs.count && !graph->assignments.count)
        fail(r->memory, FRIT_BAD_MODEL, "the graph has no outputs");
    EACH (output, graph->outputs) {
        frit_port declared = output->declared;
        frit_value namesake = map_get_name(&values, declared.name);
        if (namesake && namesake != output->value)
            fail(r->memory, FRIT_BAD_MODEL, "two outputs are named \"%s\"", declared.name);
        map_put_name(r->memory, &values, declared.name, output->value);
        routine_add_output(r, &declared);
    }
}

static void declare_ports(lowering *self, const frit_graph *graph) {
    routine *r = self->r;
    const graph_port **inputs = inputs_by_index(r->memory, graph);
    for (int i = 0; i < graph->inputs.count; i++) {
        frit_port declared = inputs[i]->declared;
        routine_add_input(r, &declared);
    }
    declare_outputs(r, graph);
    routine_ports_done(r);
    for (int i = 0; i < graph->inputs.count; i++)
        self->buffers[inputs[i]->value->id] = r->inputs.at[i].tensor;
}

void graph_lower(const frit_graph *graph, const op_registry *operators, routine *r) {
    graph_check_built(r->memory, graph);
    lowering self = {r, NEW_ARRAY(r->memory, const op_def *, graph->node_count),
                     NEW_ARRAY(r->memory, buffer *, graph->value_count)};
    find_operators(&self, graph, operators);
    declare_ports(&self, graph);
    EACH (value, graph->variables) {
        const weight *initial = (*value)->tensor;
        self.buffers[(*value)->id] = routine_variable(r, arena_string(r->memory, (*value)->name),
                                                      &initial->form, initial->data);
    }
    buffer_list outputs = lower_nodes(&self, graph);
    for (int i = 0; i < outputs.count; i++) routine_set_output(r, i, outputs.at[i], NULL);
    EACH (item, graph->assignments)
        routine_assign(r, buffer_for(&self, item->variable), buffer_for(&self, item->value));
}
