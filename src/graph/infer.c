/* Keeping what inference has found, and finding which nodes it has to visit again. */
#include "graph/inference.h"

#include "graph/order.h"
#include "graph/ports.h"
#include "loop/alternatives.h"

#include <string.h>

/* ---- Facts ---- */

buffer *described_stand_in(inference *self, const frit_port *described) {
    if (!described->dtype) return NULL;
    if (port_is_container(described)) {
        envelope items = declared_items(self->r, described);
        return envelope_carrier(self->r, &items);
    }
    if (described->rank < 0) return envelope_carrier(self->r, &(envelope){described->dtype, true});
    limit_named_sizes(self->r, (graph_port_list){&(graph_port){*described}, 1});
    return buffer_new(self->r, described->dtype, declared_shape(self->r, described));
}

buffer *stand_in_for(inference *self, frit_value value) {
    buffer **known = &self->values.at[value->id].stand_in;
    const weight *tensor = value->tensor;
    if (*known || !tensor || tensor->unsupported || value->kind == VALUE_INPUT) return *known;
    *known = weight_buffer(self->r, tensor);
    if (value->kind == VALUE_VARIABLE)
        *known = buffer_new(self->r, (*known)->dtype, (*known)->shape);
    return *known;
}

static bool same_items(const envelope *a, const envelope *b) {
    bool same = a->sequence == b->sequence && a->optional == b->optional &&
                a->any_rank == b->any_rank && a->shapes.count == b->shapes.count;
    for (int i = 0; same && i < a->shapes.count; i++)
        same = same_dims(&a->shapes.at[i], &b->shapes.at[i]);
    return same;
}

static bool same_facts(const buffer *a, const buffer *b) {
    if (!a || !b || a->dtype != b->dtype) return a == b;
    if (a->contents || b->contents)
        return a->contents && b->contents && same_items(&a->contents->items, &b->contents->items);
    if (a->ranks || b->ranks) return a->ranks && b->ranks;
    if (!same_dims(&a->shape, &b->shape) || a->data != b->data) return false;
    if (!a->elements || !b->elements) return a->elements == b->elements;
    return !memcmp((const void *)a->elements, (const void *)b->elements,
                   sizeof(expr) * element_count(a->owner, a->shape)->value.u);
}

void record_facts(inference *self, frit_value value, buffer *found) {
    value_state *state = &self->values.at[value->id];
    if (same_facts(state->stand_in, found)) return;
    *state = (value_state){found};
    value_touch(value);
    if (!found || found->role == BUFFER_CONSTANT) return;
    if (found->contents) {
        state->stand_in = envelope_carrier(self->r, &found->contents->items);
        return;
    }
    /* Without its writer, so that no reader's lowering depends on more than these facts. */
    state->stand_in = found->ranks ? envelope_carrier(self->r, &(envelope){found->dtype, true})
                                   : buffer_new(self->r, found->dtype, found->shape);
    state->stand_in->elements = found->elements;
}

/* ---- Which nodes, and in what order ---- */

static void reach(inference *self, node_list *reached, frit_node *node) {
    if (!node->reached) PUSH(self->memory, *reached, node);
    node->reached = true;
}

/* Counts each use of the node's outputs against its user, or with -1 stops doing so. */
static void count_uses(inference *self, const frit_node *node, int change) {
    const frit_graph *graph = node->owner;
    EACH (output, node->outputs)
        for (const connection *use = *output ? (*output)->uses : NULL; use; use = use->next) {
            frit_node *user = user_in(graph, use);
            if (!user) continue;
            user->unsettled += change;
            if (change > 0) reach(self, &self->reached[graph->depth], user);
            if (!user->unsettled) PUSH(self->memory, self->ready[graph->depth], user);
        }
}

