/* Losses and their gradients. */
#include "ops/reduction.h"

/* ---- Reducing a loss, and the way back ---- */

enum { MEAN, SUM, NONE, BATCH_MEAN };
#define REDUCTION {"reduction", FRIT_ATTR_STRING, .choices = {"mean", "sum", "none"}}

static buffer *sum_of(buffer *terms) {
    return reshaped(folded(terms, axis_range(0, terms->shape.rank), OP_ADD), (dims){0});
}

/* What a mean over this shape divides by; NULL if `mode` takes no mean. */
static buffer *mean_divisor(const op_call *call, int64_t mode, dims shape) {
    if (mode == SUM || mode == NONE) return NULL;
    if (mode == BATCH_MEAN && shape.rank) shape.rank = 1;
    return filled(call->r, dtype_computed(call->dtype), (dims){0}, element_count(call->r, shape));
}

static buffer *divided(buffer *source, const buffer *divisor) {
    if (!divisor) return source;
    stage *s = stage_begin(source->owner, source->shape);
    return end_step(s, divide(load_at(s, source), load_scalar(divisor)));
}

static void give_reduced(op_call *call, int64_t mode, buffer *terms, const buffer *divisor) {
    give(call, converted(mode == NONE ? terms : divided(sum_of(terms), divisor), call->dtype));
}

/* The gradient of each of the terms, from the first input. It broadcasts to them. */
static buffer *term_gradients(const op_call *call, const buffer *terms, const buffer *divisor) {
    if (attribute_int(call, "reduction") != NONE) return divided(scalar_input(call, 0), divisor);
    require_broadcasts_to(call->in[0], terms);
    return call->in[0];
}

/* ---- Losses over classes, which lie along axis 1 ---- */

enum { CLASS_AXIS = 1u << 1 };

/* For operators that need a softmax and its logarithm, with one exponential for both. */
typedef struct softmax_parts {
    buffer *peak, *powers, *total;
} softmax_parts;

static softmax_parts softmax_parts_of(buffer *logits) {
    buffer *peak = folded(logits, CLASS_AXIS, OP_MAX);
    stage *s = stage_begin(logits->owner, logits->shape);
    buffer *powers = end_step(s, exponential(sub(load_at(s, logits), load_at(s, peak))));
    return (softmax_parts){peak, powers, folded(powers, CLASS_AXIS, OP_ADD)};
}

static buffer *log_probabilities(const buffer *logits, softmax_parts parts) {
    stage *s = stage_begin(logits->owner, parts.total->shape);
    buffer *log_total = end_step(s, logarithm(load_at(s, parts.total)));
    s = stage_begin(logits->owner, logits->shape);
    return end_step(s, sub(sub(load_at(s, logits), load_at(s, parts.peak)), load_at(s, log_total)));
}

static expr probability(const stage *s, softmax_parts parts) {
    return divide(load_at(s, parts.powers), load_at(s, parts.total));
}

static bool ignores_some(const op_call *call) { return node_attribute(call->node, "ignore_index"); }

/* The labels, held against the scores, as i64; -1 for those that are ignored. */
static buffer *right_classes(const op_call *call, const buffer *scores, const buffer *labels) {
    routine *r = call->r;
    dims shape = labels->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = matching_size(scores, axis + (axis > 0), labels, axis);
    stage *s = stage_begin(r, shape);
    expr label = load_integer(labels, s->index), classes = scores->shape.at[1];
    expr skipped = ignores_some(call)
                       ? equal(label, size_of(r, attribute_int(call, "ignore_index")))
                       : bool_constant(r->pool, false);
    expr valid = in_range(label, classes);
    label =
        checked(either(valid, skipped), choose(skipped, size_of(r, -1), zero_unless(valid, label)),
                "the label of row " DETAIL " is " DETAIL ", but there are " DETAIL " classes",
                (details){{flatten_index(r, shape, s->index), label, classes}});
    return stage_end(s, FRIT_I64, cast(label, FRIT_I64));
}

