/* Making the parts of a graph, and simple questions about them. */
#include "graph/graph.h"

#include "base/dtype.h"
#include "base/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

frit_graph *graph_new(arena *memory, frit_graph *outer, const char *name) {
    frit_graph *graph = NEW(memory, frit_graph);
    *graph = (frit_graph){.memory = memory, .root = graph, .outer = outer, .name = name};
    if (!outer) return graph;
    graph->root = outer->root;
    graph->depth = outer->depth + 1;
    if (graph->depth > MAX_NESTING)
        fail(memory, FRIT_UNSUPPORTED, "subgraphs are nested deeper than the limit of %d",
             MAX_NESTING);
    return graph;
}

frit_value value_new(frit_graph *owner, value_kind kind, const char *name) {
    frit_value value = NEW(owner->memory, struct frit_edge);
    *value = (struct frit_edge){owner, owner->root->value_count++, kind, name};
    return value;
}

frit_value constant_new(frit_graph *owner, const char *name, const weight *tensor) {
    frit_value value = value_new(owner, VALUE_CONSTANT, name);
    value->tensor = tensor;
    return value;
}

frit_node *node_new(frit_graph *owner, const char *domain, const char *type, const char *name) {
    if (owner->root->node_count == MAX_NODES)
        fail(owner->memory, FRIT_UNSUPPORTED, "the graph has more nodes than the limit of %d",
             MAX_NODES);
    frit_node *node = NEW(owner->memory, frit_node);
    *node = (frit_node){owner, owner->root->node_count++, type, domain, name};
    PUSH(owner->memory, owner->nodes, node);
    return node;
}

void graph_check_scope(const frit_graph *graph, frit_value value) {
    const frit_graph *scope = graph;
    while (scope->depth > value->owner->depth) scope = scope->outer;
    if (scope == value->owner) return;
    fail(graph->memory, FRIT_BAD_MODEL,
         "the value belongs to another graph: a graph sees its own values and those of the graphs "
         "around it");
}

void node_connect(frit_node *node, const char *port, frit_value value) {
    if (value) graph_check_scope(node->owner, value);
    PUSH(node->owner->memory, node->inputs, (connection){port, value});
}

frit_value node_add_output(frit_node *node, const char *port, int position) {
    frit_value value = value_new(node->owner, VALUE_RESULT, NULL);
    value->producer = node;
    value->port = port;
    value->position = position;
    if (position >= node->output_count) node->output_count = position + 1;
    PUSH(node->owner->memory, node->outputs, value);
    return value;
}

attribute *node_attribute(const frit_node *node, const char *name) {
    EACH (item, node->attributes)
        if (!strcmp(item->name, name)) return item;
    return NULL;
}

void node_set_attribute(frit_node *node, attribute value) {
    attribute *old = node_attribute(node, value.name);
    if (old)
        *old = value;
    else
        PUSH(node->owner->memory, node->attributes, value);
}

const char *node_name(arena *memory, const frit_node *node) {
    if (node->name && *node->name) return arena_string(memory, node->name);
    return arena_format(memory, "%s_%d", node->type, node->id);
}

const char *node_label(arena *memory, const frit_node *node) {
    return arena_format(memory, "node \"%s\" (%s)", node_name(memory, node), node->type);
}

void graph_all_nodes(arena *memory, const frit_graph *graph, node_list *out) {
    EACH (node, graph->nodes) {
        PUSH(memory, *out, *node);
        EACH (item, (*node)->attributes)
            if (item->subgraph) graph_all_nodes(memory, item->subgraph, out);
    }
}

void graph_check_built(arena *memory, const frit_graph *graph) {
    if (!graph) fail(memory, FRIT_NO_MEMORY, "the graph is NULL, as it is when memory was short");
    fail_on(memory, error_copy(graph->root->error));
    if (graph->outer) fail(memory, FRIT_BAD_MODEL, "a subgraph cannot be used without its root");
}

weight *weight_over(arena *memory, const frit_tensor *form, blob *data) {
    weight *tensor = NEW(memory, weight);
    tensor->form = (frit_tensor){.dtype = form->dtype, .rank = form->rank};
    memcpy(tensor->form.shape, form->shape, (size_t)form->rank * sizeof *form->shape);
    tensor->data = data;
    return tensor;
}

weight *weight_new(arena *memory, const frit_tensor *form) {
    return weight_over(memory, form, blob_new(memory, tensor_dense_bytes(form)));
}

weight *weight_of(arena *memory, frit_dtype dtype, int count, const void *values) {
    weight *tensor = weight_new(memory, &(frit_tensor){dtype, count >= 0, {count}});
    if (count) memcpy(tensor->data->data, values, tensor->data->bytes);
    return tensor;
}

frit_dtype dtype_from_code(int64_t code) {
    bool known = code > 0 && code < DTYPE_INDEX && frit_dtype_size((frit_dtype)code);
    return known ? (frit_dtype)code : FRIT_NO_DTYPE;
}

const char *foreign_dtype_name(arena *memory, int64_t code) {
    static const char *const names[] = {[8] = "string",
                                        [14] = "complex64",
                                        [15] = "complex128",
                                        [17] = "float8e4m3fn",
                                        [18] = "float8e4m3fnuz",
                                        [19] = "float8e5m2",
                                        [20] = "float8e5m2fnuz",
                                        [21] = "uint4",
                                        [22] = "int4",
                                        [23] = "float4e2m1",
                                        [24] = "float8e8m0",
                                        [25] = "uint2",
                                        [26] = "int2"};
    if (code >= 0 && code < COUNT_OF(names) && names[code]) return names[code];
    return arena_format(memory, "number %" PRId64, code);
}

static int by_type(const void *a, const void *b) {
    return strcmp((*(type_count *const *)a)->type, (*(type_count *const *)b)->type);
}

type_count_list count_types(arena *memory, node_list nodes) {
    type_count_list counts = {0};
    map seen = {0};
    EACH (node, nodes) {
        const char *type = (*node)->type, *domain = (*node)->domain;
        if (domain && *domain) type = arena_format(memory, "%s.%s", domain, type);
        type_count *entry = map_get_name(&seen, type);
        if (!entry) {
            entry = NEW(memory, type_count);
            entry->type = type;
            map_put_name(memory, &seen, type, entry);
            PUSH(memory, counts, entry);
        }
        entry->count++;
    }
    if (counts.at) qsort((void *)counts.at, (size_t)counts.count, sizeof *counts.at, by_type);
    return counts;
}
