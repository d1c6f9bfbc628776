/* Arithmetic and mathematical functions, element by element. */
#include "expr/elementary.h"
#include "expr/wide.h"
#include "ops/common.h"

#include <math.h>

#define UNARY(name, function)                                                                      \
    static expr name(const expr in[]) { return function(in[0]); }
#define BINARY(name, function)                                                                     \
    static expr name(const expr in[]) { return function(in[0], in[1]); }
#define INLINE_IN_F32(name)                                                                        \
    static expr name##_of(const expr in[]) {                                                       \
        return in[0]->type == FRIT_F32 ? inline_##name(in[0])                                      \
                                       : call_libm(LIBM_##name, in[0], NULL);                      \
    }

static expr inline_log1p(expr x) {
    return choose(less(x, number(x, INFINITY)), log_one_plus(x), x);
}

// clang-format off
BINARY(sum_of, add) BINARY(difference_of, sub) BINARY(product_of, mul)
BINARY(larger_of, maximum) BINARY(smaller_of, minimum)
UNARY(abs_of, absolute) UNARY(negative_of, negate) UNARY(reciprocal_of, reciprocal)
UNARY(floor_of, round_down) UNARY(ceil_of, round_up) UNARY(round_of, round_even)
UNARY(sqrt_of, square_root) UNARY(exp_of, exponential) UNARY(log_of, logarithm)
UNARY(sin_of, sine) UNARY(cos_of, cosine) UNARY(tanh_of, hyperbolic_tangent)
UNARY(erf_of, error_function)
INLINE_IN_F32(tan) INLINE_IN_F32(asin) INLINE_IN_F32(acos) INLINE_IN_F32(atan)
INLINE_IN_F32(sinh) INLINE_IN_F32(cosh) INLINE_IN_F32(asinh) INLINE_IN_F32(acosh)
INLINE_IN_F32(atanh) INLINE_IN_F32(log1p) INLINE_IN_F32(expm1)
    // clang-format on

    static expr sign_of(const expr in[]) {
    expr x = in[0];
    return choose(less(zero_like(x), x), one_like(x), choose(is_negative(x), integer(x, -1), x));
}

static expr quotient_of(const expr in[]) { return divide(in[0], checked_divisor(in[1])); }

/* The remainder has the sign of the dividend with fmod, and of the divisor without. */
static expr remainder_of(const expr in[]) {
    expr b = in[1], rest = rem(in[0], checked_divisor(b));
    if (is_true(in[2])) return rest;
    expr zero = zero_like(b);
    if (dtype_is_float(b->type)) zero = choose(is_negative(b), number(b, -0.0), zero);
    expr moved = choose(differ(is_negative(rest), is_negative(b)), add(rest, b), rest);
    return choose(is_zero(rest), zero, moved);
}

/* By squaring, so that it is exact and wraps. A constant exponent folds to a few products. */
static expr integer_power(expr base, expr exponent) {
    expr power = one_like(base), factor = base;
    for (int bit = 0; bit < 8 * dtype_size(exponent->type); bit++, factor = square(factor)) {
        expr digit = both(shift_right(exponent, integer(exponent, bit)), one_like(exponent));
        power = choose(is_zero(digit), power, mul(power, factor));
    }
    expr is_fraction = both(is_negative(exponent), not_equal(absolute(base), one_like(base)));
    return choose(is_fraction, zero_like(base), power);
}

static expr power_of(const expr in[]) {
    expr x = in[0], y = in[1];
    if (!dtype_is_float(x->type))
        return dtype_is_float(y->type) ? call_libm(LIBM_pow, x, y) : integer_power(x, y);
    expr exponent = cast(y, FRIT_F64);
    if (is_number(exponent, 0)) return one_like(x);
    if (is_number(exponent, 1)) return x;
    if (is_number(exponent, 2)) return square(x);
    if (is_number(exponent, 3)) return mul(square(x), x);
    if (is_number(exponent, -1)) return reciprocal(x);
    /* Unlike sqrt, pow gives +0 for -0 and +inf for -inf. */
    if (is_number(exponent, 0.5))
        return absolute(choose(equal(x, number(x, -INFINITY)), x, square_root(x)));
    return x->type == FRIT_F32 && y->type == FRIT_F32 ? inline_pow(x, y)
                                                      : call_libm(LIBM_pow, x, y);
}

static void lower_mean(op_call *call) {
    buffer *sum = fold_inputs(call, sum_of, dtype_computed(call->dtype));
    stage *s = stage_begin(call->r, sum->shape);
    expr total = load(sum, s->index);
    give(call, stage_end(s, call->dtype, divide(total, integer(total, call->input_count))));
}

#define MANY_TO(output) .inputs = {{"data_0", .use = FRIT_VARIADIC}}, .outputs = {output}

const op_def arithmetic_ops[] = {
    {"Add", .commutes = true, A_B_TO_C, .types = NUMBERS, .pointwise = sum_of},
    {"Sub", A_B_TO_C, .types = NUMBERS, .pointwise = difference_of},
    {"Mul", .commutes = true, A_B_TO_C, .types = NUMBERS, .pointwise = product_of},
    {"Div", A_B_TO_C, .types = NUMBERS, .pointwise = quotient_of},
    {"Mod", A_B_TO_C, .types = NUMBERS, .attributes = {{"fmod"}}, .pointwise = remainder_of},
    {"Pow", .inputs = {{"X"}, {"Y", NUMBERS}}, .outputs = {"Z"}, .types = FLOATS | INDICES,
     .pointwise = power_of},
    {"Max", .commutes = true, MANY_TO("max"), .types = NUMBERS, .pointwise = larger_of},
    {"Min", .commutes = true, MANY_TO("min"), .types = NUMBERS, .pointwise = smaller_of},
    {"Sum", .commutes = true, MANY_TO("sum"), .types = FLOATS, .pointwise = sum_of},
    {"Mean", .axes = AXES_OF_ALL, MANY_TO("mean"), .types = FLOATS, .lower = lower_mean},
    {"Abs", X_TO_Y, .types = NUMBERS, .pointwise = abs_of},
    {"Neg", X_TO_Y, .types = FLOATS | SIGNED, .pointwise = negative_of},
    {"Sign", INPUT_TO_OUTPUT, .types = NUMBERS, .pointwise = sign_of},
    {"Reciprocal", X_TO_Y, .types = FLOATS, .pointwise = reciprocal_of},
    {"Floor", X_TO_Y, .types = FLOATS, .pointwise = floor_of},
    {"Ceil", X_TO_Y, .types = FLOATS, .pointwise = ceil_of},
    {"Round", X_TO_Y, .types = FLOATS, .pointwise = round_of},
    {"Sqrt", X_TO_Y, .types = FLOATS, .pointwise = sqrt_of},
    {"Exp", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = exp_of},
    {"Expm1", .since = 29, INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = expm1_of},
    {"Log", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = log_of},
    {"Log1p", .since = 29, INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = log1p_of},
    {"Erf", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = erf_of},
    {"Sin", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = sin_of},
    {"Cos", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = cos_of},
    {"Tan", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = tan_of},
    {"Asin", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = asin_of},
    {"Acos", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = acos_of},
    {"Atan", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = atan_of},
    {"Sinh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = sinh_of},
    {"Cosh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = cosh_of},
    {"Tanh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = tanh_of},
    {"Asinh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = asinh_of},
    {"Acosh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = acosh_of},
    {"Atanh", INPUT_TO_OUTPUT, .types = FLOATS, .pointwise = atanh_of},
    {0},
};