static expr is_counted(const op_call *call, const buffer *right, dims sample) {
    return ignores_some(call) ? invert(is_negative(load(right, sample)))
                              : bool_constant(call->r->pool, true);
}

/* Minus each sample's log-probability of its class; 0 if it is ignored. */
static buffer *surprises(const op_call *call, const buffer *logs, const buffer *right) {
    routine *r = logs->owner;
    stage *s = stage_begin(r, right->shape);
    dims index = {2, {s->index.at[0], load_index(right, s->index, logs->shape.at[1])}};
    index = dims_join(r, index, dims_part(s->index, 1, s->index.rank));
    return end_step(s, zero_unless(is_counted(call, right, s->index), negate(load(logs, index))));
}

/* Whether the stage, which goes over the scores, is at its sample's class. */
static expr is_right_class(const stage *s, const buffer *right) {
    return equal(load_integer(right, dims_without(s->index, CLASS_AXIS)), s->index.at[1]);
}

typedef struct samples {
    buffer *right, *weights;
    buffer *divisor; /* of a mean; else NULL */
} samples;

/* From the scores at this port, and the labels and class weights that follow them. */
static samples weighted_samples(const op_call *call, int input) {
    routine *r = call->r;
    const buffer *scores = call->in[input], *by_class = call->in[input + 2];
    require_rank(call, input, 2, FRIT_MAX_RANK);
    require_rank(call, input + 1, scores->shape.rank - 1, scores->shape.rank - 1);
    buffer *right = right_classes(call, scores, call->in[input + 1]);
    stage *s = stage_begin(r, right->shape);
    expr counted = is_counted(call, right, s->index),
         factor = cast(counted, dtype_computed(call->dtype));
    if (by_class) {
        require_rank(call, input + 2, 1, 1);
        expr label = load_index(right, s->index, matching_size(scores, 1, by_class, 0));
        factor = zero_unless(counted, load(by_class, (dims){1, {label}}));
    }
    buffer *weights = end_step(s, factor);
    int64_t mode = attribute_int(call, "reduction");
    bool uneven = by_class || ignores_some(call);
    return (samples){right, weights,
                     mode == MEAN && uneven ? sum_of(weights)
                                            : mean_divisor(call, mode, right->shape)};
}

static void give_likelihood_loss(op_call *call, samples all, const buffer *logs) {
    buffer *plain = surprises(call, logs, all.right);
    stage *s = stage_begin(call->r, plain->shape);
    give_reduced(call, attribute_int(call, "reduction"),
                 end_step(s, mul(load_at(s, plain), load_at(s, all.weights))), all.divisor);
}

static void lower_likelihood(op_call *call) {
    give_likelihood_loss(call, weighted_samples(call, 0), call->in[0]);
}

static void lower_cross_entropy(op_call *call) {
    samples all = weighted_samples(call, 0);
    buffer *logs = log_softmax(call->in[0], 1, dtype_computed(call->dtype));
    give_likelihood_loss(call, all, logs);
    give(call, converted(logs, call->dtype));
}

static void give_class_gradient(op_call *call, bool through_softmax) {
    samples all = weighted_samples(call, 1);
    buffer *gradients = term_gradients(call, all.weights, all.divisor);
    stage *s = stage_begin(call->r, all.right->shape);
    /* With every sample ignored, the gradient of a mean is infinite here. */
    buffer *scales = end_step(s, zero_unless(is_counted(call, all.right, s->index),
                                             mul(load_at(s, gradients), load_at(s, all.weights))));
    s = stage_begin(call->r, call->in[1]->shape);
    expr scale = load(scales, dims_without(s->index, CLASS_AXIS));
    expr hit = is_right_class(s, all.right);
    give(call, stage_end(s, call->dtype,
                         through_softmax ? mul(scale, sub(exponential(load_at(s, call->in[1])),
                                                          cast(hit, scale->type)))
                                         : choose(hit, negate(scale), zero_like(scale))));
}

