/* The public builder: nodes, their ports and their attributes. */
#include "graph/operator.h"
#include "graph/request.h"

#include <string.h>

/* ---- Nodes ---- */

static void *add_node(const request *asked) {
    arena *memory = asked->memory;
    char *whole = arena_string(memory, asked->text ? asked->text : ""), *dot = strrchr(whole, '.');
    const char *type = dot ? dot + 1 : whole, *domain = dot ? whole : NULL;
    if (!*type) fail(memory, FRIT_BAD_MODEL, "each node needs a type");
    if (dot) *dot = 0;
    check_requested_list(asked);
    const frit_value *inputs = (const frit_value *)asked->items;
    for (int i = 0; i < asked->count; i++)
        if (inputs[i]) graph_check_scope(asked->graph, inputs[i]);
    domain = domain ? plain_domain(domain) : NULL;
    const op_def *def = registry_find(current_operators(memory), domain, type);
    frit_node *node = node_new(asked->graph, def ? domain_of(def) : domain, type,
                               arena_string(memory, asked->name));
    for (int i = 0; i < asked->count; i++) node_set_input(node, i, inputs[i]);
    return node;
}

frit_node *frit_node_new(frit_graph *graph, const char *type, const char *name) {
    return attempt((request){add_node, graph, .text = type, .name = name});
}

frit_value frit_op(frit_graph *graph, const char *type, const frit_value *inputs, int input_count) {
    return frit_node_output_at(
        attempt((request){add_node, graph, .text = type, .items = (const void *)inputs,
                          .count = input_count}),
        0);
}

frit_node *frit_value_node(frit_value value) { return value ? value->producer : NULL; }

static void *wait_for(const request *asked) {
    if (!asked->other) fail(asked->memory, FRIT_BAD_MODEL, "the node to wait for is NULL");
    node_wait_for(asked->node, asked->other);
    return NULL;
}

void frit_node_wait_for(frit_node *node, frit_node *earlier) {
    attempt((request){wait_for, .node = node, .other = earlier});
}

static void *pin_node(const request *asked) {
    asked->node->engine = arena_string(asked->memory, asked->text);
    node_mark(asked->node);
    return NULL;
}

void frit_node_pin(frit_node *node, const char *engine) {
    attempt((request){pin_node, .node = node, .text = engine});
}

/* ---- Ports ---- */

static const op_def *requested_def(const request *asked) {
    return node_def(asked->node, current_operators(asked->memory));
}

/* It follows `taken` positions, which were used without a name. */
static int declare(const request *asked, string_list *ports, int taken) {
    const op_def *def = requested_def(asked);
    if (def && !node_declares_ports(asked->node))
        fail(asked->memory, FRIT_BAD_MODEL, "its type is registered, and so has its ports");
    const char *name = requested_name(asked, "a port");
    if (find_name(*ports, name) >= 0)
        fail(asked->memory, FRIT_BAD_MODEL, "it has a port \"%s\" already", name);
    if (ports == &asked->node->ports.inputs && asked->node->ports.variadic)
        fail(asked->memory, FRIT_BAD_MODEL, "no input can follow \"%s\", which is variadic",
             LAST(*ports));
    while (ports->count < taken) PUSH(asked->memory, *ports, NULL);
    PUSH(asked->memory, *ports, name);
    return ports->count - 1;
}

static void *declare_input(const request *asked) {
    declare(asked, &asked->node->ports.inputs, 0);
    asked->node->ports.variadic = asked->flag;
    return NULL;
}

void frit_node_declare_input(frit_node *node, const char *name, bool variadic) {
    attempt((request){declare_input, .node = node, .name = name, .flag = variadic});
}

static void *declare_output(const request *asked) {
    frit_port hint = requested_port(asked, asked->name);
    frit_value value = node_output(asked->node, declare(asked, &asked->node->ports.outputs, 0));
    if (asked->desc) value_set_hint(value, &hint);
    node_mark(asked->node);
    return value;
}

frit_value frit_node_declare_output(frit_node *node, const char *name,
                                    const frit_tensor_desc *desc) {
    return attempt((request){declare_output, .node = node, .name = name, .desc = desc});
}

static void *connect_by_name(const request *asked) {
    frit_node *node = asked->node;
    if (!asked->name) requested_name(asked, "a port");
    if (asked->value) graph_check_scope(node->owner, asked->value);
    const op_def *def = node_declares_ports(node) ? NULL : requested_def(asked);
    int position = def ? input_position(asked->memory, def, asked->name)
                       : find_name(node->ports.inputs, asked->name);
    if (position < 0) position = declare(asked, &node->ports.inputs, node->inputs.count);
    bool variadic = def ? def->inputs[position].use >= FRIT_VARIADIC
                        : node->ports.variadic && position == node->ports.inputs.count - 1;
    if (variadic && node->inputs.count > position) position = node->inputs.count;
    node_set_input(node, position, asked->value);
    return NULL;
}

