/* Activation functions. */
#include "ops/activation.h"

/* e^x - 1 for x <= 0, without the cancellation near 0. */
static expr exp_minus_one(expr x) {
    expr t = hyperbolic_tangent(times_real(x, 0.5));
    return divide(add(t, t), one_minus(t));
}

static expr leaky(expr x, expr slope) { return choose(is_negative(x), mul(x, slope), x); }
static expr unit_ramp(expr x) { return clamp(x, zero_like(x), one_like(x)); }

static expr relu(const expr in[]) { return maximum(in[0], zero_like(in[0])); }
static expr leaky_relu(const expr in[]) { return leaky(in[0], in[1]); }
static expr logistic(const expr in[]) { return sigmoid(in[0]); }
static expr hard_sigmoid(const expr in[]) { return unit_ramp(add(mul(in[0], in[1]), in[2])); }
static expr softsign(const expr in[]) { return divide(in[0], plus(absolute(in[0]), 1)); }
static expr swish(const expr in[]) { return mul(in[0], sigmoid(mul(in[0], in[1]))); }
static expr swiglu(const expr in[]) { return mul(swish((expr[]){in[0], in[2]}), in[1]); }

static expr thresholded_relu(const expr in[]) {
    return choose(less(in[1], in[0]), in[0], zero_like(in[0]));
}

static expr hard_swish(const expr in[]) {
    expr x = in[0];
    return mul(x, hard_sigmoid((expr[]){x, number(x, 1.0 / 6), number(x, 0.5)}));
}

static expr elu(const expr in[]) {
    return choose(is_negative(in[0]), mul(in[1], exp_minus_one(in[0])), in[0]);
}

static expr selu(const expr in[]) { return mul(in[2], elu(in)); }

/* With a negative alpha the exponent is positive, where exp_minus_one does not hold. */
static expr celu(const expr in[]) {
    expr x = in[0], alpha = in[1], exponent = divide(x, alpha);
    expr grown = alpha->value.f > 0 ? exp_minus_one(exponent) : plus(exponential(exponent), -1);
    return choose(is_negative(x), mul(alpha, grown), x);
}

/* log(1 + e^x), with an exponential that cannot overflow. */
static expr softplus(const expr in[]) {
    return add(relu(in), log_one_plus(exponential(negate(absolute(in[0])))));
}

static expr mish(const expr in[]) { return mul(in[0], hyperbolic_tangent(softplus(in))); }

static expr gelu(const expr in[]) {
    expr x = in[0];
    if (!is_true(in[1])) return mul(times_real(x, 0.5), one_plus_erf(x));
    return mul(x, sigmoid(gelu_logit(x)));
}

static expr geglu(const expr in[]) { return mul(gelu((expr[]){in[0], in[2]}), in[1]); }

static expr shrink(const expr in[]) {
    expr x = as_float(in[0]), bias = in[1], limit = in[2];
    expr above = choose(less(limit, x), sub(x, bias), zero_like(x));
    return cast(choose(less(x, negate(limit)), add(x, bias), above), in[0]->type);
}

static expr clip(const expr in[]) {
    expr raised = in[1] ? maximum(in[0], in[1]) : in[0];
    return in[2] ? minimum(raised, in[2]) : raised;
}

const op_def activation_ops[] = {
    {"Relu", X_TO_Y, .types = FLOATS | SIGNED, .pointwise = relu},
    {"LeakyRelu", X_TO_Y, .types = FLOATS, .attributes = {LEAKY_RELU_ATTRIBUTES},
     .pointwise = leaky_relu},
    {"PRelu", .inputs = {{"X"}, {"slope"}}, .outputs = {"Y"}, .types = NUMBERS,
     .pointwise = leaky_relu},
    {"ThresholdedRelu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)},
     .pointwise = thresholded_relu},
    {"Elu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = elu},
    {"Selu", X_TO_Y, .types = FLOATS, .attributes = {SELU_ATTRIBUTES}, .pointwise = selu},
    {"Celu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = celu},
    {"Sigmoid", X_TO_Y, .types = FLOATS, .pointwise = logistic},
    {"HardSigmoid", X_TO_Y, .types = FLOATS, .attributes = {HARD_SIGMOID_ATTRIBUTES},
     .pointwise = hard_sigmoid},
    {"Swish", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = swish},
    {"SwiGLU", .since = 28, .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {ALPHA(1)}, .pointwise = swiglu},
    {"HardSwish", X_TO_Y, .types = FLOATS, .pointwise = hard_swish},
    {"Softsign", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = softsign},
    {"Softplus", X_TO_Y, .types = FLOATS, .pointwise = softplus},
    {"Mish", X_TO_Y, .types = FLOATS, .pointwise = mish},
    {"Gelu", X_TO_Y, .types = FLOATS, .attributes = {GELU_ATTRIBUTES}, .pointwise = gelu},
    {"GeGLU", .since = 29, .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {GELU_ATTRIBUTES}, .pointwise = geglu},
    {"Shrink", INPUT_TO_OUTPUT, .types = NUMBERS,
     .attributes = {{"bias", FRIT_ATTR_FLOAT}, {"lambd", FRIT_ATTR_FLOAT, 0.5}},
     .pointwise = shrink},
    {"Clip", .inputs = {{"input"}, {"min", .use = FRIT_OPTIONAL}, {"max", .use = FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = NUMBERS, .pointwise = clip},
    {0},
};