static void lower_likelihood_grad(op_call *call) { give_class_gradient(call, false); }
static void lower_cross_entropy_grad(op_call *call) { give_class_gradient(call, true); }

static void lower_sparse_cross_entropy(op_call *call) {
    buffer *logits = call->in[0];
    require_rank(call, 0, 2, 2);
    require_rank(call, 1, 1, 1);
    buffer *right = right_classes(call, logits, call->in[1]);
    softmax_parts parts = softmax_parts_of(logits);
    give(call, converted(surprises(call, log_probabilities(logits, parts), right), call->dtype));
    stage *s = stage_begin(call->r, logits->shape);
    expr share = probability(s, parts);
    give(call, stage_end(s, call->dtype, sub(share, cast(is_right_class(s, right), share->type))));
}

static void lower_soft_cross_entropy(op_call *call) {
    routine *r = call->r;
    buffer *logits = call->in[0], *labels = call->in[1];
    require_rank(call, 0, 2, 2);
    require_broadcasts_to(labels, logits);
    int64_t mode = (int[]){NONE, SUM, MEAN}[attribute_int(call, "reduction")];
    dims rows = dims_part(logits->shape, 0, 1);
    softmax_parts parts = softmax_parts_of(logits);
    buffer *logs = log_probabilities(logits, parts), *divisor = mean_divisor(call, mode, rows);
    stage *s = stage_begin(r, logits->shape);
    buffer *terms = end_step(s, mul(load_at(s, labels), negate(load_at(s, logs))));
    give_reduced(call, mode, reshaped(folded(terms, CLASS_AXIS, OP_ADD), rows), divisor);
    s = stage_begin(r, logits->shape);
    buffer *slopes = end_step(s, sub(probability(s, parts), load_at(s, labels)));
    give(call, converted(divided(slopes, divisor), call->dtype));
}

/* ---- Elementwise losses ---- */

typedef struct loss_point {
    expr value, slope; /* the slope is by the input */
} loss_point;

/* `positive` is the weight of positive targets. */
typedef loss_point loss_rule(const op_call *call, expr x, expr target, expr positive);

static void lower_elementwise(op_call *call, loss_rule *rule, bool backward) {
    enum { INPUT, TARGET, WEIGHT, POSITIVE, PORTS };
    buffer *const *in = call->in + backward;
    for (int i = TARGET; i < PORTS; i++)
        if (in[i]) require_broadcasts_to(in[i], in[INPUT]);
    int64_t mode = attribute_int(call, "reduction");
    buffer *divisor = mean_divisor(call, mode, in[INPUT]->shape);
    buffer *gradients = backward ? term_gradients(call, in[INPUT], divisor) : NULL;
    stage *s = stage_begin(call->r, in[INPUT]->shape);
    expr at[PORTS];
    for (int i = 0; i < PORTS; i++) at[i] = in[i] || !i ? load_at(s, in[i]) : one_like(at[INPUT]);
    loss_point point = rule(call, at[INPUT], at[TARGET], at[POSITIVE]);
    if (gradients)
        give(call,
             stage_end(s, call->dtype, mul(mul(point.slope, at[WEIGHT]), load_at(s, gradients))));
    else
        give_reduced(call, mode, end_step(s, mul(point.value, at[WEIGHT])), divisor);
}

#define LOSS(name)                                                                                 \
    static loss_rule name##_rule;                                                                  \
    static void lower_##name(op_call *call) { lower_elementwise(call, name##_rule, false); }       \
    static void lower_##name##_grad(op_call *call) { lower_elementwise(call, name##_rule, true); } \
    static loss_point name##_rule(__attribute__((unused)) const op_call *call, expr x,             \
                                  expr target, __attribute__((unused)) expr positive)

