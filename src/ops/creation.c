/* Tensors that are made from attributes and sizes. */
#include "ops/common.h"

#include <string.h>

static buffer *scalar_of(routine *r, frit_dtype dtype, expr value) {
    return buffer_of(r, dtype, (dims){0}, &value);
}

static void lower_constant(op_call *call) {
    routine *r = call->r;
    if (call->node->attributes.count != 1) REJECT(call, "it needs exactly one value attribute");
    const attribute *given = call->node->attributes.at;
    if (given->tensor) {
        give(call, weight_buffer(r, given->tensor));
    } else if (!strcmp(given->name, "value_int")) {
        give(call,
             scalar_of(r, FRIT_I64, constant(r->pool, FRIT_I64, (scalar){.i = given->whole})));
    } else {
        scalar value = {.f = attribute_float(call, "value_float")};
        give(call, scalar_of(r, FRIT_F32, constant(r->pool, FRIT_F64, value)));
    }
}

static void lower_constant_of_shape(op_call *call) {
    routine *r = call->r;
    dims shape = shape_input(call, 0);
    const attribute *given = node_attribute(call->node, "value");
    buffer *fill = given ? as_scalar(weight_buffer(r, given->tensor), "attribute \"value\"")
                         : scalar_of(r, FRIT_F32, size_of(r, 0));
    give(call, filled(r, fill->dtype, shape, load_scalar(fill)));
}

static int clamped_axis(int64_t axis, int rank) {
    if (axis < 0) axis += rank;
    return (int)(axis < 0 ? 0 : axis < rank ? axis : rank);
}

static void lower_shape(op_call *call) {
    dims shape = call->in[0]->shape;
    int start = clamped_axis(attribute_int(call, "start"), shape.rank);
    int end = clamped_axis(attribute_int(call, "end"), shape.rank);
    dims length = {1, {size_of(call->r, end > start ? end - start : 0)}};
    give(call, buffer_of(call->r, FRIT_I64, length, shape.at + start));
}

static void lower_size(op_call *call) {
    give(call, scalar_of(call->r, FRIT_I64, element_count(call->r, call->in[0]->shape)));
}

/* ---- Range ---- */

static const char zero_step[] = "input \"delta\" is zero";

static buffer *integer_range(const op_call *call) {
    routine *r = call->r;
    expr start = scalar_size(scalar_input(call, 0)), limit = scalar_size(scalar_input(call, 1));
    expr step = scalar_size(scalar_input(call, 2));
    require(r, invert(is_zero(step)), zero_step, (details){0});
    expr distance = choose(is_negative(step), sub(start, limit), sub(limit, start));
    expr stride = at_least_one(maximum(step, negate(step)));
    stage *s = stage_begin(r, (dims){1, {ceil_div(maximum(distance, size_of(r, 0)), stride)}});
    return stage_end(s, call->dtype, cast(add(start, mul(s->index.at[0], step)), call->dtype));
}

static buffer *float_range(const op_call *call) {
    routine *r = call->r;
    expr start = load_scalar(scalar_input(call, 0)), limit = load_scalar(scalar_input(call, 1));
    expr step = load_scalar(scalar_input(call, 2));
    stage *s = stage_begin(r, (dims){0});
    expr stride = checked(invert(is_zero(step)), cast(step, FRIT_F64), zero_step, (details){0});
    expr steps = round_up(divide(sub(cast(limit, FRIT_F64), cast(start, FRIT_F64)), stride));
    expr count = scalar_size(stage_end(s, FRIT_I64, cast(steps, FRIT_I64)));
    s = stage_begin(r, (dims){1, {maximum(count, size_of(r, 0))}});
    return stage_end(s, call->dtype, add(start, mul(cast(s->index.at[0], step->type), step)));
}

static void lower_range(op_call *call) {
    give(call, dtype_is_float(call->dtype) ? float_range(call) : integer_range(call));
}

const op_def creation_ops[] = {
    {"Constant", .outputs = {"output"},
     .attributes = {{"value", FRIT_ATTR_TENSOR},
                    {"value_int"},
                    {"value_ints", FRIT_ATTR_INTS},
                    {"value_float", FRIT_ATTR_FLOAT},
                    {"value_floats", FRIT_ATTR_FLOATS}},
     .lower = lower_constant},
    {"ConstantOfShape", INPUT_TO_OUTPUT, .types = I64_ONLY,
     .attributes = {{"value", FRIT_ATTR_TENSOR}}, .lower = lower_constant_of_shape},
    {"Shape", .inputs = {{"data"}}, .outputs = {"shape"}, .types = ALL_DTYPES,
     .attributes = {{"start"}, {"end", FRIT_ATTR_INT, FRIT_MAX_RANK}}, .lower = lower_shape},
    {"Size", .inputs = {{"data"}}, .outputs = {"size"}, .types = ALL_DTYPES, .lower = lower_size},
    {"Range", .inputs = {{"start"}, {"limit"}, {"delta"}}, .outputs = {"output"},
     .types = FLOATS | INDICES | DTYPE_BIT(FRIT_I16),
     .attributes = {{"stash_type", FRIT_ATTR_INT, FRIT_F32}}, .lower = lower_range},
    {0},
};
