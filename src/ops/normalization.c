/* Softmax and the norms. Each step is a stage, in the dtype's computed type. */
#include "ops/normalization.h"

#include "ops/reduction.h"

#include <math.h>

/* ---- Softmax ---- */

buffer *softmax(buffer *x, int axis, frit_dtype dtype, bool masked) {
    routine *r = x->owner;
    reduction over = reduction_begin(r, x->shape, 1u << axis);
    expr top = stage_fold(over.s, OP_MAX, load(x, over.index));
    if (masked) top = choose(equal(top, number(top, -INFINITY)), zero_like(top), top);
    buffer *largest = end_step(over.s, top);
    stage *s = stage_begin(r, x->shape);
    buffer *exponentials = end_step(s, exponential(sub(load_at(s, x), load_at(s, largest))));
    over = reduction_begin(r, x->shape, 1u << axis);
    expr sum = stage_sum(over.s, load(exponentials, over.index));
    buffer *total = end_step(over.s, masked ? at_least_one(sum) : sum);
    s = stage_begin(r, x->shape);
    return stage_end(s, dtype, divide(load_at(s, exponentials), load_at(s, total)));
}

static void lower_softmax(op_call *call) {
    give(call, softmax(call->in[0], axis_attribute(call), call->dtype, false));
}

/* The largest terms, each 1, are counted apart: in one sum they would round the small ones away,
 * and those are all that the result for the largest element is made of. */
buffer *log_softmax(buffer *x, int axis, frit_dtype dtype) {
    axis_set axes = 1u << axis;
    buffer *largest = folded(x, axes, OP_MAX);
    reduction over = reduction_begin(x->owner, x->shape, axes);
    expr shifted = sub(load(x, over.index), load_at(over.s, largest));
    expr ties = stage_sum(over.s, cast(is_zero(shifted), shifted->type));
    expr rest =
        stage_sum(over.s, choose(is_zero(shifted), zero_like(shifted), exponential(shifted)));
    buffer *log_total = end_step(over.s, log_one_plus(add(plus(ties, -1), rest)));
    stage *s = stage_begin(x->owner, x->shape);
    return stage_end(s, dtype, sub(sub(load_at(s, x), load_at(s, largest)), load_at(s, log_total)));
}

static void lower_log_softmax(op_call *call) {
    give(call, log_softmax(call->in[0], axis_attribute(call), call->dtype));
}

static void lower_hardmax(op_call *call) {
    int axis = axis_attribute(call);
    buffer *position = extreme_position(call->in[0], axis, LARGEST, false);
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr is_largest = equal(load_at(s, position), cast(s->index.at[axis], FRIT_I64));
    give(call, stage_end(s, call->dtype, cast(is_largest, dtype_computed(call->dtype))));
}

/* ---- Norms ---- */

expr inverse_deviation(const op_call *call, expr variance) {
    expr epsilon = number(variance, attribute_float(call, "epsilon"));
    return reciprocal(square_root(add(variance, epsilon)));
}

buffer *inverse_root_mean_square(const op_call *call, const buffer *x, axis_set axes) {
    reduction over = reduction_begin(call->r, x->shape, axes);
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
    return dtype_attribute(call, "stash_type", FLOATS | TINY_FLOATS);
}

buffer *for_statistics(const op_call *call, buffer *x) {
    return stash_type(call) == FRIT_F64 ? converted(x, FRIT_F64) : x;
}

/* All but the factor. A variance is taken of centred values, since a mean of squares would cancel.
 */
static statistics centring(const buffer *x, axis_set axes) {
    reduction over = reduction_begin(x->owner, x->shape, axes);
    buffer *mean = end_step(over.s, reduction_mean(&over, load(x, over.index)));
    stage *s = stage_begin(x->owner, x->shape);
    return (statistics){mean, end_step(s, sub(load_at(s, x), load_at(s, mean)))};
}

statistics statistics_of(const op_call *call, const buffer *x, axis_set axes) {
    statistics found = centring(x, axes);
    found.factor = inverse_root_mean_square(call, found.centred, axes);
    return found;
}

static buffer *variance_of(const buffer *centred, axis_set axes) {
    reduction over = reduction_begin(centred->owner, centred->shape, axes);
    return end_step(over.s, reduction_mean(&over, square(load(centred, over.index))));
}

static void lower_layer_norm(op_call *call) {
    statistics rows = statistics_of(call, for_statistics(call, call->in[0]), trailing_axes(call));
    give(call, rescaled(rows.centred, rows.factor, call->in[1], call->in[2]));
    give(call, converted(rows.mean, stash_type(call)));
    give(call, converted(rows.factor, stash_type(call)));
}

static void lower_rms_norm(op_call *call) {
    buffer *x = for_statistics(call, call->in[0]);
    give(call,
         rescaled(x, inverse_root_mean_square(call, x, trailing_axes(call)), call->in[1], NULL));
}

