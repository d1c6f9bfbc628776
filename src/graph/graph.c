/* Making the parts of a graph, and simple questions about them. */
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

void graph_check_depth(const frit_graph *graph) {
    if (graph->depth > MAX_NESTING)
        fail(graph->memory, FRIT_UNSUPPORTED, "subgraphs are nested deeper than the limit of %d",
             MAX_NESTING);
}

frit_graph *graph_new(arena *memory, frit_node *holder, const char *name) {
    frit_graph *graph = NEW(memory, frit_graph);
    *graph = (frit_graph){.memory = memory, .root = graph, .holder = holder, .name = name};
    if (!holder) return graph;
    graph->outer = holder->owner;
    graph->root = graph->outer->root;
    graph->depth = graph->outer->depth + 1;
    graph_check_depth(graph);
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
    PUSH(owner->memory, owner->constants, value);
    return value;
}

frit_value variable_value_new(frit_graph *root, const char *name, const weight *initial) {
    if (map_get_name(&root->variables_by_name, name))
        fail(root->memory, FRIT_BAD_MODEL, "the graph has a variable of this name already");
    frit_value value = value_new(root, VALUE_VARIABLE, name);
    value->tensor = initial;
    PUSH(root->memory, root->variables, value);
    map_put_name(root->memory, &root->variables_by_name, name, value);
    return value;
}

frit_value graph_add_input(frit_graph *graph, graph_port input, const weight *initial) {
    frit_value value = value_new(graph, VALUE_INPUT, input.declared.name);
    value->tensor = initial;
    graph->root->declares_layouts |= input.declared.layout != FRIT_ND;
    input.link = NEW(graph->memory, connection);
    *input.link = (connection){value, graph};
    graph_port_list *list = initial ? &graph->initialized : &graph->inputs;
    PUSH(graph->memory, *list, input);
    graph_touch(graph);
    return value;
}

void graph_add_output(frit_graph *graph, graph_port output, frit_value value) {
    graph_check_scope(graph, value);
    graph->root->declares_layouts |= output.declared.layout != FRIT_ND;
    output.link = NEW(graph->memory, connection);
    output.link->graph = graph;
    PUSH(graph->memory, graph->outputs, output);
    connection_set(output.link, value, false);
}

void value_set_hint(frit_value value, const frit_port *described) {
    frit_port copy = port_copy(described, value->owner->memory);
    value->hint = arena_copy(value->owner->memory, &copy, 1, sizeof copy);
    value->owner->root->declares_layouts |= copy.layout != FRIT_ND;
}

frit_node *node_new(frit_graph *owner, const char *domain, const char *type, const char *name) {
    frit_graph *root = owner->root;
    if (root->node_count == MAX_NODES)
        fail(owner->memory, FRIT_UNSUPPORTED, "the graph has more nodes than the limit of %d",
             MAX_NODES);
    frit_node *node = NEW(owner->memory, frit_node);
    *node = (frit_node){owner, root->node_count++, type, domain, name};
    for (int number = node->id; !node->name || !*node->name; number++) {
        const char *made_up = arena_format(owner->memory, "%s_%d", type, number);
        if (!map_get_name(&root->nodes_by_name, made_up)) node->name = made_up;
    }
    node->namesake = map_get_name(&root->nodes_by_name, node->name);
    map_put_name(owner->memory, &root->nodes_by_name, node->name, node);
    node_move_before(node, NULL);
    node_mark(node);
    return node;
}

frit_node *node_helping(frit_node *served, const char *type, frit_value a, frit_value b) {
    frit_node *made = node_new(served->owner, "", type, served->name);
    made->added = true;
    made->opset = served->opset;
    node_move_before(made, served);
    node_set_input(made, 0, a);
    if (b) node_set_input(made, 1, b);
    return made;
}

frit_node *node_successor(const frit_node *node) {
    frit_node *next = node->next;
    while (next && next->removed) next = next->next;
    return next;
}

attribute *node_attribute(const frit_node *node, const char *name) {
    EACH (item, node->attributes)
        if (!strcmp(item->name, name)) return item;
    return NULL;
}

const weight *value_constant(frit_value value) {
    return value->kind == VALUE_CONSTANT && !value->tensor->unsupported ? value->tensor : NULL;
}

bool is_reserved_key(const char *key) {
    return !strncmp(key, RESERVED_PREFIX, strlen(RESERVED_PREFIX));
}

const char *find_property(property_list properties, const char *key) {
    EACH (entry, properties)
        if (!strcmp(entry->key, key)) return entry->value;
    return NULL;
}

bool node_is_used(const frit_node *node) {
    EACH (output, node->outputs)
        if (*output && (*output)->uses) return true;
    return false;
}

bool node_has_subgraphs(const frit_node *node) {
    EACH (item, node->attributes)
        if (item->subgraph) return true;
    return false;
}

frit_node *user_in(const frit_graph *graph, const connection *use) {
    frit_node *user = use->node;
    for (const frit_graph *inner = use->graph; inner != graph; inner = inner->outer)
        user = inner->holder;
    return user;
}

const char *node_label(arena *memory, const frit_node *node) {
    return arena_format(memory, "node \"%s\" (%s)", node->name, node->type);
}

graph_list graph_family(arena *memory, const frit_graph *graph) {
    graph_list family = {0};
    PUSH(memory, family, (frit_graph *)graph);
    for (int i = 0; i < family.count; i++)
        EACH_NODE (node, family.at[i])
            EACH (item, node->attributes)
                if (item->subgraph) PUSH(memory, family, item->subgraph);
    return family;
}

node_list graph_all_nodes(arena *memory, const frit_graph *graph) {
    node_list nodes = {0};
    graph_list family = graph_family(memory, graph);
    EACH (member, family)
        EACH_NODE (node, *member) PUSH(memory, nodes, node);
    return nodes;
}

void graph_check_built(arena *memory, const frit_graph *graph) {
    if (!graph) fail(memory, FRIT_NO_MEMORY, "the graph is NULL, as it is when memory was short");
    fail_on(memory, error_copy(graph->root->error));
    if (graph->outer) fail(memory, FRIT_BAD_MODEL, "a subgraph cannot be used without its root");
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
