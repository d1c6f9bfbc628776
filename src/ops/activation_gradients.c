/* Gradients of elementwise functions. */
#include "ops/activation.h"
#include "ops/gradients.h"

static expr is_at_most_zero(expr x) { return less_equal(x, zero_like(x)); }

/* Not a product: what is cut off gives 0 even if its gradient is infinite. */
static expr unless(expr cut_off, expr gradient) {
    return choose(cut_off, zero_like(gradient), gradient);
}

static expr is_saturated(expr x, double top) {
    return either(is_at_most_zero(x), less_equal(number(x, top), x));
}

/* ---- From the function's input: `in` has the gradient, then that ---- */

/* As in TensorFlow, NaN is not positive, and so passes no gradient. */
static expr relu_grad(const expr in[]) {
    return choose(less(zero_like(in[1]), in[1]), in[0], zero_like(in[0]));
}
static expr relu6_grad(const expr in[]) {
    return unless(less_equal(integer(in[1], 6), in[1]), relu_grad(in));
}
static expr thresholded_relu_grad(const expr in[]) {
    return unless(less_equal(in[1], in[2]), in[0]);
}
static expr softplus_grad(const expr in[]) { return mul(in[0], sigmoid(in[1])); }
static expr softsign_grad(const expr in[]) {
    return divide(in[0], square(plus(absolute(in[1]), 1)));
}

static expr leaky_relu_grad(const expr in[]) {
    return choose(less(zero_like(in[1]), in[1]), in[0], mul(in[0], in[2]));
}

static expr celu_grad(const expr in[]) {
    return choose(is_at_most_zero(in[1]), mul(in[0], exponential(divide(in[1], in[2]))), in[0]);
}

static expr hard_sigmoid_grad(const expr in[]) {
    return unless(is_saturated(add(mul(in[1], in[2]), in[3]), 1), mul(in[0], in[2]));
}

static expr hard_swish_grad(const expr in[]) {
    expr x = in[1], ramp = mul(in[0], multiply_add(x, number(x, 1.0 / 3), number(x, 0.5)));
    return unless(less_equal(x, integer(x, -3)), choose(less_equal(integer(x, 3), x), in[0], ramp));
}

static expr clip_grad(const expr in[]) {
    expr raised = in[2] ? unless(invert(less_equal(in[2], in[1])), in[0]) : in[0];
    return in[3] ? unless(invert(less_equal(in[1], in[3])), raised) : raised;
}

/* The slope of x * sigmoid(u), where `rate` is x * du/dx. The rate may overflow where the sigmoid
 * is flat. */
static expr gated_slope(expr u, expr rate) {
    expr gate = sigmoid(u), bend = mul(gate, one_minus(gate));
    return add(gate, unless(is_zero(bend), mul(bend, rate)));
}

static expr swish_grad(const expr in[]) {
    expr u = mul(in[1], in[2]);
    return mul(in[0], gated_slope(u, u));
}

