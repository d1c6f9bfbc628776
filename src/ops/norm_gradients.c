/* Gradients of softmax and the norms. */
#include "ops/gradients.h"
#include "ops/normalization.h"

enum { GRADIENT, DATA, SCALE, MEAN, VARIANCE };

/* ---- Softmax ---- */

static void lower_softmax_grad(op_call *call) {
    const buffer *dy = call->in[GRADIENT], *y = call->in[DATA];
    require_shape(call, GRADIENT, y->shape);
    reduction over = reduction_begin(call->r, y->shape, 1u << axis_attribute(call));
    const buffer *total =
        end_step(over.s, stage_sum(over.s, mul(load(dy, over.index), load(y, over.index))));
    stage *s = stage_begin(call->r, y->shape);
    expr value = mul(load(y, s->index), sub(load(dy, s->index), load_at(s, total)));
    give(call, stage_end(s, call->dtype, value));
}

static void lower_log_softmax_grad(op_call *call) {
    buffer *dy = call->in[GRADIENT], *y = call->in[DATA];
    require_shape(call, GRADIENT, y->shape);
    const buffer *total = folded(dy, 1u << axis_attribute(call), OP_ADD);
    stage *s = stage_begin(call->r, dy->shape);
    expr share = mul(exponential(load(y, s->index)), load_at(s, total));
    give(call, stage_end(s, call->dtype, sub(load(dy, s->index), share)));
}

/* ---- Norms ---- */

/* y = of.centred * of.factor * scale + bias */
typedef struct norm {
    statistics of; /* without a mean, the values were not centred */
    axis_set axes; /* that they were taken over; none if they do not depend on the data */
    buffer *scale;
    dims shape; /* in which the norm sees the data */
} norm;

/* `a` times `b`, which broadcasts to it, in the type of `a`. */
static buffer *product(const buffer *a, const buffer *b) {
    stage *s = stage_begin(a->owner, a->shape);
    expr left = load(a, s->index);
    return end_step(s, mul(left, cast(load_at(s, b), left->type)));
}

/* With the normalised values n and their gradient g, that of the data is
 * factor * (g - mean(g) - n * mean(g * n)): the two means are what passes through the statistics.
 */
static buffer *data_gradient(const op_call *call, norm self, const buffer *g,
                             const buffer *normal) {
    const buffer *shift = NULL, *stretch = NULL;
    if (self.axes) {
        reduction over = reduction_begin(call->r, self.shape, self.axes);
        expr term = load(g, over.index);
        if (self.of.mean) shift = stage_result(over.s, term->type, reduction_mean(&over, term));
        stretch = end_step(over.s, reduction_mean(&over, mul(term, load(normal, over.index))));
    }
    stage *s = stage_begin(call->r, self.shape);
    expr value = load(g, s->index);
    if (shift) value = sub(value, load_at(s, shift));
    if (stretch) value = sub(value, mul(load(normal, s->index), load_at(s, stretch)));
    value = mul(value, load_at(s, self.of.factor));
    return stage_end(s, call->dtype, cast(value, dtype_computed(call->dtype)));
}

static void give_norm_gradients(op_call *call, norm self) {
    dims data = call->in[DATA]->shape, scale = call->in[SCALE]->shape;
    const buffer *normal = product(self.of.centred, self.of.factor);
    const buffer *dy = converted(reshaped(call->in[GRADIENT], self.shape), normal->dtype);
    give(call, reshaped(data_gradient(call, self, product(dy, self.scale), normal), data));
    give(call, reshaped(summed_to(product(dy, normal), self.scale), scale));
    if (self.of.mean) give(call, reshaped(summed_to(dy, self.scale), scale));
}

/* The data, in the shape of its gradient. */
static buffer *matched_data(const op_call *call) {
    buffer *x = call->in[DATA];
    require_shape(call, GRADIENT, x->shape);
    stage *s = stage_begin(call->r, call->in[GRADIENT]->shape);
    return stage_end(s, x->dtype, load(x, s->index));
}

static void lower_layer_norm_grad(op_call *call) {
    buffer *x = for_statistics(call, matched_data(call));
    require_broadcasts_to(call->in[SCALE], x);
    axis_set axes = trailing_axes(call);
    give_norm_gradients(call,
                        (norm){statistics_of(call, x, axes), axes, call->in[SCALE], x->shape});
}

static void lower_rms_norm_grad(op_call *call) {
    buffer *x = for_statistics(call, matched_data(call));
    require_broadcasts_to(call->in[SCALE], x);
    axis_set axes = trailing_axes(call);
    statistics rows = {.centred = x, .factor = inverse_root_mean_square(call, x, axes)};
    give_norm_gradients(call, (norm){rows, axes, call->in[SCALE], x->shape});
}

static void give_group_gradients(op_call *call, buffer *x, channel_groups split) {
    statistics each = statistics_of(call, reshaped(x, split.shape), split.within);
    give_norm_gradients(
        call, (norm){each, split.within, reshaped(call->in[SCALE], split.scale), split.shape});
}

static void lower_group_norm_grad(op_call *call) {
    buffer *x = for_statistics(call, matched_data(call));
    give_group_gradients(call, x, stated_groups(call, SCALE));
}