LOSS(squared) {
    expr error = sub(x, target);
    return (loss_point){square(error), times(error, 2)};
}

LOSS(absolute) {
    expr error = sub(x, target);
    return (loss_point){absolute(error), sub(cast(less(zero_like(x), error), x->type),
                                             cast(is_negative(error), x->type))};
}

LOSS(huber) {
    double given = attribute_float(call, "delta");
    if (!(given > 0)) REJECT(call, "attribute \"delta\" is %g; it must be above 0", given);
    expr error = sub(x, target), delta = number(x, given);
    expr slope = clamp(error, negate(delta), delta);
    return (loss_point){mul(slope, sub(error, mul(slope, number(x, 0.5)))), slope};
}

LOSS(divergence) {
    bool in_logs = attribute_int(call, "log_target");
    expr share = in_logs ? exponential(target) : target;
    expr log_share = in_logs ? target : choose(is_zero(target), target, logarithm(target));
    return (loss_point){mul(share, sub(log_share, x)), negate(share)};
}

static expr is_probability(expr x) {
    return both(less_equal(zero_like(x), x), less_equal(x, one_like(x)));
}

LOSS(binary) {
    x = checked(both(is_probability(x), is_probability(target)), x,
                "the input and the target must be from 0 to 1", (details){0});
    expr lowest = number(x, -100), one = one_like(x);
    expr yes = maximum(logarithm(x), lowest), no = maximum(log_one_plus(negate(x)), lowest);
    return (loss_point){sub(mul(sub(target, one), no), mul(target, yes)),
                        divide(sub(x, target), maximum(mul(x, sub(one, x)), number(x, 1e-12F)))};
}

LOSS(logistic) {
    expr yes = mul(positive, target), no = sub(one_like(x), target), all = add(yes, no);
    expr linear = mul(x, choose(is_negative(x), negate(yes), no));
    return (loss_point){add(linear, mul(all, log_one_plus(exponential(negate(absolute(x)))))),
                        sub(mul(all, sigmoid(x)), yes)};
}

#define OURS .domain = "frit", .types = FLOATS
#define CLASS_ATTRIBUTES .attributes = {{"ignore_index"}, REDUCTION}
#define LABEL_DOC                                                                                  \
    "A label that is neither a class nor `ignore_index` is an error. The mean of no samples is "   \
    "NaN."
#define GRADIENTS_DOC                                                                              \
    " `gradients` is that of the loss: one element, or with the reduction `none` any that "        \
    "broadcasts to the loss."

// clang-format off
#define ELEMENTWISE(name, rule, weights, text, ...)                                                \
    {name, OURS, .inputs = {{"input"}, {"target"}, weights}, .outputs = {"loss"},                  \
     .attributes = {__VA_ARGS__}, .lower = lower_##rule,                                           \
     .doc = "PyTorch's " text " The other inputs broadcast to `input`."},                          \
    {name "Grad", OURS, .inputs = {{"gradients"}, {"input"}, {"target"}, weights},                 \
     .outputs = {"backprops"}, .attributes = {__VA_ARGS__}, .lower = lower_##rule##_grad,          \
     .doc = "The gradient of " name " by `input`, as PyTorch's autograd gives it." GRADIENTS_DOC}
#define NO_WEIGHTS {0}
#define ONE_WEIGHT {"weight", .use = FRIT_OPTIONAL}
#define TWO_WEIGHTS ONE_WEIGHT, {"pos_weight", .use = FRIT_OPTIONAL}
// clang-format on

