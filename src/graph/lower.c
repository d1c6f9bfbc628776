/* Lowering a graph to a routine, node by node. */
#include "graph/lower.h"

#include "graph/order.h"
#include "graph/ports.h"
#include "loop/alternatives.h"

typedef struct lowering {
    op_scope scope; /* first, so that it leads back here */
    routine *r;
    const op_call *whole; /* the node that this graph is the composition of, or NULL */
    /* By value id. A body that is lowered again overwrites its own. */
    buffer **buffers;
    buffer **latest; /* of variables */
} lowering;

static void refuse_unsupported(arena *memory, const frit_graph *graph,
                               const op_registry *operators) {
    node_list nodes = graph_all_nodes(memory, graph), unknown = {0};
    EACH (node, nodes)
        if (!node_def(*node, operators)) PUSH(memory, unknown, *node);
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

/* ---- Nodes ---- */

typedef struct application {
    op_call call; /* not yet bound */
    buffer **connected;
    const op_def **chosen;
    const buffer *flat; /* the input whose ranks are being gone through */
} application;

static buffer_list apply(application work);

static buffer_list apply_at_rank(void *context, int which) {
    application work = *(const application *)context;
    int count = work.call.node->inputs.count;
    buffer *shaped = buffer_with_shape(work.flat, work.flat->ranks->shapes.at[which]);
    work.connected = (buffer **)arena_copy(work.call.r->memory, (const void *)work.connected,
                                           (size_t)count, sizeof(buffer *));
    for (int i = 0; i < count; i++)
        if (work.connected[i] == work.flat) work.connected[i] = shaped;
    return apply(work);
}

/* A node that reads a tensor whose rank the run decides is lowered for each rank. */
static buffer_list apply(application work) {
    routine *r = work.call.r;
    for (int i = 0; i < work.call.node->inputs.count; i++) {
        const rank_choices *ranks = work.connected[i] ? work.connected[i]->ranks : NULL;
        const op_def *def = *work.chosen;
        if (!ranks || (def->takes_any_rank && def->takes_any_rank(&work.call, i))) continue;
        work.flat = work.connected[i];
        expr_list conditions = {0};
        EACH (shape, ranks->shapes)
            PUSH(r->memory, conditions, equal(ranks->rank, size_of(r, shape->rank)));
        return build_alternatives(
            r, (alternatives){conditions.count, conditions.at, apply_at_rank, &work});
    }
    call_bind(&work.call, work.connected);
    *work.chosen = work.call.def;
    call_build(&work.call);
    return work.call.out;
}

static void limit_rank_choices(const application *work) {
    enum { MOST_COMBINATIONS = 256 };
    int combinations = 1;
    map seen = {0};
    for (int i = 0; i < work->call.node->inputs.count; i++) {
        const buffer *input = work->connected[i];
        if (!input || !input->ranks || map_get(&seen, input)) continue;
        map_put(input->owner->memory, &seen, input, input);
        combinations *= input->ranks->shapes.count;
        if (combinations > MOST_COMBINATIONS)
            fail(input->owner->memory, FRIT_UNSUPPORTED,
                 "branches decide the ranks of its inputs in more than %d combinations",
                 MOST_COMBINATIONS);
    }
}

static void update_variable(lowering *self, frit_value held, buffer *next) {
    self->latest[held->id] =
        routine_fit_variable(self->r, held->name, self->buffers[held->id], next);
}

/* A node that Frit has added goes by the type of the one that it helps. */
static const char *authored_type(const frit_node *node) {
    const frit_node *own =
        node->added ? map_get_name(&node->owner->root->nodes_by_name, node->name) : node;
    while (own && own->added) own = own->namesake;
    return (own ? own : node)->type;
}

static void lower_node(lowering *self, const frit_node *node) {
    routine *r = self->r;
    const char *outer_node = r->node, *outer_context = arena_context(r->memory);
    const char *label = node_label(r->memory, node);
    if (self->whole) label = arena_format(r->memory, "%s: its %s", outer_context, node->type);
    arena_set_context(r->memory, label);
    if (!self->whole) r->node = node->name;

    const op_def *def = node_def(node, self->scope.operators), *chosen = def;
    application work = {
        {r, node, &self->scope}, NEW_ARRAY(r->memory, buffer *, node->inputs.count), &chosen};
    for (int i = 0; i < node->inputs.count; i++) {
        frit_value input = node_input(node, i);
        if (input)
            work.connected[i] = variable_access_at(node, def, i) ? self->latest[input->id]
                                                                 : buffer_for(self, input);
    }
    value_list updated = variables_updated_inside(r->memory, node, self->scope.operators);
    EACH (held, updated) PUSH(r->memory, work.call.variables, self->latest[(*held)->id]);

    limit_rank_choices(&work);
    buffer_list given = apply(work);
    given.count -= updated.count;
    for (int i = 0; i < updated.count; i++)
        update_variable(self, updated.at[i], given.at[given.count + i]);
    for (int i = 0; i < node->inputs.count; i++)
        if (variable_access_at(node, def, i) == UPDATES_IT)
            update_variable(self, node_input(node, i), given.at[updating_output(def, i)]);
    EACH (output, node->outputs)
        if (*output) self->buffers[(*output)->id] = call_output(&work.call, given, *output);
    if (!self->whole)
        PUSH(r->memory, r->engines,
             (node_engine){node->name, engine_of(chosen), authored_type(node)});

    r->node = outer_node;
    arena_set_context(r->memory, outer_context);
}

/* ---- Graphs ---- */

static buffer_list lower_nodes(lowering *self, const frit_graph *graph) {
    arena *memory = self->r->memory;
    node_list order = graph_needed_order(memory, graph, self->scope.operators);
    EACH (node, order) lower_node(self, *node);
    buffer_list outputs = {0};
    EACH (output, graph->outputs) PUSH(memory, outputs, buffer_for(self, output->link->value));
    check_outputs(self->r, graph, outputs);
    return outputs;
}

static buffer_list enter(op_scope *scope, const op_call *call, frit_graph *subgraph,
                         buffer_list inputs) {
    lowering *self = (lowering *)scope;
    value_list ports = subgraph_inputs(call, subgraph, inputs);
    value_list updated = variables_updated_inside(self->r->memory, call->node, scope->operators);
    for (int i = 0; i < ports.count; i++) self->buffers[ports.at[i]->id] = inputs.at[i];
    for (int i = 0; i < updated.count; i++)
        self->latest[updated.at[i]->id] = inputs.at[ports.count + i];
    buffer_list outputs = lower_nodes(self, subgraph);
    EACH (held, updated) PUSH(self->r->memory, outputs, self->latest[(*held)->id]);
    return outputs;
}

static lowering lowering_new(routine *r, const frit_graph *graph, const op_registry *operators) {
    fail_with(r->memory, error_copy(graph->error));
    refuse_unsupported(r->memory, graph, operators);
    return (lowering){
        {operators, enter},
        r,
        .buffers = NEW_ARRAY(r->memory, buffer *, graph->value_count),
        NEW_ARRAY(r->memory, buffer *, graph->variables.count ? graph->value_count : 0)};
}

buffer_list lower_composition(const op_call *call, const frit_graph *parts, buffer_list inputs) {
    if (parts->variables.count || parts->inputs.count != inputs.count)
        REJECT(call, "its composition adds an input or a variable");
    lowering self = lowering_new(call->r, parts, call->scope->operators);
    self.whole = call;
    self.scope.composing = call->scope->composing;
    DETACH(call->r->memory, self.scope.composing);
    PUSH(call->r->memory, self.scope.composing, call->def);
    for (int i = 0; i < inputs.count; i++)
        self.buffers[parts->inputs.at[i].link->value->id] = inputs.at[i];
    return lower_nodes(&self, parts);
}

static void declare_outputs(routine *r, const frit_graph *graph) {
    map values = {0};
    EACH (output, graph->outputs) {
        const char *name = output->declared.name;
        frit_value namesake = map_get_name(&values, name);
        if (namesake && namesake != output->link->value)
            fail(r->memory, FRIT_BAD_MODEL, "two outputs are named \"%s\"", name);
        map_put_name(r->memory, &values, name, output->link->value);
        routine_add_output(r, &output->declared);
    }
}

static void declare_input(routine *r, const graph_port *input, lowering_choices choices,
                          map *seen) {
    const frit_port *declared = &input->declared;
    int index = r->inputs.count;
    const weight *initial = input->link->value->tensor;
    if (initial && !(choices.fed && choices.fed[index])) {
        routine_add_fixed_input(r, declared, weight_buffer(r, initial));
        return;
    }
    if (input->unsupported)
        fail(r->memory, FRIT_UNSUPPORTED, "input \"%s\" has the unsupported type %s",
             declared->name, input->unsupported);
    if (!declared->dtype)
        fail(r->memory, FRIT_BAD_MODEL, "input \"%s\": 0 is not a dtype", declared->name);
    frit_port loosened = port_without_repeats(
        r->memory, input, choices.kept && choices.kept[index] ? &(map){0} : seen);
    routine_add_input(r, choices.loose ? &loosened : declared);
}

static void declare_ports(lowering *self, const frit_graph *graph, lowering_choices choices) {
    routine *r = self->r;
    port_pointers inputs = all_inputs(r->memory, graph);
    limit_named_sizes(r, graph->inputs);
    map seen = {0};
    EACH (input, inputs) declare_input(r, *input, choices, &seen);
    declare_outputs(r, graph);
    routine_ports_done(r);
    for (int i = 0; i < inputs.count; i++)
        self->buffers[inputs.at[i]->link->value->id] = r->inputs.at[i].tensor;
}

void graph_lower(const frit_graph *graph, lowering_choices choices, routine *r) {
    lowering self = lowering_new(r, graph, choices.operators);
    bool does_something = graph->outputs.count;
    EACH_NODE (node, graph)
        does_something = does_something || node_has_effects(node, choices.operators);
    if (!does_something) fail(r->memory, FRIT_BAD_MODEL, "the graph has no outputs");
    declare_ports(&self, graph, choices);
    EACH (value, graph->variables) {
        const weight *initial = (*value)->tensor;
        self.buffers[(*value)->id] = self.latest[(*value)->id] =
            routine_variable(r, (*value)->name, &initial->form, initial->data);
    }
    buffer_list outputs = lower_nodes(&self, graph);
    for (int i = 0; i < outputs.count; i++) routine_set_output(r, i, outputs.at[i], NULL);
    EACH (value, graph->variables)
        if (self.latest[(*value)->id] != self.buffers[(*value)->id])
            routine_assign(r, self.buffers[(*value)->id], self.latest[(*value)->id]);
}
