/* Values whose axes mean the same form a set, and whatever fixes the layout of one fixes it for
 * all. */
#include "graph/layouts.h"

#include "graph/infer.h"
#include "graph/ports.h"

#include <string.h>

typedef struct member {
    struct member *parent; /* NULL for the one that speaks for the set */
    frit_value value;
    frit_layout layout;
    const char *reason; /* who says so */
} member;

typedef struct spreader {
    frit_graph *root;
    arena *memory;
    member *members; /* by value id */
} spreader;

static member *set_of(const spreader *self, frit_value value) {
    member *at = &self->members[value->id];
    at->value = value;
    for (; at->parent; at = at->parent)
        if (at->parent->parent) at->parent = at->parent->parent;
    return at;
}

static int rank_of(frit_value value) {
    const buffer *found = value_facts(value);
    return found && !found->ranks ? found->shape.rank : -1;
}

/* A single element has the same place in any layout, so it may serve several. */
static bool is_single(frit_value value) {
    const buffer *found = value_facts(value);
    return found && is_number(element_count(found->owner, found->shape), 1);
}

static void join_sets(const spreader *self, frit_value a, frit_value b) {
    if (!a || !b || rank_of(a) != rank_of(b) || rank_of(a) < 0 || is_single(a) || is_single(b))
        return;
    member *first = set_of(self, a), *second = set_of(self, b);
    if (first != second) second->parent = first;
}

/* Input i of a body is the node's input i. `hidden` of its outputs are not the node's, and its
 * inputs from `first_carried` to `end_carried` come back as the node's first outputs. */
static void join_subgraph(const spreader *self, const frit_node *node, const frit_graph *body,
                          int hidden, int first_carried, int end_carried) {
    for (int i = hidden; i < body->outputs.count; i++)
        join_sets(self, body->outputs.at[i].link->value, node_output_if_any(node, i - hidden));
    EACH (input, body->inputs) {
        int back = input->index - first_carried + hidden;
        join_sets(self, input->link->value, node_input(node, input->index));
        if (input->index >= first_carried && input->index < end_carried &&
            back < body->outputs.count)
            join_sets(self, input->link->value, body->outputs.at[back].link->value);
    }
}

static void join_node(const spreader *self, const frit_node *node, const op_def *def) {
    axes_rule rule = def->pointwise ? AXES_OF_ALL : def->axes;
    const attribute *scanned = node_attribute(node, "num_scan_inputs");
    EACH (item, node->attributes)
        if (item->subgraph && rule)
            join_subgraph(self, node, item->subgraph, rule == AXES_OF_LOOP,
                          rule == AXES_OF_LOOP ? 2 : 0,
                          node->inputs.count - (scanned ? (int)scanned->whole : 0));
    int joined = rule == AXES_OF_ALL ? node->inputs.count
                                     : rule == AXES_OF_FIRST || rule == AXES_CHANNELS_FIRST;
    for (int i = 0; i < joined; i++)
        EACH (output, node->outputs) join_sets(self, node_input(node, i), *output);
}

static void fix(const spreader *self, frit_value value, frit_layout layout, const char *reason) {
    member *set = set_of(self, value);
    if (!layout || set->layout == layout) return;
    if (set->layout)
        fail(self->memory, FRIT_BAD_MODEL,
             "layouts conflict: %s is %s, but %s is %s and has the same axes; put a Transpose "
             "between them",
             set->reason, frit_layout_name(set->layout), reason, frit_layout_name(layout));
    set->layout = layout;
    set->reason = reason;
}

static void fix_ports(const spreader *self, graph_port_list ports, const char *kind) {
    EACH (end, ports)
        fix(self, end->link->value, end->declared.layout,
            end->declared.layout ? arena_format(self->memory, "%s \"%s\"", kind, end->declared.name)
                                 : NULL);
}

static void fix_node(const spreader *self, const frit_node *node, const op_def *def) {
    EACH (output, node->outputs)
        if (*output && (*output)->hint && (*output)->hint->layout)
            fix(self, *output, (*output)->hint->layout,
                arena_format(self->memory, "an output of %s", node_label(self->memory, node)));
    if (!def || def->axes != AXES_CHANNELS_FIRST) return;
    frit_value ends[] = {node_input(node, 0), node_output_if_any(node, 0)};
    for (int i = 0; i < COUNT_OF(ends); i++) {
        int rank = ends[i] ? rank_of(ends[i]) : -1;
        if (rank == 4 || rank == 5)
            fix(self, ends[i], rank == 4 ? FRIT_NCHW : FRIT_NCDHW,
                arena_format(self->memory, "the %s of %s", i ? "output" : "input",
                             node_label(self->memory, node)));
    }
}