static void lower_instance_norm_grad(op_call *call) {
    buffer *x = matched_data(call);
    give_group_gradients(call, x, single_channels(call, SCALE));
}

static statistics given_statistics(const op_call *call, const buffer *x, dims per_channel) {
    if (!call->in[MEAN] || !call->in[VARIANCE])
        REJECT(call,
               "it needs both \"reserve_space_1\" and \"reserve_space_2\", or in training neither");
    frit_dtype type = dtype_computed(x->dtype);
    buffer *mean = reshaped(converted(call->in[MEAN], type), per_channel);
    stage *s = stage_begin(call->r, per_channel);
    expr variance = load(call->in[VARIANCE], dims_part(s->index, 1, 2));
    buffer *factor = end_step(s, inverse_deviation(call, cast(variance, type)));
    s = stage_begin(call->r, x->shape);
    return (statistics){mean, end_step(s, sub(load_at(s, x), load_at(s, mean))), factor};
}

static void lower_batch_norm_grad(op_call *call) {
    const buffer *x = matched_data(call);
    require_channel_values(call, SCALE);
    axis_set axes = all_but_channels(x);
    dims per_channel = collapsed(call->r, x->shape, axes);
    bool trains = attribute_int(call, "training_mode");
    statistics batch = trains && !call->in[MEAN] && !call->in[VARIANCE]
                           ? statistics_of(call, x, axes)
                           : given_statistics(call, x, per_channel);
    give_norm_gradients(
        call, (norm){batch, trains ? axes : 0, reshaped(call->in[SCALE], per_channel), x->shape});
}

#define OF_SOFTMAX                                                                                 \
    .domain = "frit", .axes = AXES_OF_ALL, .inputs = {{"gradients"}, {"outputs"}},                 \
    .outputs = {"backprops"}, .types = FLOATS, .attributes = {LAST_AXIS}
#define NORM_INPUTS                                                                                \
    {"y_backprop"}, {"x"}, { "scale", FLOATS }
#define OF_NORM                                                                                    \
    .domain = "frit", .outputs = {"x_backprop", "scale_backprop", "offset_backprop"},              \
    .types = FLOATS
#define NORM_DOC(name)                                                                             \
    "The gradients of " name "'s data, scale and bias, as in PyTorch. The statistics are "         \
    "computed again from `x`, and the bias has the shape of `scale`."

const op_def norm_gradients_ops[] = {
    {"SoftmaxGrad", OF_SOFTMAX, .lower = lower_softmax_grad,
     .doc = "As in PyTorch, from the result of Softmax: `outputs * (gradients - sum(gradients * "
            "outputs))`, summed along `axis`."},
    {"LogSoftmaxGrad", OF_SOFTMAX, .lower = lower_log_softmax_grad,
     .doc = "As in PyTorch, from the result of LogSoftmax: `gradients - exp(outputs) * "
            "sum(gradients)`, summed along `axis`."},
    {"LayerNormalizationGrad", OF_NORM, .axes = AXES_OF_FIRST, .inputs = {NORM_INPUTS},
     .attributes = {LAYER_NORM_ATTRIBUTES}, .lower = lower_layer_norm_grad,
     .doc = NORM_DOC("LayerNormalization")},
    {"RMSNormalizationGrad", .domain = "frit", .axes = AXES_OF_FIRST,
     .inputs = {{"y_backprop", FLOATS}, {"x"}, {"scale", FLOATS}},
     .outputs = {"x_backprop", "scale_backprop"}, .types = FLOATS,
     .attributes = {LAYER_NORM_ATTRIBUTES}, .lower = lower_rms_norm_grad,
     .doc = "The gradients of RMSNormalization's data and scale, as in PyTorch. The root mean "
            "square is computed again from `x`."},
    {"GroupNormalizationGrad", OF_NORM, .axes = AXES_CHANNELS_FIRST, .inputs = {NORM_INPUTS},
     .attributes = {GROUP_NORM_ATTRIBUTES}, .lower = lower_group_norm_grad,
     .doc = NORM_DOC("GroupNormalization")},
    {"InstanceNormalizationGrad", OF_NORM, .axes = AXES_CHANNELS_FIRST, .inputs = {NORM_INPUTS},
     .attributes = {EPSILON}, .lower = lower_instance_norm_grad,
     .doc = NORM_DOC("InstanceNormalization")},
    {"FusedBatchNormGrad", OF_NORM, .axes = AXES_CHANNELS_FIRST,
     .inputs = {NORM_INPUTS,
                {"reserve_space_1", FLOATS, FRIT_OPTIONAL},
                {"reserve_space_2", FLOATS, FRIT_OPTIONAL}},
     .attributes = {BATCH_NORM_ATTRIBUTES}, .lower = lower_batch_norm_grad,
     .doc = "TensorFlow's gradients of the data, scale and bias of BatchNormalization, whose "
            "layout and attributes it has. The last two inputs are the mean and the variance that "
            "`x` was normalised with. With `training_mode` they are the batch's own, the gradient "
            "passes through them, and they may be left open. `momentum` has no effect."},
    {0},
};
