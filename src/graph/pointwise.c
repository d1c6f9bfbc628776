/* The stage of an operator that is defined by one element of its result. */
#include "graph/broadcast.h"
#include "graph/operator.h"
#include "loop/control.h"

/* Floats take the operator's type where that is a float. */
expr attribute_operand(routine *r, const frit_attribute_def *def, frit_dtype dtype, scalar value) {
    if (def->kind != FRIT_ATTR_FLOAT) return size_of(r, value.i);
    frit_dtype type = dtype_is_float(dtype) ? dtype_computed(dtype) : FRIT_F64;
    return constant(r->pool, type, scalar_convert(value, FRIT_F64, type));
}

static expr attribute_constant(const op_call *call, const frit_attribute_def *def) {
    return attribute_operand(call->r, def, call->dtype,
                             def->kind == FRIT_ATTR_FLOAT
                                 ? (scalar){.f = attribute_float(call, def->name)}
                                 : (scalar){.i = attribute_int(call, def->name)});
}

/* A stage for each input, so that any number of them makes no deep expression. */
buffer *fold_inputs(const op_call *call, expr (*combine)(const expr in[]), frit_dtype dtype) {
    buffer *total = call->in[0];
    for (int i = 1; i < call->input_count; i++) {
        stage *s = stage_begin(call->r, broadcast_pair(total, call->in[i], 0));
        expr value = combine((expr[]){load_at(s, total), load_at(s, call->in[i])});
        total = with_shallow_sizes(
            stage_end(s, i == call->input_count - 1 ? dtype : value->type, value));
    }
    return total;
}

static expr apply_to_ports(const op_call *call, const stage *s) {
    const op_def *def = call->def;
    expr in[FRIT_MAX_PORTS + FRIT_MAX_ATTRIBUTES] = {0};
    for (int i = 0; i < call->input_count; i++)
        if (call->in[i]) in[i] = load_at(s, call->in[i]);
    for (int i = 0; i < FRIT_MAX_ATTRIBUTES && def->attributes[i].name; i++)
        in[call->input_count + i] = attribute_constant(call, &def->attributes[i]);
    return def->pointwise(in);
}

void lower_pointwise(op_call *call) {
    if (call->def->inputs[0].use == FRIT_VARIADIC) {
        give(call, fold_inputs(call, call->def->pointwise, call->dtype));
        return;
    }
    stage *s = stage_begin(call->r, broadcast_all(call->input_count, call->in));
    expr value = apply_to_ports(call, s);
    give(call, stage_end(s, value->type == FRIT_BOOL ? FRIT_BOOL : call->dtype, value));
}