static void spread(void *context) {
    spreader *self = context;
    const op_registry *operators = inference_operators(self->root);
    self->members = NEW_ARRAY(self->memory, member, self->root->value_count);
    graph_list family = graph_family(self->memory, self->root);
    node_list nodes = graph_all_nodes(self->memory, self->root);
    EACH (node, nodes)
        if (node_def(*node, operators)) join_node(self, *node, node_def(*node, operators));
    EACH (graph, family) {
        fix_ports(self, (*graph)->inputs, "input");
        fix_ports(self, (*graph)->outputs, "output");
    }
    EACH (node, nodes) fix_node(self, *node, node_def(*node, operators));
    EACH (node, nodes)
        EACH (output, (*node)->outputs)
            if (*output) set_of(self, *output);
    EACH (graph, family)
        EACH (value, (*graph)->constants) set_of(self, *value);
    EACH (value, self->root->variables) set_of(self, *value);
    for (member *at = self->members; at < self->members + self->root->value_count; at++)
        if (at->value) at->value->layout = set_of(self, at->value)->layout;
}

void graph_find_layouts(frit_graph *root) {
    graph_infer(root);
    if (root->has_layouts) return;
    spreader self = {root, arena_new()};
    frit_error *error = arena_try(self.memory, spread, &self);
    arena_free(self.memory);
    fail_on(root->memory, error);
    root->has_layouts = true;
}

/* ---- Ports in another layout ---- */

/* A node, so far without its input, that turns one layout into the other. It changes the port. */
static frit_node *transposition(frit_graph *root, frit_port *declared, frit_layout from,
                                frit_layout to, bool is_input) {
    const char *before = frit_layout_name(from), *after = frit_layout_name(to);
    int rank = (int)strlen(before);
    int64_t order[FRIT_MAX_RANK];
    frit_port old = *declared;
    for (int d = 0; d < rank; d++) {
        order[d] = strchr(before, after[d]) - before;
        int64_t source = is_input ? d : order[d], target = is_input ? order[d] : d;
        if (old.rank != rank) continue;
        declared->shape[target] = old.shape[source];
        declared->symbols[target] = old.symbols[source];
        declared->least[target] = old.least[source];
        declared->most[target] = old.most[source];
    }
    frit_node *node = node_new(root, "", "Transpose",
                               arena_format(root->memory, "%s to %s", declared->name, after));
    node_set_ints(node, "perm", rank, order);
    return node;
}

static bool set_port_layout(frit_graph *root, graph_port *end, frit_port_layout wanted,
                            bool is_input) {
    if (!same_string(end->declared.name, wanted.port)) return false;
    frit_layout own = end->declared.layout;
    const char *name = frit_layout_name(wanted.layout);
    if (!own)
        fail(root->memory, FRIT_BAD_INPUT, "layouts: nothing in the graph gives \"%s\" a layout",
             wanted.port);
    if (!name || strlen(name) != strlen(frit_layout_name(own)))
        fail(root->memory, FRIT_BAD_INPUT, "layouts: \"%s\" is %s, which cannot become %s",
             wanted.port, frit_layout_name(own), name ? name : "what is no layout");
    if (own == wanted.layout) return true;
    frit_value value = end->link->value;
    frit_node *node = transposition(root, &end->declared, is_input ? wanted.layout : own,
                                    is_input ? own : wanted.layout, is_input);
    end->declared.layout = wanted.layout;
    node_set_input(node, 0, value);
    if (is_input)
        value_replace(value, node_output(node, 0), false);
    else
        connection_set(end->link, node_output(node, 0), false);
    return true;
}

void graph_set_port_layouts(frit_graph *root, const frit_port_layout wanted[], int count) {
    graph_find_layouts(root);
    EACH (input, root->inputs) input->declared.layout = input->link->value->layout;
    EACH (output, root->outputs) output->declared.layout = output->link->value->layout;
    for (int i = 0; i < count; i++) {
        bool found = false;
        EACH (input, root->inputs) found |= set_port_layout(root, input, wanted[i], true);
        EACH (output, root->outputs) found |= set_port_layout(root, output, wanted[i], false);
        if (!found)
            fail(root->memory, FRIT_BAD_INPUT, "layouts: the model has no input or output \"%s\"",
                 wanted[i].port ? wanted[i].port : "");
    }
}