void frit_node_connect(frit_node *node, const char *name, frit_value value) {
    attempt((request){connect_by_name, .node = node, .name = name, .value = value});
}

static int requested_position(const request *asked, const char *what) {
    if (asked->index < 0 || asked->index >= MAX_NODES)
        fail(asked->memory, FRIT_BAD_MODEL, "there is no %s %d", what, asked->index);
    return asked->index;
}

static void *connect_by_position(const request *asked) {
    node_set_input(asked->node, requested_position(asked, "input"), asked->value);
    return NULL;
}

void frit_node_connect_at(frit_node *node, int index, frit_value value) {
    attempt((request){connect_by_position, .node = node, .index = index, .value = value});
}

static void *output_by_name(const request *asked) {
    frit_node *node = asked->node;
    if (!asked->name) requested_name(asked, "a port");
    const op_def *def = node_declares_ports(node) ? NULL : requested_def(asked);
    int position = def ? output_position(asked->memory, def, asked->name)
                       : find_name(node->ports.outputs, asked->name);
    if (position < 0) position = declare(asked, &node->ports.outputs, node->outputs.count);
    return node_output(node, position);
}

frit_value frit_node_output(frit_node *node, const char *name) {
    return attempt((request){output_by_name, .node = node, .name = name});
}

static void *output_by_position(const request *asked) {
    return node_output(asked->node, requested_position(asked, "output"));
}

frit_value frit_node_output_at(frit_node *node, int index) {
    return attempt((request){output_by_position, .node = node, .index = index});
}

/* ---- Attributes ---- */

static const char *attribute_string(const request *asked, const char *string) {
    if (!string) fail(asked->memory, FRIT_BAD_MODEL, "attribute \"%s\" is NULL", asked->name);
    return arena_string(asked->memory, string);
}

static void *set_attribute(const request *asked) {
    arena *memory = asked->memory;
    attribute setting = asked->setting;
    setting.name = requested_name(asked, "an attribute");
    check_requested_list(asked);
    switch (setting.kind) {
    case FRIT_ATTR_STRING: setting.string = attribute_string(asked, setting.string); break;
    case FRIT_ATTR_INTS:
        setting.tensor = weight_of(memory, FRIT_I64, asked->count, asked->items);
        break;
    case FRIT_ATTR_FLOATS:
        setting.tensor = weight_of(memory, FRIT_F32, asked->count, asked->items);
        break;
    case FRIT_ATTR_STRINGS:
        for (int i = 0; i < asked->count; i++)
            PUSH(memory, setting.strings,
                 attribute_string(asked, ((const char *const *)asked->items)[i]));
        break;
    case FRIT_ATTR_TENSOR: setting.tensor = requested_weight(asked); break;
    case FRIT_ATTR_GRAPH: setting.subgraph = graph_new(memory, asked->node, setting.name); break;
    default: break;
    }
    node_set_attribute(asked->node, setting);
    return setting.subgraph;
}

static void *set(frit_node *node, const char *name, frit_attribute_kind kind, request asked) {
    asked.work = set_attribute;
    asked.node = node;
    asked.name = name;
    asked.setting.kind = kind;
    return attempt(asked);
}

void frit_node_set_int(frit_node *node, const char *name, int64_t value) {
    set(node, name, FRIT_ATTR_INT, (request){.setting.whole = value});
}

void frit_node_set_float(frit_node *node, const char *name, double value) {
    set(node, name, FRIT_ATTR_FLOAT, (request){.setting.real = value});
}

void frit_node_set_string(frit_node *node, const char *name, const char *value) {
    set(node, name, FRIT_ATTR_STRING, (request){.setting.string = value});
}

void frit_node_set_ints(frit_node *node, const char *name, const int64_t *values, int count) {
    set(node, name, FRIT_ATTR_INTS, (request){.items = values, .count = count});
}

void frit_node_set_floats(frit_node *node, const char *name, const float *values, int count) {
    set(node, name, FRIT_ATTR_FLOATS, (request){.items = values, .count = count});
}

void frit_node_set_strings(frit_node *node, const char *name, const char *const *values,
                           int count) {
    set(node, name, FRIT_ATTR_STRINGS, (request){.items = (const void *)values, .count = count});
}

void frit_node_set_tensor(frit_node *node, const char *name, const frit_tensor *value) {
    set(node, name, FRIT_ATTR_TENSOR, (request){.tensor = value});
}

frit_graph *frit_node_subgraph(frit_node *node, const char *name) {
    return set(node, name, FRIT_ATTR_GRAPH, (request){0});
}
