/* The public graph builder, which keeps its first error. */
#include "graph/graph.h"

#include "base/dtype.h"
#include "base/tensor.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The arguments of one call, and what it made. */
typedef struct request {
    void *(*work)(const struct request *asked);
    frit_graph *graph;
    frit_node *node;
    arena *memory;
    const char *name, *type;
    int index, count;
    frit_value value, target;
    const frit_value *inputs;
    const int64_t *integers;
    const frit_tensor *tensor;
    const frit_tensor_desc *desc;
    attribute setting;
    void *made;
} request;

static void serve(void *context) {
    request *asked = context;
    if (asked->node) arena_set_context(asked->memory, node_label(asked->memory, asked->node));
    asked->made = asked->work(asked);
}

/* After an error, every call does nothing and gives NULL. */
static void *attempt(request asked) {
    if (asked.node) asked.graph = asked.node->owner;
    if (!asked.graph || asked.graph->root->error) return NULL;
    asked.memory = asked.graph->memory;
    asked.graph->root->error = arena_try(asked.memory, serve, &asked);
    return asked.made;
}

static const char *name_of(const request *asked, const char *what) {
    if (!asked->name || !*asked->name) fail(asked->memory, FRIT_BAD_MODEL, "%s needs a name", what);
    return arena_string(asked->memory, asked->name);
}

/* As name_of, and later failures of the call speak of it. */
static const char *subject_of(const request *asked, const char *what) {
    const char *name = name_of(asked, arena_format(asked->memory, "each %s", what));
    arena_set_context(asked->memory, arena_format(asked->memory, "%s \"%s\"", what, name));
    return name;
}

static const weight *weight_from(const request *asked) {
    const char *fault = asked->tensor ? tensor_fault(asked->tensor) : "is NULL";
    if (fault) fail(asked->memory, FRIT_BAD_MODEL, "the tensor %s", fault);
    weight *copy = weight_new(asked->memory, asked->tensor);
    tensor_copy_dense(asked->tensor, copy->data->data);
    return copy;
}

static frit_value given_value(const request *asked) {
    if (!asked->value) fail(asked->memory, FRIT_BAD_MODEL, "its value is NULL");
    graph_check_scope(asked->graph, asked->value);
    return asked->value;
}

/* ---- Graphs ---- */

static void *make_root(const request *asked) {
    return graph_new(asked->memory, NULL, arena_string(asked->memory, asked->name));
}

frit_graph *frit_graph_new(const char *name) {
    request asked = {make_root, .memory = arena_new(), .name = name};
    frit_error_free(arena_try(asked.memory, serve, &asked));
    if (!asked.made) arena_free(asked.memory);
    return asked.made;
}

void frit_graph_free(frit_graph *graph) {
    if (!graph || graph->outer) return;
    frit_error_free(graph->error);
    arena_free(graph->memory);
}

/* ---- Inputs and outputs ---- */

static void parse_size(arena *memory, const char *start, const char *end, frit_port *port) {
    while (start < end && *start == ' ') start++;
    while (start < end && end[-1] == ' ') end--;
    char *word = arena_format(memory, "%.*s", (int)(end - start), start), *rest;
    int axis = port->rank++;
    port->shape[axis] = -1;
    if (!strcmp(word, "?")) return;
    if (isalpha((unsigned char)*word) || *word == '_') {
        port->symbols[axis] = word;
        return;
    }
    port->shape[axis] = strtoll(word, &rest, 10);
    if (!*word || *rest || port->shape[axis] < 0 || port->shape[axis] > MAX_EXTENT)
        fail(memory, FRIT_BAD_MODEL,
             "size %d of its shape is \"%s\"; expected a number from 0 to 2^47, a name or ?", axis,
             word);
}

static void parse_shape(arena *memory, const char *shape, frit_port *port) {
    port->rank = shape ? 0 : -1;
    if (!shape || !*shape) return;
    for (const char *end;; shape = end + 1) {
        if (port->rank == FRIT_MAX_RANK)
            fail(memory, FRIT_UNSUPPORTED, "its rank is above the limit of %d", FRIT_MAX_RANK);
        end = shape + strcspn(shape, ",");
        parse_size(memory, shape, end, port);
        if (!*end) return;
    }
}

