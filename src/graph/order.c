/* Topological order, by a depth-first search with its own stack. */
#include "graph/order.h"

enum { MAX_NAMED_IN_CYCLE = 8 };

typedef struct visit {
    frit_node *node;
    node_list sources;
    int next_source;
    bool finished, needed;
} visit;

typedef LIST(visit *) visit_list;

static void add_source(arena *memory, visit *user, frit_value value) {
    if (value && value->producer && value->owner == user->node->owner)
        PUSH(memory, user->sources, value->producer);
}

/* `reader` is the visited node itself, or a node in one of its subgraphs. */
static void add_sources(arena *memory, visit *user, const frit_node *reader) {
    EACH (input, reader->inputs) add_source(memory, user, (*input)->value);
    EACH (item, reader->attributes) {
        if (!item->subgraph) continue;
        EACH_NODE (inner, item->subgraph) add_sources(memory, user, inner);
        EACH (output, item->subgraph->outputs) add_source(memory, user, output->link->value);
    }
}

static visit *visit_new(arena *memory, map *visits, frit_node *node) {
    visit *fresh = NEW(memory, visit);
    fresh->node = node;
    EACH (earlier, node->waits_for) PUSH(memory, fresh->sources, *earlier);
    add_sources(memory, fresh, node);
    map_put(memory, visits, node, fresh);
    return fresh;
}

/* Each node on the stack reads from the one above it, and the top reads from `first`. */
static _Noreturn void fail_cycle(arena *memory, visit_list stack, const visit *first) {
    text names = {memory};
    int length = 1;
    for (int i = stack.count - 1; stack.at[i] != first; i--)
        if (length++ < MAX_NAMED_IN_CYCLE) text_add(&names, "\"%s\" -> ", stack.at[i]->node->name);
    if (length > MAX_NAMED_IN_CYCLE) text_add(&names, "%d more -> ", length - MAX_NAMED_IN_CYCLE);
    const char *start = first->node->name;
    fail(memory, FRIT_BAD_MODEL, "the graph has a cycle: \"%s\" -> %s\"%s\"", start,
         text_chars(&names), start);
}

static visit_list sort(arena *memory, const frit_graph *graph, map *visits) {
    visit_list sorted = {0}, stack = {0};
    EACH_NODE (node, graph) {
        if (!map_get(visits, node)) PUSH(memory, stack, visit_new(memory, visits, node));
        while (stack.count) {
            visit *top = LAST(stack);
            if (top->next_source == top->sources.count) {
                top->finished = true;
                PUSH(memory, sorted, top);
                stack.count--;
                continue;
            }
            frit_node *source = top->sources.at[top->next_source++];
            const visit *known = map_get(visits, source);
            if (!known)
                PUSH(memory, stack, visit_new(memory, visits, source));
            else if (!known->finished)
                fail_cycle(memory, stack, known);
        }
    }
    return sorted;
}

/* Nodes of other graphs, and the NULL that makes an input, have no visit. */
static void need(const map *visits, const frit_node *node) {
    visit *known = node ? map_get(visits, node) : NULL;
    if (known) known->needed = true;
}

node_list graph_order(arena *memory, const frit_graph *graph) {
    visit_list sorted = sort(memory, graph, &(map){0});
    node_list order = {0};
    EACH (item, sorted) PUSH(memory, order, (*item)->node);
    return order;
}

void graph_sort(frit_graph *graph) {
    arena *memory = graph->memory;
    graph_list family = graph_family(memory, graph);
    node_list *orders = NEW_ARRAY(memory, node_list, family.count);
    for (int i = 0; i < family.count; i++) orders[i] = graph_order(memory, family.at[i]);
    for (int i = 0; i < family.count; i++)
        EACH (node, orders[i]) node_move_before(*node, NULL);
}

node_list graph_needed_order(arena *memory, const frit_graph *graph, const op_registry *operators) {
    map visits = {0};
    visit_list sorted = sort(memory, graph, &visits);
    EACH (output, graph->outputs) need(&visits, output->link->value->producer);
    for (int i = sorted.count - 1; i >= 0; i--) {
        sorted.at[i]->needed |= node_has_effects(sorted.at[i]->node, operators);
        if (!sorted.at[i]->needed) continue;
        EACH (source, sorted.at[i]->sources) need(&visits, *source);
    }
    node_list order = {0};
    EACH (item, sorted)
        if ((*item)->needed) PUSH(memory, order, (*item)->node);
    return order;
}
