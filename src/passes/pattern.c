/* Replacing what matches a graph of the user's with another. */
#include "graph/copy.h"
#include "graph/ports.h"
#include "passes/passes.h"

/* A value of the pattern and one of the graph that have to match, and then the rest. */
typedef struct goal {
    frit_value wanted, found;
    const struct goal *next;
} goal;

typedef struct matcher {
    const pass_context *context;
    const frit_pass *pass;
    port_pointers inputs;
    frit_node *last;
    frit_value *bound;   /* by id of the pattern's values */
    frit_value *matched; /* by index of the pattern's inputs */
} matcher;

static bool fits_description(const matcher *self, frit_value wanted, frit_value value) {
    const frit_port *described = NULL;
    EACH (input, self->inputs)
        if ((*input)->link->value == wanted) described = &(*input)->declared;
    if (!described || (!described->dtype && described->rank < 0)) return true;
    const buffer *found = value_facts(value);
    if (!found || (described->dtype && described->dtype != found->dtype)) return false;
    bool fits = described->rank < 0 || (!found->ranks && found->shape.rank == described->rank);
    for (int d = 0; fits && d < described->rank; d++) {
        expr size = found->shape.at[d];
        fits = described->shape[d] >= 0
                   ? is_number(size, (double)described->shape[d])
                   : size->low >= described->least[d] && size->high <= port_most(described, d);
        EACH (input, self->inputs) {
            frit_value other = self->bound[(*input)->link->value->id];
            for (int axis = 0; other && described->symbols[d] && axis < (*input)->declared.rank;
                 axis++)
                if (same_string((*input)->declared.symbols[axis], described->symbols[d]))
                    fits = fits && value_facts(other) && axis < value_facts(other)->shape.rank &&
                           value_facts(other)->shape.at[axis] == size;
        }
    }
    return fits;
}

/* A number that was given no dtype is spelled as a constant that is cast like another value. */
static const weight *plain_number(frit_value wanted) {
    const frit_node *cast = wanted->producer;
    frit_value source = cast && same_string(cast->type, "CastLike") ? node_input(cast, 0) : NULL;
    return source && value_constant(source) && !source->tensor->form.rank ? source->tensor : NULL;
}

/* It may be a constant, or anything that inference has found to be one. */
static bool is_constant_like(frit_value value, const weight *wanted, bool any_dtype) {
    const buffer *found = value_facts(value);
    if (!found || found->ranks || (!any_dtype && found->dtype != wanted->form.dtype) ||
        found->shape.rank != wanted->form.rank)
        return false;
    for (int d = 0; d < found->shape.rank; d++)
        if (!is_number(found->shape.at[d], (double)wanted->form.shape[d])) return false;
    if (!found->elements) return value_constant(value) && same_weight(value->tensor, wanted);
    for (int i = 0; i < frit_tensor_count(&wanted->form); i++) {
        scalar given = scalar_read(wanted->form.dtype, wanted->form.data, i);
        scalar own = scalar_convert(given, wanted->form.dtype, found->dtype);
        bool exact = dtype_is_float(found->dtype) ||
                     scalar_convert(own, found->dtype, wanted->form.dtype).u == given.u;
        if (!exact || found->elements[i] != constant(found->owner->pool, found->dtype, own))
            return false;
    }
    return true;
}

static bool same_operator(const matcher *self, const frit_node *wanted, const frit_node *found) {
    const op_registry *operators = self->context->operators;
    const op_def *def = node_def(found, operators);
    if (def ? def != node_def(wanted, operators) || !node_is_pure(found, operators)
            : !same_string(wanted->type, found->type) || node_has_control_edges(found) ||
                  (wanted->domain && !same_string(wanted->domain, found->domain)))
        return false;
    /* A variadic port's values may depend on how many there are, as those of Split do. */
    return same_settings(wanted, found, def) &&
           (!def || def->outputs[1] || wanted->outputs.count == found->outputs.count);
}

static bool solve(matcher *self, const goal *todo);

/* The inputs from `position` on, and then `rest`. With `swapped`, the first two change places. */
static bool solve_inputs(matcher *self, const frit_node *wanted, const frit_node *found,
                         int position, bool swapped, const goal *rest) {
    if (position >= wanted->inputs.count && position >= found->inputs.count)
        return solve(self, rest);
    goal next = {node_input(wanted, position), node_input(found, position ^ swapped), rest};
    return !next.wanted == !next.found &&
           solve_inputs(self, wanted, found, position + 1, swapped, next.wanted ? &next : rest);
}