static void apply_layout(arena *memory, frit_port *port) {
    static const char *const names[] = {"ND", "NCHW", "NHWC", "NCDHW", "NDHWC"};
    if ((unsigned)port->layout >= COUNT_OF(names))
        fail(memory, FRIT_BAD_MODEL, "%d is not a layout", port->layout);
    if (port->layout == FRIT_ND) return;
    int rank = (int)strlen(names[port->layout]);
    if (port->rank < 0)
        for (port->rank = 0; port->rank < rank; port->rank++) port->shape[port->rank] = -1;
    if (port->rank != rank)
        fail(memory, FRIT_BAD_MODEL, "layout %s has %d axes, but its shape has %d",
             names[port->layout], rank, port->rank);
}

static void *add_input(const request *asked) {
    arena *memory = asked->memory;
    frit_graph *graph = asked->graph;
    const char *name = subject_of(asked, "input");
    frit_tensor_desc desc = asked->desc ? *asked->desc : (frit_tensor_desc){0};
    /* A subgraph's inputs take their types from the node that runs it. */
    if (!frit_dtype_size(desc.dtype) && (desc.dtype || !graph->outer))
        fail(memory, FRIT_BAD_MODEL, "%d is not a dtype", desc.dtype);
    if ((unsigned)desc.placement > FRIT_DEVICE)
        fail(memory, FRIT_BAD_MODEL, "%d is not a placement", desc.placement);
    frit_port declared = {name, desc.dtype, desc.layout, desc.placement};
    parse_shape(memory, desc.shape, &declared);
    apply_layout(memory, &declared);
    frit_value value = value_new(graph, VALUE_INPUT, name);
    PUSH(memory, graph->inputs, (graph_port){declared, value, asked->index});
    return value;
}

frit_value frit_placeholder(frit_graph *graph, int index, const char *name,
                            const frit_tensor_desc *desc) {
    return attempt((request){add_input, graph, .index = index, .name = name, .desc = desc});
}

frit_value frit_input(frit_graph *graph, const char *name, frit_dtype dtype, const char *shape) {
    return frit_placeholder(graph, graph ? graph->inputs.count : 0, name,
                            &(frit_tensor_desc){dtype, shape});
}

static void *add_constant(const request *asked) {
    arena_set_context(asked->memory, "constant");
    return constant_new(asked->graph, NULL, weight_from(asked));
}

frit_value frit_constant(frit_graph *graph, const frit_tensor *tensor) {
    return attempt((request){add_constant, graph, .tensor = tensor});
}

static void *add_output(const request *asked) {
    frit_port declared = {subject_of(asked, "output"), .rank = -1};
    PUSH(asked->memory, asked->graph->outputs, (graph_port){declared, given_value(asked)});
    return NULL;
}

void frit_output(frit_graph *graph, const char *name, frit_value value) {
    attempt((request){add_output, graph, .name = name, .value = value});
}

/* ---- Variables ---- */

static void *add_variable(const request *asked) {
    frit_graph *root = asked->graph->root;
    frit_value value = value_new(root, VALUE_VARIABLE, subject_of(asked, "variable"));
    EACH (other, root->variables)
        if (!strcmp((*other)->name, value->name))
            fail(asked->memory, FRIT_BAD_MODEL, "the graph has a variable of this name already");
    value->tensor = weight_from(asked);
    PUSH(asked->memory, root->variables, value);
    return value;
}

frit_value frit_variable(frit_graph *graph, const char *name, const frit_tensor *initial) {
    return attempt((request){add_variable, graph, .name = name, .tensor = initial});
}

static void *add_assignment(const request *asked) {
    arena *memory = asked->memory;
    frit_value target = asked->target;
    if (!target || target->kind != VALUE_VARIABLE)
        fail(memory, FRIT_BAD_MODEL, "only a value from frit_variable can be assigned to");
    arena_set_context(memory, arena_format(memory, "assignment to \"%s\"", target->name));
    graph_check_scope(asked->graph, target);
    if (asked->graph->outer)
        fail(memory, FRIT_UNSUPPORTED, "it is in a subgraph; assign in the root graph");
    EACH (other, asked->graph->assignments)
        if (other->variable == target) fail(memory, FRIT_BAD_MODEL, "the graph has one already");
    PUSH(memory, asked->graph->assignments, (assignment){target, given_value(asked)});
    return NULL;
}

void frit_assign(frit_graph *graph, frit_value variable, frit_value value) {
    attempt((request){add_assignment, graph, .target = variable, .value = value});
}

/* ---- Nodes ---- */

static void *add_node(const request *asked) {
    arena *memory = asked->memory;
    if (!asked->type || !*asked->type) fail(memory, FRIT_BAD_MODEL, "each node needs a type");
    char *whole = arena_string(memory, asked->type), *dot = strrchr(whole, '.');
    if (dot) *dot = 0;
    return node_new(asked->graph, dot ? whole : NULL, dot ? dot + 1 : whole,
                    arena_string(memory, asked->name));
}

