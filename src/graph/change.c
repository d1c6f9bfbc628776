/* Changing a graph, with its lists of uses and its marks for inference kept true. */
#include "graph/graph.h"

#include <string.h>

void graph_check_scope(const frit_graph *graph, frit_value value) {
    if (value->producer && value->producer->removed)
        fail(graph->memory, FRIT_BAD_MODEL, "the value's node, \"%s\", has been removed",
             value->producer->name);
    const frit_graph *scope = graph;
    while (scope->depth > value->owner->depth) scope = scope->outer;
    if (scope == value->owner) return;
    fail(graph->memory, FRIT_BAD_MODEL,
         "the value belongs to another graph: a graph sees its own values and those of the graphs "
         "around it");
}

void graph_touch(frit_graph *graph) {
    graph->root->has_layouts = false;
    if (graph->holder) node_mark(graph->holder);
}

void node_mark(frit_node *node) {
    if (!node->marked) PUSH(node->owner->memory, node->owner->marked, node);
    node->marked = true;
    graph_touch(node->owner);
}

static void mark_user(const connection *use) {
    if (use->node)
        node_mark(use->node);
    else
        graph_touch(use->graph);
}

void value_touch(frit_value value) {
    for (const connection *use = value->uses; use; use = use->next) mark_user(use);
}

void connection_set(connection *link, frit_value value, bool alike) {
    if (value && value->unlisted) {
        PUSH(value->owner->memory, value->owner->constants, value);
        value->unlisted = false;
    }
    if (!alike) mark_user(link);
    link->graph->root->has_layouts = false;
    if (link->value) *(link->previous ? &link->previous->next : &link->value->uses) = link->next;
    if (link->next) link->next->previous = link->previous;
    *link = (connection){value, link->graph, link->node, .next = value ? value->uses : NULL};
    if (link->next) link->next->previous = link;
    if (value) value->uses = link;
}

void node_set_input(frit_node *node, int position, frit_value value) {
    arena *memory = node->owner->memory;
    if (value) graph_check_scope(node->owner, value);
    while (node->inputs.count <= position) {
        connection *open = NEW(memory, connection);
        *open = (connection){NULL, node->owner, node};
        PUSH(memory, node->inputs, open);
    }
    connection_set(node->inputs.at[position], value, false);
}

frit_value node_output(frit_node *node, int position) {
    while (node->outputs.count <= position) PUSH(node->owner->memory, node->outputs, NULL);
    if (node->outputs.at[position]) return node->outputs.at[position];
    frit_value value = value_new(node->owner, VALUE_RESULT, NULL);
    value->producer = node;
    value->position = position;
    node_mark(node);
    return node->outputs.at[position] = value;
}

static void disconnect(frit_node *node);

static void drop_subgraph(const attribute *holding) {
    if (!holding->subgraph) return;
    EACH_NODE (inner, holding->subgraph) disconnect(inner);
    EACH (output, holding->subgraph->outputs) connection_set(output->link, NULL, true);
    holding->subgraph->outputs.count = 0;
    holding->subgraph->first = holding->subgraph->last = NULL;
}

static void disconnect(frit_node *node) {
    node->removed = true;
    EACH (input, node->inputs) connection_set(*input, NULL, true);
    EACH (item, node->attributes) drop_subgraph(item);
}

void node_set_attribute(frit_node *node, attribute value) {
    node_mark(node);
    attribute *old = node_attribute(node, value.name);
    if (!old) {
        PUSH(node->owner->memory, node->attributes, value);
        return;
    }
    drop_subgraph(old);
    *old = value;
}

void node_set_ints(frit_node *node, const char *name, int count, const int64_t values[]) {
    const weight *list = weight_of(node->owner->memory, FRIT_I64, count, values);
    node_set_attribute(node, (attribute){name, FRIT_ATTR_INTS, .tensor = list});
}

void node_unset_attribute(frit_node *node, const char *name) {
    attribute *old = node_attribute(node, name);
    if (!old) return;
    node_mark(node);
    drop_subgraph(old);
    REMOVE(node->attributes, old);
}

/* From the end, since edges tend to go in the reverse order of their making. */
static frit_node **place_in(node_list nodes, const frit_node *node) {
    while (nodes.count--)
        if (nodes.at[nodes.count] == node) return &nodes.at[nodes.count];
    return NULL;
}

void node_wait_for(frit_node *node, frit_node *earlier) {
    arena *memory = node->owner->memory;
    if (earlier->owner != node->owner || earlier->removed)
        fail(memory, FRIT_BAD_MODEL, "it cannot wait for \"%s\", which is not in its graph",
             earlier->name);
    if (node->waits_for.count < earlier->holds_up.count ? place_in(node->waits_for, earlier)
                                                        : place_in(earlier->holds_up, node))
        return;
    PUSH(memory, node->waits_for, earlier);
    PUSH(memory, earlier->holds_up, node);
    node->owner->root->has_new_control_edges = true;
}

void node_stop_waiting(frit_node *node, frit_node *earlier) {
    frit_node **source = place_in(node->waits_for, earlier);
    if (!source) return;
    frit_node **target = place_in(earlier->holds_up, node);
    REMOVE(node->waits_for, source);
    REMOVE(earlier->holds_up, target);
}

static void unlist(const frit_node *node) {
    frit_graph *graph = node->owner;
    if (!node->previous && graph->first != node) return;
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
}

void node_move_before(frit_node *node, frit_node *later) {
    frit_graph *graph = node->owner;
    unlist(node);
    node->next = later;
    node->previous = later ? later->previous : graph->last;
    *(node->previous ? &node->previous->next : &graph->first) = node;
    *(later ? &later->previous : &graph->last) = node;
}

void node_remove(frit_node *node) {
    EACH (later, node->holds_up)
        EACH (earlier, node->waits_for)
            if (*later != node && *earlier != node) node_wait_for(*later, *earlier);
    while (node->waits_for.count) node_stop_waiting(node, LAST(node->waits_for));
    while (node->holds_up.count) node_stop_waiting(LAST(node->holds_up), node);
    unlist(node);
    disconnect(node);
}

static bool keeps_old_value(const connection *use, frit_value replacement) {
    frit_node *maker = replacement->producer;
    return maker && use->graph->depth >= maker->owner->depth && user_in(maker->owner, use) == maker;
}

void value_replace(frit_value value, frit_value replacement, bool alike) {
    if (value == replacement) return;
    for (const connection *use = value->uses; use; use = use->next)
        graph_check_scope(use->graph, replacement);
    for (connection *use = value->uses, *next; use; use = next) {
        next = use->next;
        if (!keeps_old_value(use, replacement)) connection_set(use, replacement, alike);
    }
}

void set_property(arena *memory, property_list *properties, const char *key, const char *value) {
    EACH (entry, *properties) {
        if (strcmp(entry->key, key) != 0) continue;
        entry->value = value;
        if (!value) REMOVE(*properties, entry);
        return;
    }
    if (value) PUSH(memory, *properties, (property){key, value});
}
