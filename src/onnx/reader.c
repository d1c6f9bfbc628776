/* Turning ONNX's messages into a graph. */
#include "onnx/reader.h"

#include "base/tensor.h"

#include <inttypes.h>
#include <string.h>

/* The names of one graph's values. */
typedef struct scope {
    const struct scope *outer;
    frit_graph *graph;
    map values;
} scope;

static frit_graph *read_graph(reader *self, span source, const scope *outer);

static void define(scope *names, const char *name, frit_value value) {
    arena *memory = names->graph->memory;
    if (!*name) fail(memory, FRIT_BAD_MODEL, "an input or initializer has no name");
    if (map_get_name(&names->values, name))
        fail(memory, FRIT_BAD_MODEL, "two values are named \"%s\"", name);
    value->name = name;
    map_put_name(memory, &names->values, name, value);
}

static frit_value look_up(const scope *names, const char *role, const char *name) {
    for (const scope *level = names; level; level = level->outer) {
        frit_value value = map_get_name(&level->values, name);
        if (value) return value;
    }
    fail(names->graph->memory, FRIT_BAD_MODEL,
         "%s \"%s\" is not a graph input, an initializer or the output of a node", role, name);
}

static const char *domain_string(arena *memory, span source) {
    const char *domain = span_string(memory, source);
    return strcmp(domain, "ai.onnx") ? domain : "";
}

/* ---- Inputs and outputs ---- */

static void read_sizes(arena *memory, span_list sizes, frit_port *port) {
    if (sizes.count > FRIT_MAX_RANK)
        fail(memory, FRIT_UNSUPPORTED, "\"%s\" has rank %d, above the limit of %d", port->name,
             sizes.count, FRIT_MAX_RANK);
    port->rank = sizes.count;
    for (int axis = 0; axis < sizes.count; axis++) {
        span name = {0};
        onnx_Size message = {.name = into_span(&name)};
        decode_message(memory, sizes.at[axis], onnx_Size_fields, &message);
        if (message.value > MAX_EXTENT)
            fail(memory, FRIT_BAD_MODEL, "\"%s\" has a size above 2^47", port->name);
        bool fixed = message.has_value && message.value >= 0;
        const char *symbol = span_string(memory, name);
        port->shape[axis] = fixed ? message.value : -1;
        if (!fixed && *symbol && strcmp(symbol, "?") != 0) port->symbols[axis] = symbol;
    }
}

static const char *unsupported_type(arena *memory, const onnx_Type *type) {
    if (type->has_sequence) return "sequence";
    if (type->has_map) return "map";
    if (type->has_sparse_tensor) return "sparse tensor";
    if (type->has_maybe) return "optional";
    int64_t code = type->tensor.dtype;
    return code && !dtype_from_code(code) ? foreign_dtype_name(memory, code) : NULL;
}

static graph_port read_port(arena *memory, span source) {
    span name = {0};
    span_list sizes = {memory};
    onnx_Port message = {.name = into_span(&name), .type.tensor.shape.sizes = into_spans(&sizes)};
    decode_message(memory, source, onnx_Port_fields, &message);
    graph_port port = {
        {span_string(memory, name), dtype_from_code(message.type.tensor.dtype), .rank = -1},
        .unsupported = unsupported_type(memory, &message.type)};
    if (message.type.tensor.has_shape) read_sizes(memory, sizes, &port.declared);
    return port;
}

static void read_input(scope *names, span source) {
    frit_graph *graph = names->graph;
    graph_port input = read_port(graph->memory, source);
    const char *name = input.declared.name;
    frit_value namesake = map_get_name(&names->values, name);
    if (namesake && namesake->kind == VALUE_CONSTANT) return;
    if (!input.declared.dtype && !input.unsupported && !graph->outer)
        fail(graph->memory, FRIT_BAD_MODEL, "input \"%s\" has no type", name);
    input.value = value_new(graph, VALUE_INPUT, name);
    input.index = graph->inputs.count;
    define(names, name, input.value);
    PUSH(graph->memory, graph->inputs, input);
}