frit_node *frit_node_new(frit_graph *graph, const char *type, const char *name) {
    return attempt((request){add_node, graph, .type = type, .name = name});
}

static void *connect_port(const request *asked) {
    node_connect(asked->node, name_of(asked, "a port"), asked->value);
    return NULL;
}

void frit_node_connect(frit_node *node, const char *port, frit_value value) {
    attempt((request){connect_port, .node = node, .name = port, .value = value});
}

static void *output_by_name(const request *asked) {
    const char *port = name_of(asked, "a port");
    EACH (output, asked->node->outputs)
        if ((*output)->port && !strcmp((*output)->port, port)) return *output;
    return node_add_output(asked->node, port, 0);
}

frit_value frit_node_output(frit_node *node, const char *port) {
    return attempt((request){output_by_name, .node = node, .name = port});
}

static void *output_by_position(const request *asked) {
    if (asked->index < 0 || asked->index >= MAX_NODES)
        fail(asked->memory, FRIT_BAD_MODEL, "there is no output %d", asked->index);
    if (asked->index < asked->node->output_count) {
        EACH (output, asked->node->outputs)
            if (!(*output)->port && (*output)->position == asked->index) return *output;
    }
    return node_add_output(asked->node, NULL, asked->index);
}

frit_value frit_node_output_at(frit_node *node, int index) {
    return attempt((request){output_by_position, .node = node, .index = index});
}

static void check_list(const request *asked, const void *items) {
    if (asked->count < 0 || (asked->count && !items))
        fail(asked->memory, FRIT_BAD_MODEL, "a list of %d items is %s", asked->count,
             asked->count < 0 ? "impossible" : "NULL");
}

static void *connect_in_order(const request *asked) {
    check_list(asked, (const void *)asked->inputs);
    for (int i = 0; i < asked->count; i++) node_connect(asked->node, NULL, asked->inputs[i]);
    return node_add_output(asked->node, NULL, 0);
}

frit_value frit_op(frit_graph *graph, const char *type, const frit_value *inputs, int input_count) {
    frit_node *node = frit_node_new(graph, type, NULL);
    return attempt(
        (request){connect_in_order, .node = node, .inputs = inputs, .count = input_count});
}

frit_node *frit_value_node(frit_value value) { return value ? value->producer : NULL; }

/* ---- Attributes ---- */

static void *set_attribute(const request *asked) {
    attribute setting = asked->setting;
    setting.name = name_of(asked, "an attribute");
    switch (setting.kind) {
    case ATTRIBUTE_STRING:
        if (!setting.string)
            fail(asked->memory, FRIT_BAD_MODEL, "attribute \"%s\" is NULL", setting.name);
        setting.string = arena_string(asked->memory, setting.string);
        break;
    case ATTRIBUTE_INTS:
        check_list(asked, asked->integers);
        setting.tensor = weight_of(asked->memory, FRIT_I64, asked->count, asked->integers);
        break;
    case ATTRIBUTE_TENSOR: setting.tensor = weight_from(asked); break;
    case ATTRIBUTE_GRAPH:
        setting.subgraph = graph_new(asked->memory, asked->graph, setting.name);
        break;
    default: break;
    }
    node_set_attribute(asked->node, setting);
    return setting.subgraph;
}

static void *set(frit_node *node, const char *name, request asked) {
    asked.work = set_attribute;
    asked.node = node;
    asked.name = name;
    return attempt(asked);
}

void frit_node_set_int(frit_node *node, const char *name, int64_t value) {
    set(node, name, (request){.setting = {.kind = ATTRIBUTE_INT, .whole = value}});
}

void frit_node_set_float(frit_node *node, const char *name, double value) {
    set(node, name, (request){.setting = {.kind = ATTRIBUTE_FLOAT, .real = value}});
}

void frit_node_set_string(frit_node *node, const char *name, const char *value) {
    set(node, name, (request){.setting = {.kind = ATTRIBUTE_STRING, .string = value}});
}

void frit_node_set_ints(frit_node *node, const char *name, const int64_t *values, int count) {
    set(node, name, (request){.setting.kind = ATTRIBUTE_INTS, .integers = values, .count = count});
}

void frit_node_set_tensor(frit_node *node, const char *name, const frit_tensor *value) {
    set(node, name, (request){.setting.kind = ATTRIBUTE_TENSOR, .tensor = value});
}

frit_graph *frit_node_subgraph(frit_node *node, const char *name) {
    return set(node, name, (request){.setting.kind = ATTRIBUTE_GRAPH});
}