void settle(inference *self, frit_graph *graph) {
    node_list *reached = &self->reached[graph->depth], *ready = &self->ready[graph->depth];
    reached->count = ready->count = 0;
    EACH (node, graph->marked)
        if ((*node)->marked && !(*node)->removed) reach(self, reached, *node);
    for (int i = 0; i < reached->count; i++) count_uses(self, reached->at[i], 1);
    EACH (node, *reached)
        if (!(*node)->unsettled) PUSH(self->memory, *ready, *node);
    for (int i = 0; i < ready->count; i++) {
        frit_node *node = ready->at[i];
        if (node->marked) {
            infer_node(self, node);
            self->nodes_inferred++;
        }
        node->marked = node->reached = false;
        count_uses(self, node, -1);
    }
    graph->marked.count = 0;
    if (ready->count < reached->count) graph_order(graph->memory, graph);
}

/* ---- The whole ---- */

static void free_inference(void *resource) {
    inference *self = resource;
    arena_free(self->memory);
    *self = (inference){0};
}

void inference_end(frit_graph *root) {
    if (root->inferred) free_inference(root->inferred);
}

bool inference_is_cautious(const frit_graph *root) {
    return root->inferred && root->inferred->cautious;
}

void inference_begin(frit_graph *root, const op_registry *operators, bool cautious) {
    if (!root->inferred) {
        inference *fresh = NEW(root->memory, inference);
        arena_defer(root->memory, free_inference, fresh);
        root->inferred = fresh;
    }
    inference_end(root);
    arena *memory = arena_new_within(root->memory);
    *root->inferred = (inference){{operators, enter_to_infer}, memory, NULL, true, cautious};
    graph_list family = graph_family(memory, root);
    EACH (graph, family) {
        (*graph)->marked.count = 0;
        EACH_NODE (node, *graph) {
            node->marked = node->reached = false;
            node->unsettled = 0;
            node_mark(node);
        }
    }
    root->has_new_control_edges = true;
    root->inferred->r = routine_new(memory);
}

static graph_port_list new_inputs(const inference *self, const frit_graph *root) {
    int count = root->inputs.count - self->inputs_seen;
    return (graph_port_list){count ? root->inputs.at + self->inputs_seen : NULL, count};
}

/* A narrower range changes what a name that is in use stands for. */
static bool has_new_range(const inference *self, const frit_graph *root) {
    graph_port_list inputs = new_inputs(self, root);
    EACH (input, inputs)
        for (int d = 0; d < input->declared.rank; d++) {
            const char *name = input->declared.symbols[d];
            expr known = name ? map_get_name(&self->r->named_symbols, name) : NULL;
            if (known && (input->declared.least[d] > known->low ||
                          port_most(&input->declared, d) < known->high))
                return true;
        }
    return false;
}

/* Each trial leaves a few kilobytes in the arena, which only a new start frees. */
static bool is_bloated(const inference *self, const frit_graph *root) {
    enum { TRIALS_A_NODE = 4, SPARE_TRIALS = 20000 };
    return !self->cautious &&
           self->trials > SPARE_TRIALS + (int64_t)TRIALS_A_NODE * root->node_count;
}

static void take_input(inference *self, const graph_port *input) {
    frit_port sure = port_without_repeats(self->memory, input, &self->names_seen);
    buffer *found = described_stand_in(self, self->cautious ? &sure : &input->declared);
    const weight *initial = input->link->value->tensor;
    if (initial && !self->cautious && !initial->unsupported)
        found = weight_buffer(self->r, initial);
    record_facts(self, input->link->value, found);
}

static void bring_up_to_date(void *context) {
    frit_graph *root = context;
    inference *self = root->inferred;
    if (!self || !self->r || has_new_range(self, root) || is_bloated(self, root) ||
        (!self->own_choice && self->scope.operators != current_operators(root->memory))) {
        inference before = self ? *self : (inference){0};
        inference_begin(
            root, before.own_choice ? before.scope.operators : current_operators(root->memory),
            before.cautious);
        self = root->inferred;
        self->own_choice = before.own_choice;
    }
    bool first_time = !self->values.count;
    while (self->values.count < root->value_count)
        PUSH(self->memory, self->values, (value_state){0});
    while (self->nodes.count < root->node_count) PUSH(self->memory, self->nodes, (node_state){0});
    limit_named_sizes(self->r, new_inputs(self, root));
    while (self->inputs_seen < root->inputs.count)
        take_input(self, &root->inputs.at[self->inputs_seen++]);
    if (first_time)
        EACH (input, root->initialized) take_input(self, input);
    self->nodes_inferred = 0;
    settle(self, root);
    self->trials += self->nodes_inferred;
}