static expr gelu_grad(const expr in[]) {
    expr x = in[1];
    if (is_true(in[2])) {
        expr cubic = mul(x, plus(times_real(square(x), 3 * GELU_CUBIC), 1));
        return mul(in[0], gated_slope(gelu_logit(x), times_real(cubic, GELU_GAIN)));
    }
    expr density = times_real(exponential(times_real(square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    return mul(in[0], multiply_add(x, density, times_real(one_plus_erf(x), 0.5)));
}

/* With e = e^x and n = e * (e + 2), tanh(softplus(x)) is n / (n + 2), so one exponential serves.
 * From FLAT on the slope rounds to 1 in f64, and up to there n is finite in f32. */
static expr mish_grad(const expr in[]) {
    enum { FLAT = 25 };
    expr x = minimum(in[1], integer(in[1], FLAT)), e = exponential(x), n = mul(e, plus(e, 2));
    expr inverse = reciprocal(plus(n, 2)), bend = times(mul(mul(e, plus(e, 1)), inverse), 4);
    return mul(in[0], mul(multiply_add(x, bend, n), inverse));
}

static void lower_prelu_grad(op_call *call) {
    const buffer *gradients = call->in[0], *features = call->in[1], *slope = call->in[2];
    require_shape(call, 0, features->shape);
    require_broadcasts_to(slope, features);
    stage *s = stage_begin(call->r, features->shape);
    expr in[] = {load(gradients, s->index), load(features, s->index), load_at(s, slope)};
    give(call, stage_end(s, call->dtype, leaky_relu_grad(in)));

    s = stage_begin(call->r, features->shape);
    expr x = load(features, s->index);
    expr term = unless(less(zero_like(x), x), mul(load(gradients, s->index), x));
    give(call, summed_to(stage_end(s, term->type, term), slope));
}

/* ---- From the function's output ---- */

static expr selu_grad(const expr in[]) {
    expr y = in[1], alpha = in[2], gamma = in[3];
    if (!(alpha->value.f > 0 && gamma->value.f > 0))
        fail(expr_arena(y), FRIT_UNSUPPORTED,
             "its attributes must be positive, or the output does not tell the sign of the input");
    return mul(in[0], choose(is_negative(y), add(y, mul(alpha, gamma)), gamma));
}

static expr elu_grad(const expr in[]) {
    return selu_grad((expr[]){in[0], in[1], in[2], one_like(in[2])});
}

/* These have the output first. */
static expr sigmoid_grad(const expr in[]) { return mul(in[1], mul(in[0], one_minus(in[0]))); }
static expr tanh_grad(const expr in[]) { return mul(in[1], one_minus(square(in[0]))); }
static expr sqrt_grad(const expr in[]) { return divide(times_real(in[1], 0.5), in[0]); }
static expr reciprocal_grad(const expr in[]) { return negate(mul(mul(in[1], in[0]), in[0])); }
static expr rsqrt_grad(const expr in[]) { return mul(reciprocal_grad(in), times_real(in[0], 0.5)); }

#define FROM(port)                                                                                 \
    .domain = "frit", .inputs = {{"gradients"}, {port}}, .outputs = {"backprops"}, .types = FLOATS
#define Y_DY_TO_Z .domain = "frit", .inputs = {{"y"}, {"dy"}}, .outputs = {"z"}, .types = FLOATS

const op_def activation_gradients_ops[] = {
    {"ReluGrad", FROM("features"), .pointwise = relu_grad,
     .doc = "TensorFlow's: `gradients` where `features > 0`, and else 0."},
    {"Relu6Grad", FROM("features"), .pointwise = relu6_grad,
     .doc = "TensorFlow's: `gradients` where `0 < features < 6`, and else 0."},
    {"LeakyReluGrad", FROM("features"), .attributes = {LEAKY_RELU_ATTRIBUTES},
     .pointwise = leaky_relu_grad,
     .doc = "TensorFlow's: `gradients` where `features > 0`, and else `alpha * gradients`. The "
            "default of `alpha` is ONNX's, where TensorFlow has 0.2."},
    {"PReluGrad", .domain = "frit", .axes = AXES_OF_FIRST,
     .inputs = {{"gradients"}, {"features"}, {"slope"}},
     .outputs = {"backprops", "slope_backprops"}, .types = FLOATS, .lower = lower_prelu_grad,
     .doc = "As in PyTorch: `backprops` is `gradients` where `features > 0`, and else `slope * "
            "gradients`. `slope_backprops` sums `gradients * features` over the other places, to "
            "the shape of `slope`. Only `slope` broadcasts."},
    {"ThresholdedReluGrad", FROM("features"), .attributes = {ALPHA(1)},
     .pointwise = thresholded_relu_grad,
     .doc = "As in PyTorch: `gradients` where `features > alpha`, and else 0."},
    {"EluGrad", FROM("outputs"), .attributes = {ALPHA(1)}, .pointwise = elu_grad,
     .doc = "TensorFlow's, from the result of Elu: `gradients * (outputs + alpha)` where `outputs "
            "< 0`, and else `gradients`. `alpha` must be positive."},
    {"SeluGrad", FROM("outputs"), .attributes = {SELU_ATTRIBUTES}, .pointwise = selu_grad,
     .doc = "TensorFlow's, from the result of Selu: `gradients * (outputs + alpha * gamma)` where "
            "`outputs < 0`, and else `gradients * gamma`. Both attributes must be positive."},
    {"CeluGrad", FROM("features"), .attributes = {ALPHA(1)}, .pointwise = celu_grad,
     .doc = "As in PyTorch: `gradients` where `features > 0`, and else `gradients * exp(features / "
            "alpha)`."},
    {"HardSigmoidGrad", FROM("features"), .attributes = {HARD_SIGMOID_ATTRIBUTES},
     .pointwise = hard_sigmoid_grad,
     .doc =
         "As in PyTorch: `alpha * gradients` where `0 < alpha * features + beta < 1`, and else 0."},
    {"HardSwishGrad", FROM("features"), .pointwise = hard_swish_grad,
     .doc = "As in PyTorch: 0 where `features <= -3`, `gradients` where `features >= 3`, and "
            "`gradients * (features / 3 + 0.5)` between."},
    {"SwishGrad", FROM("features"), .attributes = {ALPHA(1)}, .pointwise = swish_grad,
     .doc = "As for PyTorch's SiLU: `gradients * s * (1 + u * (1 - s))`, with `u = alpha * "
            "features` and `s = sigmoid(u)`."},
    {"MishGrad", FROM("features"), .pointwise = mish_grad,
     .doc = "As in PyTorch: `gradients * (t + features * sigmoid(features) * (1 - t * t))`, with "
            "`t = tanh(softplus(features))`."},
    {"GeluGrad", FROM("features"), .attributes = {GELU_ATTRIBUTES}, .pointwise = gelu_grad,
     .doc = "As in PyTorch: `gradients` times the derivative at `features` of Gelu, in the form "
            "that `approximate` names."},
    {"SoftplusGrad", FROM("features"), .pointwise = softplus_grad,
     .doc = "TensorFlow's: `gradients * sigmoid(features)`, with broadcasting both ways."},
    {"SoftsignGrad", FROM("features"), .pointwise = softsign_grad,
     .doc = "TensorFlow's: `gradients / (1 + abs(features))^2`."},
    {"ClipGrad", .domain = "frit",
     .inputs = {{"gradients"},
                {"features"},
                {"min", .use = FRIT_OPTIONAL},
                {"max", .use = FRIT_OPTIONAL}},
     .outputs = {"backprops"}, .types = FLOATS, .pointwise = clip_grad,
     .doc = "As for TensorFlow's ClipByValue: `gradients` where `min <= features <= max`, and else "
            "0."},
    {"SigmoidGrad", Y_DY_TO_Z, .pointwise = sigmoid_grad,
     .doc = "TensorFlow's, from `y = sigmoid(x)`: `dy * y * (1 - y)`."},
    {"TanhGrad", Y_DY_TO_Z, .pointwise = tanh_grad,
     .doc = "TensorFlow's, from `y = tanh(x)`: `dy * (1 - y * y)`."},
    {"SqrtGrad", Y_DY_TO_Z, .pointwise = sqrt_grad,
     .doc = "TensorFlow's, from `y = sqrt(x)`: `0.5 * dy / y`."},
    {"RsqrtGrad", Y_DY_TO_Z, .pointwise = rsqrt_grad,
     .doc = "TensorFlow's, from `y = 1 / sqrt(x)`: `-0.5 * dy * y^3`."},
    {"ReciprocalGrad", Y_DY_TO_Z, .pointwise = reciprocal_grad,
     .doc = "TensorFlow's, from `y = 1 / x`: `-dy * y * y`."},
    {0},
};
