/* Softmax and the norms. Each step is a stage, in the dtype's computed type. */
#include "ops/reduction.h"

static buffer *end_step(stage *s, expr value) { return stage_end(s, value->type, value); }

/* ---- Softmax ---- */

static void lower_softmax(op_call *call) {
    buffer *x = call->in[0];
    axis_set axes = 1u << axis_attribute(call);
    buffer *largest = folded(x, axes, OP_MAX);
    stage *s = stage_begin(call->r, x->shape);
    buffer *exponentials = end_step(s, exponential(sub(load_at(s, x), load_at(s, largest))));
    buffer *total = folded(exponentials, axes, OP_ADD);
    s = stage_begin(call->r, x->shape);
    give(call, stage_end(s, call->dtype, divide(load_at(s, exponentials), load_at(s, total))));
}

/* The largest terms, each 1, are counted apart: in one sum they would round the small ones away,
 * and those are all that the result for the largest element is made of. */
static void lower_log_softmax(op_call *call) {
    buffer *x = call->in[0];
    axis_set axes = 1u << axis_attribute(call);
    buffer *largest = folded(x, axes, OP_MAX);
    reduction over = reduction_begin(call->r, x->shape, axes);
    expr shifted = sub(load(x, over.index), load_at(over.s, largest));
    expr ties = stage_sum(over.s, cast(is_zero(shifted), shifted->type));
    expr rest =
        stage_sum(over.s, choose(is_zero(shifted), zero_like(shifted), exponential(shifted)));
    buffer *log_total = end_step(over.s, log_one_plus(add(plus(ties, -1), rest)));
    stage *s = stage_begin(call->r, x->shape);
    expr value = sub(sub(load_at(s, x), load_at(s, largest)), load_at(s, log_total));
    give(call, stage_end(s, call->dtype, value));
}

static void lower_hardmax(op_call *call) {
    int axis = axis_attribute(call);
    buffer *position = extreme_position(call->in[0], axis, LARGEST, false);
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr is_largest = equal(load_at(s, position), cast(s->index.at[axis], FRIT_I64));
    give(call, stage_end(s, call->dtype, cast(is_largest, dtype_computed(call->dtype))));
}

/* ---- Norms ---- */

static axis_set trailing_axes(const op_call *call) {
    return axis_range(axis_attribute(call), call->in[0]->shape.rank);
}

static expr inverse_deviation(const op_call *call, expr variance) {
    expr epsilon = number(variance, attribute_float(call, "epsilon"));
    return reciprocal(square_root(add(variance, epsilon)));
}

static buffer *inverse_root_mean_square(const op_call *call, const buffer *x) {
    reduction over = reduction_begin(call->r, x->shape, trailing_axes(call));
    expr mean_square = reduction_mean(&over, square(load(x, over.index)));
    return end_step(over.s, inverse_deviation(call, mean_square));
}

/* x * factor * scale + bias, where `bias` may be NULL. */
static buffer *rescaled(const buffer *x, const buffer *factor, const buffer *scale,
                        const buffer *bias) {
    require_broadcasts_to(scale, x);
    if (bias) require_broadcasts_to(bias, x);
    stage *s = stage_begin(x->owner, x->shape);
    expr normal = cast(mul(load_at(s, x), load_at(s, factor)), dtype_computed(scale->dtype));
    expr value = mul(normal, load_at(s, scale));
    return stage_end(s, scale->dtype, bias ? add(value, load_at(s, bias)) : value);
}

/* The statistics are never less precise than f32, whatever this type is. */
static frit_dtype stash_type(const op_call *call) {
    frit_dtype dtype = dtype_from_code(attribute_int(call, "stash_type"));
    if (!dtype_is_float(dtype)) REJECT(call, "attribute \"stash_type\" is not a float type");
    return dtype;
}

static buffer *for_statistics(const op_call *call) {
    return stash_type(call) == FRIT_F64 ? converted(call->in[0], FRIT_F64) : call->in[0];
}