const op_def loss_ops[] = {
    {"NegativeLogLikelihoodLoss", .inputs = {{"input"}, {"target", INDICES}, ONE_WEIGHT},
     .outputs = {"loss"}, .types = FLOATS, CLASS_ATTRIBUTES, .lower = lower_likelihood,
     .doc = LABEL_DOC},
    {"SoftmaxCrossEntropyLoss",
     .inputs = {{"scores"}, {"labels", INDICES}, {"weights", .use = FRIT_OPTIONAL}},
     .outputs = {"output", "log_prob"}, .types = FLOATS, CLASS_ATTRIBUTES,
     .lower = lower_cross_entropy, .doc = LABEL_DOC},
    {"NegativeLogLikelihoodLossGrad", OURS,
     .inputs = {{"gradients"}, {"input"}, {"target", INDICES}, ONE_WEIGHT},
     .outputs = {"backprops"}, CLASS_ATTRIBUTES, .lower = lower_likelihood_grad,
     .doc = "The gradient of NegativeLogLikelihoodLoss by `input`, of which it uses only the "
            "shape." GRADIENTS_DOC},
    {"SoftmaxCrossEntropyLossGrad", OURS,
     .inputs =
         {{"gradients"}, {"log_prob"}, {"labels", INDICES}, {"weights", .use = FRIT_OPTIONAL}},
     .outputs = {"backprops"}, CLASS_ATTRIBUTES, .lower = lower_cross_entropy_grad,
     .doc = "The gradient of SoftmaxCrossEntropyLoss by `scores`, from its output "
            "`log_prob`." GRADIENTS_DOC},
    {"SparseSoftmaxCrossEntropyWithLogits", OURS, .inputs = {{"features"}, {"labels", INDICES}},
     .outputs = {"loss", "backprop"}, .lower = lower_sparse_cross_entropy,
     .doc = "TensorFlow's: takes a matrix of logits and the right class of each row, and gives "
            "each row's loss and its gradient."},
    {"SoftmaxCrossEntropyWithLogits", OURS, .inputs = {{"features"}, {"labels"}},
     .outputs = {"loss", "backprop"},
     .attributes = {{"reduction", FRIT_ATTR_STRING, .choices = {"none", "sum", "mean"}}},
     .lower = lower_soft_cross_entropy,
     .doc = "TensorFlow's: the loss of each row of logits is `-sum(labels * "
            "log_softmax(features))`, and `backprop` is `softmax(features) - labels`, its gradient "
            "if the row's labels sum to 1. `labels` broadcasts to `features`. The reduction `mean` "
            "divides both outputs by the number of rows."},
    ELEMENTWISE("MSELoss", squared, NO_WEIGHTS, "`mse_loss`: `(input - target)^2`.", REDUCTION),
    ELEMENTWISE("L1Loss", absolute, NO_WEIGHTS, "`l1_loss`: `|input - target|`.", REDUCTION),
    ELEMENTWISE("HuberLoss", huber, NO_WEIGHTS,
                "`huber_loss`: with `e = |input - target|`, `e^2 / 2` up to `delta`, and `delta * "
                "(e - delta / 2)` beyond.",
                REDUCTION, {"delta", FRIT_ATTR_FLOAT, 1}),
    ELEMENTWISE("KLDivLoss", divergence, NO_WEIGHTS,
                "`kl_div`: `target * (log(target) - input)`, which is 0 for a target of 0; with "
                "`log_target`, `exp(target) * (target - input)`. The reduction `batchmean` divides "
                "the sum by the first size.",
                {"reduction", FRIT_ATTR_STRING, .choices = {"mean", "sum", "none", "batchmean"}},
                {"log_target"}),
    ELEMENTWISE("BinaryCrossEntropy", binary, ONE_WEIGHT,
                "`binary_cross_entropy`: `-weight * (target * log(input) + (1 - target) * log(1 - "
                "input))`, where no logarithm is below -100. An input or target that is not from 0 "
                "to 1 is an error.",
                REDUCTION),
    ELEMENTWISE("BinaryCrossEntropyWithLogits", logistic, TWO_WEIGHTS,
                "`binary_cross_entropy_with_logits`: `weight * (pos_weight * target * "
                "softplus(-input) + (1 - target) * softplus(input))`.",
                REDUCTION),
    {0},
};