static void lower_mean_variance_norm(op_call *call) {
    const buffer *x = call->in[0];
    bool named = node_attribute(call->node, "axes");
    if (!named) require_rank(call, 0, 4, FRIT_MAX_RANK);
    axis_set axes = named ? axis_set_of(axes_attribute(call, "axes", x->shape.rank))
                          : axis_range(0, 1) | axis_range(2, 4);
    if (!axes) axes = axis_range(0, x->shape.rank);
    const buffer *centred = centring(x, axes).centred, *variance = variance_of(centred, axes);
    stage *s = stage_begin(call->r, variance->shape);
    expr deviation = square_root(load_at(s, variance));
    const buffer *divisor =
        end_step(s, add(deviation, number(deviation, attribute_float(call, "epsilon"))));
    s = stage_begin(call->r, x->shape);
    give(call, stage_end(s, call->dtype, divide(load_at(s, centred), load_at(s, divisor))));
}

/* Requires that each input from `first` on is as long as an axis of `like`. */
static void require_lengths(const op_call *call, int first, const buffer *like, int axis) {
    for (int input = first; input < call->input_count; input++) {
        if (!call->in[input]) continue;
        require_rank(call, input, 1, 1);
        matching_size(like, axis, call->in[input], 0);
    }
}

void require_channel_values(const op_call *call, int first) {
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    require_lengths(call, first, call->in[0], 1);
}

static channel_groups split_channels(const buffer *x, expr groups, expr channels) {
    routine *r = x->owner;
    dims shape = dims_join(r, (dims){3, {x->shape.at[0], groups, channels}},
                           dims_part(x->shape, 2, x->shape.rank));
    return (channel_groups){shape, axis_range(2, shape.rank),
                            collapsed(r, shape, ~axis_range(1, 3))};
}

channel_groups stated_groups(const op_call *call, int scale) {
    const buffer *x = call->in[0];
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    require_rank(call, scale, 1, 1);
    expr groups = size_attribute(call, "num_groups", 1), values = call->in[scale]->shape.at[0];
    channel_groups split =
        split_channels(x, groups, equal_share(call->r, x->shape.at[1], groups, "channels"));
    /* The size decides, not the opset, since a saved graph names a newer one. */
    if (values == groups) {
        require_lengths(call, scale, call->in[scale], 0);
        split.scale.at[2] = size_of(call->r, 1);
    } else {
        require_channel_values(call, scale);
    }
    return split;
}

channel_groups single_channels(const op_call *call, int scale) {
    require_channel_values(call, scale);
    return split_channels(call->in[0], call->in[0]->shape.at[1], size_of(call->r, 1));
}

static void normalise_groups(op_call *call, buffer *x, channel_groups split) {
    statistics each = statistics_of(call, reshaped(x, split.shape), split.within);
    buffer *scale = reshaped(call->in[1], split.scale), *bias = reshaped(call->in[2], split.scale);
    give(call, reshaped(rescaled(each.centred, each.factor, scale, bias), x->shape));
}

static void lower_group_norm(op_call *call) {
    channel_groups split = stated_groups(call, 1);
    normalise_groups(call, for_statistics(call, call->in[0]), split);
}

static void lower_instance_norm(op_call *call) {
    normalise_groups(call, call->in[0], single_channels(call, 1));
}

/* Each row is first divided by its largest magnitude, so that its powers stay in range. */
static void lower_lp_norm(op_call *call) {
    const buffer *x = call->in[0];
    axis_set axes = 1u << axis_attribute(call);
    reduction over = reduction_begin(call->r, x->shape, axes);
    expr top = stage_fold(over.s, OP_MAX, absolute(load(x, over.index)));
    expr usable = both(less(zero_like(top), top), less(top, number(top, INFINITY)));
    buffer *unit = end_step(over.s, choose(usable, top, one_like(top)));
    stage *s = stage_begin(call->r, x->shape);
    buffer *scaled = end_step(s, divide(load_at(s, x), load_at(s, unit)));
    over = reduction_begin(call->r, x->shape, axes);
    expr length = stage_norm(call, over.s, load(scaled, over.index));
    buffer *norm = end_step(over.s, choose(is_zero(length), one_like(length), length));
    s = stage_begin(call->r, x->shape);
    give(call, stage_end(s, call->dtype, divide(load_at(s, scaled), load_at(s, norm))));
}

static void lower_local_response_norm(op_call *call) {
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    const buffer *x = call->in[0];
    expr size = size_attribute(call, "size", 1);
    stage *s = stage_begin(call->r, x->shape);
    /* A window finds nothing further away than there are channels. */
    expr channels = size_of(call->r, x->shape.at[1]->high);
    expr before = minimum(size_of(call->r, (size->value.i - 1) / 2), channels);
    expr after = minimum(size_of(call->r, size->value.i / 2), channels);
    expr channel = sub(add(s->index.at[1], stage_reduce(s, plus(add(before, after), 1))), before);
    expr near =
        guarded(load(x, dims_with(s->index, 1, channel)), in_range(channel, x->shape.at[1]));
    buffer *squares = end_step(s, stage_sum(s, square(near)));
    s = stage_begin(call->r, x->shape);
    expr sum = load_at(s, squares);
    expr base =
        multiply_add(sum, number(sum, attribute_float(call, "alpha") / (double)size->value.i),
                     number(sum, attribute_float(call, "bias")));
    expr factor = exponential(mul(logarithm(base), number(base, -attribute_float(call, "beta"))));
    give(call, stage_end(s, call->dtype, mul(load_at(s, x), factor)));
}