/* The variance is taken of centred values, since a mean of squares would cancel. */
static void lower_layer_norm(op_call *call) {
    buffer *x = for_statistics(call);
    reduction over = reduction_begin(call->r, x->shape, trailing_axes(call));
    buffer *mean = end_step(over.s, reduction_mean(&over, load(x, over.index)));
    stage *s = stage_begin(call->r, x->shape);
    buffer *centred = end_step(s, sub(load_at(s, x), load_at(s, mean)));
    buffer *factor = inverse_root_mean_square(call, centred);
    give(call, rescaled(centred, factor, call->in[1], call->in[2]));
    give(call, converted(mean, stash_type(call)));
    give(call, converted(factor, stash_type(call)));
}

static void lower_rms_norm(op_call *call) {
    buffer *x = for_statistics(call);
    give(call, rescaled(x, inverse_root_mean_square(call, x), call->in[1], NULL));
}

static void lower_batch_norm(op_call *call) {
    enum { DATA, SCALE, BIAS, MEAN, VARIANCE };
    routine *r = call->r;
    buffer **in = call->in;
    if (attribute_int(call, "training_mode"))
        fail(r->memory, FRIT_UNSUPPORTED, "training mode is not supported; export for inference");
    require_rank(call, DATA, 2, FRIT_MAX_RANK);
    for (int input = SCALE; input <= VARIANCE; input++) {
        require_rank(call, input, 1, 1);
        matching_size(in[DATA], 1, in[input], 0);
    }
    frit_dtype type = dtype_computed(call->dtype);
    stage *s = stage_begin(r, in[SCALE]->shape);
    expr inverse = inverse_deviation(call, cast(load(in[VARIANCE], s->index), type));
    buffer *factor = end_step(s, mul(cast(load(in[SCALE], s->index), type), inverse));

    s = stage_begin(r, in[DATA]->shape);
    dims channel = dims_part(s->index, 1, 2);
    expr centred = sub(load(in[DATA], s->index), cast(load(in[MEAN], channel), type));
    expr value = add(mul(centred, load(factor, channel)), cast(load(in[BIAS], channel), type));
    give(call, stage_end(s, call->dtype, value));
}

#define LAST_AXIS {"axis", ATTRIBUTE_INT, -1}
#define EPSILON {"epsilon", ATTRIBUTE_FLOAT, 1e-5F}
#define STASH_TYPE {"stash_type", ATTRIBUTE_INT, FRIT_F32}

const op_def normalization_ops[] = {
    {"Softmax", INPUT_TO_OUTPUT, .types = FLOATS, .attributes = {LAST_AXIS},
     .lower = lower_softmax},
    {"LogSoftmax", INPUT_TO_OUTPUT, .types = FLOATS, .attributes = {LAST_AXIS},
     .lower = lower_log_softmax},
    {"Hardmax", INPUT_TO_OUTPUT, .types = FLOATS, .attributes = {LAST_AXIS},
     .lower = lower_hardmax},
    {"LayerNormalization", .inputs = {{"X"}, {"Scale"}, {"B", .use = PORT_OPTIONAL}},
     .outputs = {"Y", "Mean", "InvStdDev"}, .types = FLOATS,
     .attributes = {LAST_AXIS, EPSILON, STASH_TYPE}, .lower = lower_layer_norm},
    {"RMSNormalization", .inputs = {{"X"}, {"scale", FLOATS}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {LAST_AXIS, EPSILON, STASH_TYPE}, .lower = lower_rms_norm},
    {"BatchNormalization",
     .inputs =
         {{"X"}, {"scale", FLOATS}, {"B", FLOATS}, {"input_mean", FLOATS}, {"input_var", FLOATS}},
     .outputs = {"Y"}, .types = FLOATS,
     .attributes = {EPSILON, {"momentum", ATTRIBUTE_FLOAT, 0.9F}, {"training_mode"}},
     .lower = lower_batch_norm},
    {0},
};
