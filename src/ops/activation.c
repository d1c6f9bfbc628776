/* Activation functions and their gradients. */
#include "ops/common.h"

#include <math.h>

static expr scaled(expr x, double factor) { return mul(x, number(x, factor)); }

/* e^x - 1 for x <= 0, without the cancellation near 0. */
static expr exp_minus_one(expr x) {
    expr t = hyperbolic_tangent(scaled(x, 0.5));
    return divide(add(t, t), sub(one_like(t), t));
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

/* d/dx log(1 + e^x) is sigmoid(x). */
static expr softplus_grad(const expr in[]) { return mul(in[0], sigmoid(in[1])); }

static expr relu_grad(const expr in[]) {
    return choose(less_equal(in[1], zero_like(in[1])), zero_like(in[0]), in[0]);
}

static expr mish(const expr in[]) { return mul(in[0], hyperbolic_tangent(softplus(in))); }

static expr gelu(const expr in[]) {
    expr x = in[0];
    if (!is_true(in[1])) return mul(scaled(x, 0.5), plus(error_function(scaled(x, M_SQRT1_2)), 1));
    /* (1 + tanh u) / 2 is sigmoid(2u). */
    expr cubic = mul(x, plus(scaled(square(x), 0.044715), 1));
    return mul(x, sigmoid(scaled(cubic, M_2_SQRTPI * M_SQRT2)));
}

static expr shrink(const expr in[]) {
    expr x = as_float(in[0]), bias = in[1], limit = in[2];
    expr above = choose(less(limit, x), sub(x, bias), zero_like(x));
    return cast(choose(less(x, negate(limit)), add(x, bias), above), in[0]->type);
}

static expr clip(const expr in[]) {
    expr raised = in[1] ? maximum(in[0], in[1]) : in[0];
    return in[2] ? minimum(raised, in[2]) : raised;
}

#define ALPHA(fallback) {"alpha", FRIT_ATTR_FLOAT, fallback}

const op_def activation_ops[] = {
    {"Relu", X_TO_Y, .types = FLOATS | SIGNED, .pointwise = relu},
    {"LeakyRelu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(0.01F)}, .pointwise = leaky_relu},
    {"PRelu", .inputs = {{"X"}, {"slope"}}, .outputs = {"Y"}, .types = NUMBERS,
     .pointwise = leaky_relu},
    {"ThresholdedRelu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)},
     .pointwise = thresholded_relu},
    {"Elu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = elu},
    {"Selu", X_TO_Y, .types = FLOATS,
     .attributes = {ALPHA(1.67326324F), {"gamma", FRIT_ATTR_FLOAT, 1.05070099F}},
     .pointwise = selu},
    {"Celu", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = celu},
    {"Sigmoid", X_TO_Y, .types = FLOATS, .pointwise = logistic},
    {"HardSigmoid", X_TO_Y, .types = FLOATS,
     .attributes = {ALPHA(0.2F), {"beta", FRIT_ATTR_FLOAT, 0.5}}, .pointwise = hard_sigmoid},
    {"Swish", X_TO_Y, .types = FLOATS, .attributes = {ALPHA(1)}, .pointwise = swish},
    {"SwiGLU", .since = 28, .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {ALPHA(1)}, .pointwise = swiglu},
    {"HardSwish", X_TO_Y, .types = FLOATS, .pointwise = hard_swish},
    {"Softsign", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = softsign},
    {"Softplus", X_TO_Y, .types = FLOATS, .pointwise = softplus},
    {"SoftplusGrad", .domain = "frit", .inputs = {{"gradients"}, {"features"}},
     .outputs = {"backprops"}, .types = FLOATS, .pointwise = softplus_grad},
    {"ReluGrad", .domain = "frit", .inputs = {{"gradients"}, {"features"}},
     .outputs = {"backprops"}, .types = FLOATS, .pointwise = relu_grad},
    {"Mish", X_TO_Y, .types = FLOATS, .pointwise = mish},
    {"Gelu", X_TO_Y, .types = FLOATS,
     .attributes = {{"approximate", FRIT_ATTR_STRING, .choices = {"none", "tanh"}}},
     .pointwise = gelu},
    {"Shrink", INPUT_TO_OUTPUT, .types = NUMBERS,
     .attributes = {{"bias", FRIT_ATTR_FLOAT}, {"lambd", FRIT_ATTR_FLOAT, 0.5}},
     .pointwise = shrink},
    {"Clip", .inputs = {{"input"}, {"min", .use = FRIT_OPTIONAL}, {"max", .use = FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = NUMBERS, .pointwise = clip},
    {0},
};