static buffer *running_average(const op_call *call, const buffer *earlier, const buffer *latest) {
    frit_dtype type = dtype_computed(earlier->dtype);
    stage *s = stage_begin(call->r, latest->shape);
    expr old = load(earlier, s->index), momentum = number(old, attribute_float(call, "momentum"));
    expr added = mul(cast(load(latest, s->index), type), sub(one_like(old), momentum));
    return stage_end(s, earlier->dtype, multiply_add(old, momentum, added));
}

static void lower_batch_norm(op_call *call) {
    enum { DATA, SCALE, BIAS, MEAN, VARIANCE };
    routine *r = call->r;
    buffer **in = call->in, *mean = in[MEAN], *variance = in[VARIANCE];
    require_channel_values(call, SCALE);
    bool trains = attribute_int(call, "training_mode");
    if (trains) {
        axis_set axes = all_but_channels(in[DATA]);
        dims channels = dims_part(in[DATA]->shape, 1, 2);
        statistics batch = centring(in[DATA], axes);
        mean = reshaped(batch.mean, channels);
        variance = reshaped(variance_of(batch.centred, axes), channels);
    }
    frit_dtype type = dtype_computed(call->dtype);
    stage *s = stage_begin(r, in[SCALE]->shape);
    expr inverse = inverse_deviation(call, cast(load(variance, s->index), type));
    buffer *factor = end_step(s, mul(cast(load(in[SCALE], s->index), type), inverse));

    s = stage_begin(r, in[DATA]->shape);
    dims channel = dims_part(s->index, 1, 2);
    expr centred = sub(load(in[DATA], s->index), cast(load(mean, channel), type));
    expr value = add(mul(centred, load(factor, channel)), cast(load(in[BIAS], channel), type));
    give(call, stage_end(s, call->dtype, value));
    if (!trains) return;
    give(call, running_average(call, in[MEAN], mean));
    give(call, running_average(call, in[VARIANCE], variance));
}

const op_def normalization_ops[] = {
    {"Softmax", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = FLOATS, .attributes = {LAST_AXIS},
     .lower = lower_softmax},
    {"LogSoftmax", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = FLOATS,
     .attributes = {LAST_AXIS}, .lower = lower_log_softmax},
    {"Hardmax", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = FLOATS, .attributes = {LAST_AXIS},
     .lower = lower_hardmax},
    {"LayerNormalization", .axes = AXES_OF_FIRST,
     .inputs = {{"X"}, {"Scale"}, {"B", .use = FRIT_OPTIONAL}},
     .outputs = {"Y", "Mean", "InvStdDev"}, .types = FLOATS, .attributes = {LAYER_NORM_ATTRIBUTES},
     .lower = lower_layer_norm},
    {"RMSNormalization", .axes = AXES_OF_FIRST, .inputs = {{"X"}, {"scale", FLOATS}},
     .outputs = {"Y"}, .types = FLOATS, .attributes = {LAYER_NORM_ATTRIBUTES},
     .lower = lower_rms_norm},
    {"GroupNormalization", .axes = AXES_CHANNELS_FIRST, .inputs = {{"X"}, {"scale"}, {"bias"}},
     .outputs = {"Y"}, .types = FLOATS, .attributes = {GROUP_NORM_ATTRIBUTES},
     .doc = "`scale` and `bias` have a value for each channel; or, in any opset, one for each "
            "group as opset 18 had it, if the model fixes their size.",
     .lower = lower_group_norm},
    {"InstanceNormalization", .axes = AXES_CHANNELS_FIRST, .inputs = {{"input"}, {"scale"}, {"B"}},
     .outputs = {"output"}, .types = FLOATS, .attributes = {EPSILON}, .lower = lower_instance_norm},
    {"MeanVarianceNormalization", .axes = AXES_OF_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {{"axes", FRIT_ATTR_INTS}, {"epsilon", FRIT_ATTR_FLOAT, 1e-9F}},
     .lower = lower_mean_variance_norm},
    {"LpNormalization", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = FLOATS,
     .attributes = {LAST_AXIS, NORM_ORDER}, .lower = lower_lp_norm},
    {"LRN", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {{"alpha", FRIT_ATTR_FLOAT, 1e-4F},
                    {"beta", FRIT_ATTR_FLOAT, 0.75},
                    {"bias", FRIT_ATTR_FLOAT, 1},
                    {"size", .required = true}},
     .lower = lower_local_response_norm},
    {"BatchNormalization", .axes = AXES_CHANNELS_FIRST,
     .inputs =
         {{"X"}, {"scale", FLOATS}, {"B", FLOATS}, {"input_mean", FLOATS}, {"input_var", FLOATS}},
     .outputs = {"Y", "running_mean", "running_var"}, .types = FLOATS,
     .attributes = {BATCH_NORM_ATTRIBUTES},
     .doc =
         "Training needs `training_mode`. Its form before opset 14, with five outputs, is refused.",
     .lower = lower_batch_norm},
    {0},
};