/* ---- Nodes ---- */

static const weight *float_list(arena *memory, number_list reals) {
    weight *list = weight_new(memory, &(frit_tensor){FRIT_F32, 1, {reals.count}});
    for (int i = 0; i < reals.count; i++) ((uint32_t *)list->data->data)[i] = (uint32_t)reals.at[i];
    return list;
}

static attribute read_attribute(reader *self, span source, const scope *names) {
    enum { FLOAT = 1, INT, STRING, TENSOR, GRAPH, FLOAT_LIST, INT_LIST };
    arena *memory = self->memory;
    span name = {0}, string = {0}, tensor = {0}, graph = {0};
    number_list wholes = {memory}, reals = {memory, sizeof(float)};
    onnx_Attribute message = {.name = into_span(&name),
                              .string = into_span(&string),
                              .tensor = into_span(&tensor),
                              .graph = into_span(&graph),
                              .reals = into_numbers(&reals),
                              .wholes = into_numbers(&wholes)};
    decode_message(memory, source, onnx_Attribute_fields, &message);
    const char *key = span_string(memory, name), *unused;
    switch (message.kind) {
    case FLOAT: return (attribute){key, ATTRIBUTE_FLOAT, .real = message.real};
    case INT: return (attribute){key, ATTRIBUTE_INT, .whole = message.whole};
    case STRING: return (attribute){key, ATTRIBUTE_STRING, .string = span_string(memory, string)};
    case TENSOR:
        return (attribute){key, ATTRIBUTE_TENSOR, .tensor = read_tensor(self, tensor, &unused)};
    case GRAPH:
        return (attribute){key, ATTRIBUTE_GRAPH, .subgraph = read_graph(self, graph, names)};
    case FLOAT_LIST: return (attribute){key, ATTRIBUTE_FLOATS, .tensor = float_list(memory, reals)};
    case INT_LIST:
        return (attribute){key, ATTRIBUTE_INTS,
                           .tensor = weight_of(memory, FRIT_I64, wholes.count, wholes.at)};
    default: return (attribute){key, ATTRIBUTE_OTHER};
    }
}

/* Files need not be sorted, so all outputs are defined before any input is looked up. */
static void declare_node(scope *names, span source) {
    arena *memory = names->graph->memory;
    span name = {0}, type = {0}, domain = {0};
    span_list outputs = {memory};
    onnx_Node message = {.outputs = into_spans(&outputs),
                         .name = into_span(&name),
                         .type = into_span(&type),
                         .domain = into_span(&domain)};
    decode_message(memory, source, onnx_Node_fields, &message);
    frit_node *node = node_new(names->graph, domain_string(memory, domain),
                               span_string(memory, type), span_string(memory, name));
    if (!*node->type) fail(memory, FRIT_BAD_MODEL, "node %d has no operator type", node->id);
    for (int i = 0; i < outputs.count; i++)
        if (outputs.at[i].bytes)
            define(names, span_string(memory, outputs.at[i]), node_add_output(node, NULL, i));
    node->output_count = outputs.count;
}

static void check_opset(const reader *self) {
    if (!self->opset)
        fail(self->memory, FRIT_BAD_MODEL, "the model does not say which ONNX opset it uses");
    if (self->opset < OLDEST_OPSET || self->opset > NEWEST_OPSET)
        fail(self->memory, FRIT_UNSUPPORTED,
             "the model uses opset %" PRId64 ", and Frit reads %d to %d; convert it with "
             "onnx.version_converter",
             self->opset, OLDEST_OPSET, NEWEST_OPSET);
}