int graph_infer(frit_graph *root) {
    frit_error *error = arena_try(root->memory, bring_up_to_date, root);
    if (error && root->inferred) root->inferred->r = NULL; /* so that the next starts again */
    fail_on(root->memory, error);
    return root->inferred->nodes_inferred;
}

const op_registry *inference_operators(const frit_graph *root) {
    return root->inferred->scope.operators;
}

/* What was made since the latest inference has no state yet. */
static value_state *state_of(frit_value value) {
    inference *self = value->owner->root->inferred;
    while (self->values.count <= value->id) PUSH(self->memory, self->values, (value_state){0});
    return &self->values.at[value->id];
}

static node_state node_state_of(const frit_node *node) {
    const inference *self = node->owner->root->inferred;
    return node->id < self->nodes.count ? self->nodes.at[node->id] : (node_state){0};
}

const buffer *value_facts(frit_value value) {
    state_of(value);
    return stand_in_for(value->owner->root->inferred, value);
}

void inference_assume(frit_value fresh, frit_value like) {
    const buffer *found = value_facts(like);
    value_state *state = state_of(fresh);
    if (fresh->producer && !state->stand_in && found && !found->ranks && !found->contents)
        state->stand_in = buffer_new(found->owner, found->dtype, found->shape);
}

frit_value value_copied_from(frit_value value) {
    return value->producer ? node_input(value->producer, state_of(value)->copied_input - 1) : NULL;
}

const frit_error *node_fault(const frit_node *node) { return node_state_of(node).fault; }
bool node_draws(const frit_node *node) { return node_state_of(node).draws; }
bool node_cannot_fail(const frit_node *node) { return node_state_of(node).cannot_fail; }

int node_given_count(const frit_node *node) { return node_state_of(node).given_count; }

static bool may_run(const frit_node *node) {
    for (const frit_graph *around = node->owner; around; around = around->outer)
        if (around->skipped) return false;
    return true;
}

void fail_on_faults(frit_graph *root) {
    inference *self = root->inferred;
    int kept = 0;
    EACH (node, self->faulty)
        if (!(*node)->removed && node_fault(*node)) self->faulty.at[kept++] = *node;
    self->faulty.count = kept;
    EACH (node, self->faulty)
        if (may_run(*node)) fail_on(root->memory, error_copy(node_fault(*node)));
    if (root->has_new_control_edges) {
        graph_list family = graph_family(self->memory, root);
        EACH (graph, family) graph_order(self->memory, *graph);
        root->has_new_control_edges = false;
    }
    buffer_list outputs = {0};
    EACH (output, root->outputs)
        PUSH(self->memory, outputs, stand_in_for(self, output->link->value));
    check_outputs(self->r, root, outputs);
}

const frit_port *value_type(frit_value value) {
    const buffer *found = value_facts(value);
    value_state *state = state_of(value);
    if (state->type) return state->type;
    arena *memory = value->owner->memory;
    frit_port *type = NEW(memory, frit_port);
    const envelope *items = found && found->contents ? &found->contents->items : NULL;
    const dims *shape = !found || found->ranks                         ? NULL
                        : !items                                       ? &found->shape
                        : items->shapes.count == 1 && !items->any_rank ? items->shapes.at
                                                                       : NULL;
    *type = (frit_port){value->name, found ? found->dtype : FRIT_NO_DTYPE,
                        .rank = shape ? shape->rank : -1, .sequence = items && items->sequence,
                        .optional = items && items->optional};
    for (int d = 0; shape && d < shape->rank; d++) {
        expr size = shape->at[d];
        type->shape[d] = size && is_constant(size) ? size->value.i : -1;
        if (!size || is_constant(size)) continue;
        type->symbols[d] = arena_string(memory, expr_text(size));
        type->least[d] = size->low > 0 ? size->low : 0;
        /* Past this, a bound only reflects the limit on all sizes. */
        type->most[d] = size->high <= INT32_MAX ? size->high : 0;
    }
    return state->type = type;
}
