/* Plain series, each within 4 ULP whether or not FMA rounds its product. */
#include "expr/wide.h"

#include "expr/elementary.h"

#include <math.h>

enum { TERMS_FOR_F32 = 6, TERMS_FOR_F64 = 12 };

/* Doubles near it are 1 apart, so adding it both rounds and leaves the integer in the low bits. */
static const double ROUNDER = 0x1.8p52 + F64_BIAS;

static expr widened(expr x) { return cast(x, FRIT_F64); }
static expr narrowed(expr x) { return cast(x, FRIT_F32); }

/* ---- exp and its relatives ---- */

static expr power_of_two(expr exponent_with_rounder) {
    expr bits = bitcast(exponent_with_rounder, FRIT_U64);
    return bitcast(shift_left(bits, integer(bits, F64_FRACTION_BITS)), FRIT_F64);
}

/* e^x = 2^n (1 + excess) */
typedef struct growth {
    expr n_with_rounder, excess;
} growth;

static growth growth_of(expr x, int terms) {
    static const double c[TERMS_FOR_F64] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    /* The first part of ln 2 is short, so that its product with n is exact. */
    const double ln2_head = 0x1.62e42feep-1, ln2_tail = 0x1.a39ef35793c76p-33;
    expr rounder = number(x, ROUNDER), sum = multiply_add(x, number(x, M_LOG2E), rounder);
    expr n = sub(sum, rounder), r = multiply_add(n, number(x, -ln2_head), x);
    r = multiply_add(n, number(x, -ln2_tail), r);
    return (growth){sum, multiply_add(mul(r, r), polynomial_at(r, 1, terms, c), r)};
}

/* e^x - less, for an x of which 2^n is normal. */
static expr exp_minus(expr x, double less, int terms) {
    growth parts = growth_of(x, terms);
    expr scale = power_of_two(parts.n_with_rounder);
    return multiply_add(scale, parts.excess, sub(scale, number(x, less)));
}

/* It saturates well beyond the range of f32. */
static expr rough_exp_minus(expr x, double less) {
    return exp_minus(limited(x, -140, 140), less, TERMS_FOR_F32);
}

/* One double cannot hold 2^n for all n, so this multiplies by two halves. */
expr wide_exp(expr x) {
    x = limited(x, -750, 710);
    growth parts = growth_of(x, TERMS_FOR_F64);
    expr rounder = number(x, ROUNDER), half = multiply_add(x, number(x, M_LOG2E / 2), rounder);
    expr rest = sub(parts.n_with_rounder, sub(half, rounder));
    return mul(mul(add(parts.excess, number(x, 1)), power_of_two(half)), power_of_two(rest));
}

expr wide_tanh(expr x) {
    expr a = minimum(absolute(x), number(x, 20)), e = exp_minus(add(a, a), 1, TERMS_FOR_F64);
    return with_sign_of(x, divide(e, add(e, number(x, 2))));
}

expr inline_expm1(expr x) { return with_sign_of(x, narrowed(rough_exp_minus(widened(x), 1))); }

expr inline_sinh(expr x) {
    expr e = rough_exp_minus(widened(absolute(x)), 1);
    return with_sign_of(x, narrowed(mul(add(e, divide(e, add(e, number(e, 1)))), number(e, 0.5))));
}

expr inline_cosh(expr x) {
    expr e = rough_exp_minus(widened(x), 0), half = number(e, 0.5);
    return narrowed(multiply_add(e, half, divide(half, e)));
}

/* ---- log and its relatives ---- */

/* By the series of atanh. It is good for f32, and takes no subnormal f64. */
static expr rough_log(expr x) {
    static const double c[] = {1, 1. / 3, 1. / 5, 1. / 7, 1. / 9, 1. / 11};
    expr bits = bitcast(x, FRIT_I64), root_half = bitcast(number(x, M_SQRT1_2), FRIT_I64),
         above = sub(bits, root_half);
    expr m =
        bitcast(add(both(above, integer(bits, (INT64_C(1) << F64_FRACTION_BITS) - 1)), root_half),
                FRIT_F64);
    expr n = widened(cast(shift_right(above, integer(bits, F64_FRACTION_BITS)), FRIT_I32));
    expr zero = number(x, 0), s = divide(sub(m, number(x, 1)), add(m, number(x, 1)));
    expr inside = multiply_add(s, POLYNOMIAL(mul(s, s), 2, c), mul(n, number(x, M_LN2)));
    return choose(less(zero, x), choose(less(x, number(x, INFINITY)), inside, x),
                  choose(equal(x, zero), number(x, -INFINITY), number(x, NAN)));
}

/* For an odd function that starts as x, whose digits a sum with 1 would lose. */
static expr odd_from(expr x, expr wide_magnitude) {
    return choose(less(absolute(x), number(x, 0x1p-13)), x,
                  with_sign_of(x, narrowed(wide_magnitude)));
}

expr inline_asinh(expr x) {
    expr a = widened(absolute(x));
    return odd_from(x, rough_log(add(a, square_root(multiply_add(a, a, number(a, 1))))));
}

expr inline_acosh(expr x) {
    expr a = widened(x), root = square_root(multiply_add(a, absolute(a), number(a, -1)));
    return narrowed(rough_log(add(a, root)));
}

expr inline_atanh(expr x) {
    expr a = widened(absolute(x)), one = number(a, 1);
    return odd_from(x, mul(rough_log(divide(add(one, a), sub(one, a))), number(a, 0.5)));
}

expr inline_pow(expr x, expr y) {
    expr a = absolute(x), zero = number(x, 0), infinity = number(x, INFINITY);
    expr ordinary = both(less(zero, a), less(a, infinity));
    expr size = narrowed(rough_exp_minus(mul(widened(y), rough_log(widened(a))), 0));
    size = choose(either(equal(y, zero), equal(x, number(x, 1))), number(x, 1), size);
    size = choose(both(equal(a, number(x, 1)), equal(absolute(y), infinity)), a, size);
    expr half = mul(y, number(y, 0.5)), whole = equal(round_even(y), y),
         odd = both(whole, not_equal(round_even(half), half));
    expr undefined = both(both(ordinary, less(x, zero)), invert(whole));
    return choose(undefined, number(x, NAN), choose(odd, with_sign_of(x, size), size));
}