static void complete_node(reader *self, const scope *names, frit_node *node, span source) {
    arena *memory = self->memory;
    if (!*node->domain) check_opset(self);
    span_list inputs = {memory}, attributes = {memory};
    onnx_Node message = {.inputs = into_spans(&inputs), .attributes = into_spans(&attributes)};
    decode_message(memory, source, onnx_Node_fields, &message);
    const char *outer = arena_set_context(memory, node_label(memory, node));
    EACH (input, inputs) {
        const char *name = span_string(memory, *input);
        node_connect(node, NULL, *name ? look_up(names, "its input", name) : NULL);
    }
    map seen = {0};
    EACH (item, attributes) {
        attribute value = read_attribute(self, *item, names);
        if (map_get_name(&seen, value.name))
            fail(memory, FRIT_BAD_MODEL, "attribute \"%s\" is set twice", value.name);
        map_put_name(memory, &seen, value.name, node);
        PUSH(memory, node->attributes, value);
    }
    if (!*node->domain) upgrade_node(node, self->opset);
    arena_set_context(memory, outer);
}

/* ---- Graphs and the model ---- */

static frit_graph *read_graph(reader *self, span source, const scope *outer) {
    arena *memory = self->memory;
    span name = {0}, sparse = {0};
    span_list nodes = {memory}, initializers = {memory}, inputs = {memory}, outputs = {memory};
    onnx_Graph message = {.nodes = into_spans(&nodes),
                          .name = into_span(&name),
                          .initializers = into_spans(&initializers),
                          .inputs = into_spans(&inputs),
                          .outputs = into_spans(&outputs),
                          .sparse_initializers = into_span(&sparse)};
    decode_message(memory, source, onnx_Graph_fields, &message);
    if (sparse.start) fail(memory, FRIT_UNSUPPORTED, "sparse initializers are not supported");
    frit_graph *graph = graph_new(memory, outer ? outer->graph : NULL, span_string(memory, name));
    scope names = {outer, graph};

    EACH (item, initializers) {
        const char *key;
        const weight *tensor = read_tensor(self, *item, &key);
        define(&names, key, constant_new(graph, key, tensor));
    }
    EACH (item, inputs) read_input(&names, *item);
    EACH (item, nodes) declare_node(&names, *item);
    for (int i = 0; i < nodes.count; i++)
        complete_node(self, &names, graph->nodes.at[i], nodes.at[i]);
    EACH (item, outputs) {
        graph_port output = read_port(memory, *item);
        output.value = look_up(&names, "output", output.declared.name);
        PUSH(memory, graph->outputs, output);
    }
    return graph;
}

static void read_opset(reader *self, span source) {
    span name = {0};
    onnx_Opset message = {.domain = into_span(&name)};
    decode_message(self->memory, source, onnx_Opset_fields, &message);
    const char *domain = domain_string(self->memory, name);
    if (!*domain) self->opset = message.version;
    if (!strcmp(domain, "frit") && message.version != 1)
        fail(self->memory, FRIT_UNSUPPORTED,
             "the model uses version %" PRId64 " of the domain frit, which has only version 1",
             message.version);
}

frit_graph *read_model(reader *self) {
    arena *memory = self->memory;
    span producer = {0}, domain = {0}, description = {0}, body = {0};
    span_list opsets = {memory}, metadata = {memory};
    onnx_Model message = {.producer = into_span(&producer),
                          .domain = into_span(&domain),
                          .description = into_span(&description),
                          .graph = into_span(&body),
                          .opsets = into_spans(&opsets),
                          .metadata = into_spans(&metadata)};
    decode_message(memory, self->model, onnx_Model_fields, &message);
    if (!body.start)
        fail(memory, FRIT_BAD_MODEL, "the data has no graph: it is truncated or not an ONNX model");
    EACH (item, opsets) read_opset(self, *item);
    frit_graph *graph = read_graph(self, body, NULL);
    graph->facts = (model_facts){span_string(memory, producer), span_string(memory, domain),
                                 span_string(memory, description), message.version};
    EACH (item, metadata) PUSH(memory, graph->facts.metadata, decode_property(memory, *item));
    return graph;
}