static bool solve_node(matcher *self, const goal *todo) {
    const frit_node *wanted = todo->wanted->producer, *found = todo->found->producer;
    if (!found || todo->wanted->position != todo->found->position ||
        !same_operator(self, wanted, found))
        return false;
    EACH (sibling, wanted->outputs)
        if (*sibling && self->bound[(*sibling)->id] &&
            self->bound[(*sibling)->id]->producer != found)
            return false;
    const op_def *def = node_def(found, self->context->operators);
    return solve_inputs(self, wanted, found, 0, false, todo->next) ||
           (def && def->commutes && found->inputs.count == 2 &&
            solve_inputs(self, wanted, found, 0, true, todo->next));
}

static bool is_accepted(matcher *self) {
    for (int i = 0; i < self->inputs.count; i++)
        self->matched[i] = self->bound[self->inputs.at[i]->link->value->id];
    for (int i = 0; i < self->inputs.count; i++)
        if (!self->matched[i]) return false;
    return !self->pass->accepts ||
           self->pass->accepts(self->matched, self->last, self->pass->context);
}

/* It recurses along the pattern, which is small, and never further along the graph. */
static bool solve(matcher *self, const goal *todo) {
    if (!todo) return is_accepted(self);
    frit_value wanted = todo->wanted, *bound = &self->bound[wanted->id];
    if (*bound) return *bound == todo->found && solve(self, todo->next);
    const weight *number = plain_number(wanted);
    if (number || wanted->tensor)
        return is_constant_like(todo->found, number ? number : wanted->tensor, number) &&
               solve(self, todo->next);
    *bound = todo->found;
    bool solved = wanted->producer
                      ? solve_node(self, todo)
                      : fits_description(self, wanted, todo->found) && solve(self, todo->next);
    *bound = NULL;
    return solved;
}

static void check_pass(arena *memory, const frit_pass *pass) {
    enum { MOST_NODES = 1000 };
    const frit_graph *pattern = pass->pattern, *replacement = pass->replacement;
    graph_check_built(memory, pattern);
    graph_check_built(memory, replacement);
    if (pattern->outputs.count != 1 || replacement->outputs.count != 1 ||
        pattern->inputs.count != replacement->inputs.count)
        fail(memory, FRIT_BAD_INPUT,
             "its pattern and its replacement need one output each, and as many inputs as each "
             "other");
    if (!pattern->outputs.at[0].link->value->producer ||
        pattern->node_count + pattern->value_count > MOST_NODES)
        fail(memory, FRIT_BAD_INPUT,
             "its pattern must end in a node, and have at most %d nodes and values", MOST_NODES);
    if (pattern->variables.count || replacement->variables.count || pattern->initialized.count ||
        replacement->initialized.count)
        fail(memory, FRIT_BAD_INPUT,
             "its pattern and its replacement cannot have variables or initialised inputs");
    EACH (input, pattern->inputs)
        if (!input->link->value->uses)
            fail(memory, FRIT_BAD_INPUT, "its pattern does not use input \"%s\"",
                 input->declared.name);
}

static void remove_if_unused(const matcher *self, frit_node *last) {
    node_list pending = {0};
    PUSH(self->context->scratch, pending, last);
    while (pending.count) {
        frit_node *node = pending.at[--pending.count];
        if (!node || node->removed || node_is_used(node)) continue;
        EACH (input, node->inputs) {
            bool matched = !(*input)->value;
            for (int i = 0; i < self->inputs.count; i++)
                matched |= self->matched[i] == (*input)->value;
            if (!matched) PUSH(self->context->scratch, pending, (*input)->value->producer);
        }
        node_remove(node);
    }
}

void replace_pattern(const pass_context *context, const frit_pass *pass) {
    arena *memory = context->scratch;
    check_pass(memory, pass);
    matcher self = {context,
                    pass,
                    all_inputs(memory, pass->pattern),
                    NULL,
                    NEW_ARRAY(memory, frit_value, pass->pattern->value_count),
                    NEW_ARRAY(memory, frit_value, pass->pattern->inputs.count)};
    port_pointers new_inputs = all_inputs(memory, pass->replacement);
    frit_value wanted = pass->pattern->outputs.at[0].link->value;
    node_list nodes = graph_all_nodes(memory, context->root);
    EACH (node, nodes) {
        frit_value old = node_output_if_any(*node, wanted->position);
        self.last = *node;
        if ((*node)->removed || !old || !old->uses || !solve(&self, &(goal){wanted, old})) continue;
        copier how = {context->root->memory, blob_keep, true};
        for (int i = 0; i < new_inputs.count; i++)
            map_put(how.memory, &how.twins, new_inputs.at[i]->link->value,
                    plain_value(self.matched[i], *node));
        frit_value made = graph_splice(pass->replacement, &how, *node).at[0];
        /* So that later matches know the type of the new value, without going through all that
         * follows. */
        inference_assume(made, old);
        replace_result(old, made, false);
        remove_if_unused(&self, *node);
    }
}
