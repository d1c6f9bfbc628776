/* The public calls that change what has been built. */
#include "graph/order.h"
#include "graph/request.h"

#include <string.h>

static graph_port *requested_output(const request *asked) {
    if (asked->index < 0 || asked->index >= asked->graph->outputs.count)
        fail(asked->memory, FRIT_BAD_MODEL, "the graph has no output %d", asked->index);
    return &asked->graph->outputs.at[asked->index];
}

static void *set_output(const request *asked) {
    connection_set(requested_output(asked)->link, requested_value(asked), false);
    return NULL;
}

void frit_graph_set_output(frit_graph *graph, int index, frit_value value) {
    attempt((request){set_output, graph, .index = index, .value = value});
}

static void *remove_output(const request *asked) {
    graph_port *output = requested_output(asked);
    connection_set(output->link, NULL, false);
    REMOVE(asked->graph->outputs, output);
    return NULL;
}

void frit_graph_remove_output(frit_graph *graph, int index) {
    attempt((request){remove_output, graph, .index = index});
}

static void *sort_nodes(const request *asked) {
    graph_sort(asked->graph);
    return NULL;
}

void frit_graph_sort(frit_graph *graph) { attempt((request){sort_nodes, graph}); }

static void *unset(const request *asked) {
    node_unset_attribute(asked->node, requested_name(asked, "an attribute"));
    return NULL;
}

void frit_node_unset(frit_node *node, const char *name) {
    attempt((request){unset, .node = node, .name = name});
}

static void *annotate(const request *asked) {
    const char *key = requested_name(asked, "an annotation");
    if (is_reserved_key(key))
        fail(asked->memory, FRIT_BAD_MODEL,
             "the annotation \"%s\" begins with \"" RESERVED_PREFIX "\", which is reserved", key);
    set_property(asked->memory, &asked->node->said.metadata, key,
                 arena_string(asked->memory, asked->text));
    return NULL;
}

void frit_node_annotate(frit_node *node, const char *key, const char *value) {
    attempt((request){annotate, .node = node, .name = key, .text = value});
}

void frit_node_stop_waiting(frit_node *node, frit_node *earlier) {
    if (node && earlier && node->owner->root->error != error_no_memory())
        node_stop_waiting(node, earlier);
}

static void *mark(const request *asked) {
    node_mark(asked->node);
    return NULL;
}

void frit_node_mark(frit_node *node) { attempt((request){mark, .node = node}); }

static void *remove_node(const request *asked) {
    EACH (output, asked->node->outputs)
        for (const connection *use = *output ? (*output)->uses : NULL; use; use = use->next)
            if (user_in(asked->graph, use) != asked->node)
                fail(asked->memory, FRIT_BAD_MODEL, "it cannot be removed: its output %d is %s%s",
                     (*output)->position, use->node ? "read by " : "an output of a graph",
                     use->node ? node_label(asked->memory, use->node) : "");
    node_remove(asked->node);
    return NULL;
}

void frit_node_remove(frit_node *node) { attempt((request){remove_node, .node = node}); }

static void *replace_node(const request *asked) {
    frit_node *old = asked->node, *fresh = asked->other;
    if (!fresh || fresh == old || fresh->owner != old->owner || fresh->removed)
        fail(asked->memory, FRIT_BAD_MODEL, "only another node of its graph can replace it");
    EACH (output, old->outputs)
        for (const connection *use = *output ? (*output)->uses : NULL; use; use = use->next)
            if (user_in(asked->graph, use) == fresh)
                fail(asked->memory, FRIT_BAD_MODEL, "\"%s\" reads it, and so cannot replace it",
                     fresh->name);
    for (int i = 0; i < old->outputs.count; i++)
        if (old->outputs.at[i]) value_replace(old->outputs.at[i], node_output(fresh, i), false);
    EACH (earlier, old->waits_for)
        if (*earlier != fresh) node_wait_for(fresh, *earlier);
    while (old->holds_up.count) {
        frit_node *later = LAST(old->holds_up);
        node_stop_waiting(later, old);
        if (later != fresh) node_wait_for(later, fresh);
    }
    node_move_before(fresh, old);
    node_remove(old);
    return NULL;
}

void frit_node_replace(frit_node *node, frit_node *replacement) {
    attempt((request){replace_node, .node = node, .other = replacement});
}

static void *replace_value(const request *asked) {
    if (!asked->value) fail(asked->memory, FRIT_BAD_MODEL, "the replacement is NULL");
    value_replace(asked->target, asked->value, false);
    return NULL;
}

void frit_value_replace(frit_value value, frit_value replacement) {
    attempt((request){replace_value, .target = value, .value = replacement});
}
