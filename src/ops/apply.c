/* Composing an operator of Frit's other operators. */
#include "ops/apply.h"

static const frit_node *node_with(const op_call *call, const attribute settings[]) {
    frit_node *node = NEW(call->r->memory, frit_node);
    *node = *call->node;
    node->attributes.at = NULL;
    node->attributes.count = node->attributes.capacity = 0;
    for (; settings->name; settings++) PUSH(call->r->memory, node->attributes, *settings);
    return node;
}

buffer_list apply_operator(const op_call *call, const char *type, buffer_list inputs,
                           const attribute settings[]) {
    const op_def *def = registry_builtin(call->scope->operators, type);
    op_call inner = {call->r,
                     settings ? node_with(call, settings) : call->node,
                     call->scope,
                     .def = def,
                     NEW_ARRAY(call->r->memory, buffer *, FRIT_MAX_PORTS + inputs.count),
                     inputs.count};
    for (int i = 0; i < inputs.count; i++) {
        inner.in[i] = inputs.at[i];
        if (!inner.dtype && inner.in[i] && !input_at(def, i)->types)
            inner.dtype = inner.in[i]->dtype;
    }
    while (input_at(def, inner.input_count) &&
           input_at(def, inner.input_count)->use < FRIT_VARIADIC)
        inner.input_count++;
    call_build(&inner);
    return inner.out;
}

void require_row_of(const buffer *row, const buffer *x) {
    if (row->shape.rank != 1 || !x->shape.rank)
        fail(x->owner->memory, FRIT_BAD_MODEL, "%s is not a vector for the last axis of %s",
             buffer_text(row), buffer_text(x));
    matching_size(x, x->shape.rank - 1, row, 0);
}

buffer *with_bias(const op_call *call, buffer *x, buffer *bias) {
    if (!bias) return x;
    require_row_of(bias, x);
    return APPLY(call, "Add", x,
                 reshaped(bias, dims_part(x->shape, x->shape.rank - 1, x->shape.rank)));
}
