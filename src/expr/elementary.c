/* The elementary functions in f32, each in the fewest vector instructions that stay within 4 ULP,
 * whether or not FMA rounds its product. tools/fit_math.py gives the coefficients. */
#include "expr/elementary.h"

#include <math.h>

expr polynomial_at(expr x, double scale, int count, const double c[]) {
    expr sum = number(x, scale * c[count - 1]);
    for (int i = count - 2; i >= 0; i--) sum = multiply_add(sum, x, number(x, scale * c[i]));
    return sum;
}

expr limited(expr x, double low, double high) {
    return minimum(maximum(x, number(x, low)), number(x, high));
}

expr with_sign_of(expr x, expr magnitude) {
    frit_dtype whole = x->type == FRIT_F32 ? FRIT_U32 : FRIT_U64;
    expr sign = both(bitcast(x, whole), bitcast(number(x, -0.0), whole));
    return bitcast(either(bitcast(magnitude, whole), sign), x->type);
}

/* ---- Powers of two ---- */

typedef struct power {
    expr exponent; /* a whole number */
    expr field;    /* exponent + bias, as a u32 that is shifted to where a float's exponent lies */
} power;

/* Rounds `x * factor`. Floats near the constant are 1 apart, so adding it both rounds and leaves
 * the integer in the low bits. */
static power nearest_power(expr x, double factor, int bias) {
    expr offset = number(x, 0x1.8p23 + bias), sum = multiply_add(x, number(x, factor), offset);
    expr bits = bitcast(sum, FRIT_U32);
    return (power){sub(sum, offset), shift_left(bits, integer(bits, F32_FRACTION_BITS))};
}

/* One float cannot hold 2^n for all n, so this multiplies by two factors, of which the second is
 * 2^100 or 2^-100. `n` has twice the usual bias, and `sign` has its sign unless it is 0. */
static expr scale_in_two_steps(expr a, power n, expr sign) {
    expr sign_bits = bitcast(sign, FRIT_I32), negative = less(sign_bits, integer(sign_bits, 0));
    expr coarse = choose(negative, number(a, 0x1p-100), number(a, 0x1p100));
    expr fine = bitcast(sub(n.field, bitcast(coarse, FRIT_U32)), FRIT_F32);
    return mul(mul(a, fine), coarse);
}

expr inline_ldexp(expr a, expr b) {
    return scale_in_two_steps(a, nearest_power(b, 1, 2 * F32_BIAS), b);
}

/* ---- exp and its relatives ---- */

/* x - n ln 2. The first part of ln 2 is short, so that its product with n is exact. */
static expr reduced(expr x, power n) {
    const double ln2_head = 0x1.62e4p-1;
    expr r = multiply_add(n.exponent, number(x, -ln2_head), x);
    return multiply_add(n.exponent, number(x, ln2_head - M_LN2), r);
}

/* scale * e^r, for a reduced r. */
static expr small_exp(expr r, double scale) {
    static const double c[] = {1, 0.999999702, 0.499991506, 0.166676477, 0.0418978408, 0.008289719};
    return POLYNOMIAL(r, scale, c);
}

/* So far below the subnormals that processors do not slow down for the result, which is 0. */
static const double EXP_FLOOR = -187 * M_LN2;

/* A native scaling saturates by itself, and takes a NaN from n, if only the fraction is sane. */
expr inline_exp(expr x, native_math native) {
    if (!native.ldexp) x = limited(x, EXP_FLOOR, 89);
    power n = nearest_power(x, M_LOG2E, 2 * F32_BIAS);
    if (!native.ldexp) return scale_in_two_steps(small_exp(reduced(x, n), 1), n, x);
    expr r = expr_apply(OP_LIMIT, reduced(x, n), number(x, 0.5), NULL);
    return scale_by_power_of_two(small_exp(r, 1), n.exponent);
}

/* e^x / (1 + e^x), which is 1 from 18 on. Then 2^(n + 60) fits one float, and is 0 at the floor. */
expr inline_sigmoid(expr x, native_math native) {
    x = limited(x, EXP_FLOOR, 18);
    power n = nearest_power(x, M_LOG2E, F32_BIAS + 60);
    expr e = native.ldexp ? scale_by_power_of_two(small_exp(reduced(x, n), 1), n.exponent)
                          : mul(small_exp(reduced(x, n), 0x1p-60), bitcast(n.field, FRIT_F32));
    return divide(e, add(e, number(x, 1)));
}

/* With e^2x = s e^2r, where s is a power of two, and b = r / (1 - e^2r):
 * tanh x = t / (t - 2b), where t = (1 - s) b + s r. A plain rational function is two instructions
 * shorter, but its rounding errors add up where tanh is flat, and carry it past 1. */
static expr tanh_by_exp(expr x) {
    static const double c[] = {-0.5, 0.5, -0.166666254, 5.62201983e-08, 0.0110665374};
    x = limited(x, -10, 10);
    power n = nearest_power(x, 2 * M_LOG2E, F32_BIAS);
    expr s = bitcast(n.field, FRIT_F32), r = multiply_add(n.exponent, number(x, -M_LN2 / 2), x);
    expr b = POLYNOMIAL(r, 1, c);
    expr t = multiply_add(sub(number(x, 1), s), b, mul(s, r));
    return divide(t, multiply_add(b, number(x, -2), t));
}

/* Errors in t count double for negative x, which is too much without FMA. */
expr inline_tanh(expr x, native_math native) {
    return native.fma ? tanh_by_exp(x) : with_sign_of(x, tanh_by_exp(absolute(x)));
}

/* ---- erf ---- */

/* 1 - (1 - v/8)^8, for a polynomial v. Squaring shrinks v's errors where erf nears 1, and is done
 * on the distance from 1 so that small results keep their digits. */
expr inline_erf(expr x) {
    static const double c[] = {1.12837911,     0.557046175,   0.0166816339,    -0.0526104309,
                               -0.00165118882, 0.00422310364, -0.000754449691, 4.43561075e-05};
    expr a = minimum(absolute(x), number(x, 4)), v = mul(a, POLYNOMIAL(a, 1, c));
    static const double fourth_power[] = {-0.1875, 0x1p-6, -0x1p-11};
    v = multiply_add(mul(v, POLYNOMIAL(v, 1, fourth_power)), v, v); /* 2 - 2 (1 - v/8)^4 */
    return with_sign_of(x, multiply_add(mul(v, number(x, -0.25)), v, v));
}

/* ---- log ---- */

/* x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2. */
expr inline_log(expr x) {
    static const double c[] = {1,           -0.499999911, 0.333339453, -0.250017732,
                               0.199622348, -0.165703952, 0.149165004, -0.143071741,
                               0.0873768032};
    expr zero = number(x, 0), subnormal = less(x, number(x, 0x1p-126));
    expr bits = bitcast(mul(x, choose(subnormal, number(x, 0x1p23), number(x, 1))), FRIT_I32);
    expr root_half = bitcast(number(x, M_SQRT1_2), FRIT_I32), above = sub(bits, root_half);
    expr fraction = add(both(above, integer(bits, (1 << F32_FRACTION_BITS) - 1)), root_half);
    expr f = sub(bitcast(fraction, FRIT_F32), number(x, 1));
    expr n = cast(shift_right(above, integer(bits, F32_FRACTION_BITS)), FRIT_F32);
    n = sub(n, choose(subnormal, number(x, 23), zero));

    /* Infinity passes through n. */
    n = choose(less(x, number(x, INFINITY)), n, x);
    expr result = multiply_add(n, number(x, M_LN2), mul(f, POLYNOMIAL(f, 1, c)));
    expr outside = choose(equal(x, zero), number(x, -INFINITY), number(x, NAN));
    return choose(less(zero, x), result, outside);
}

/* ---- sin, cos and tan ---- */

/* x / 2 pi less the nearest whole number, in f64. All pieces of 1 / 2 pi but the last have 29 bits,
 * so their products with an f32 are exact, however many whole turns these hold. */
static expr turns_of(expr x) {
    static const double pieces[] = {0x1.45f306ep-3, -0x1.b1bbeadp-34, -0x1.80f62a1p-64,
                                    0x1.1f534dep-94, -0x1.f924eb53361dep-125};
    expr wide = cast(x, FRIT_F64), turns = NULL;
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        expr piece = number(wide, pieces[i]);
        turns = turns ? multiply_add(wide, piece, turns) : mul(wide, piece);
        turns = sub(turns, round_even(turns));
    }
    return turns;
}

/* For at most a quarter turn either way. */
static expr sine_of_turns(expr turns) {
    static const double c[] = {6.28318527382, -41.3416774832, 81.6022314996, -76.5749973233,
                               39.7109526881};
    return mul(turns, POLYNOMIAL(mul(turns, turns), 1, c));
}

static expr wide_sine(expr turns) {
    return sine_of_turns(
        multiply_add(limited(turns, -0.25, 0.25), number(turns, 2), negate(turns)));
}

static expr wide_cosine(expr turns) {
    return sine_of_turns(sub(number(turns, 0.25), absolute(turns)));
}

expr inline_sin(expr x) {
    return choose(equal(x, number(x, 0)), x, cast(wide_sine(turns_of(x)), FRIT_F32));
}

expr inline_cos(expr x) { return cast(wide_cosine(turns_of(x)), FRIT_F32); }

expr inline_tan(expr x) {
    expr turns = turns_of(x), ratio = divide(wide_sine(turns), wide_cosine(turns));
    return choose(equal(x, number(x, 0)), x, cast(ratio, FRIT_F32));
}

/* ---- The inverse functions ---- */

/* Past 1 it is the complement of that of the reciprocal. */
expr inline_atan(expr x) {
    static const double c[] = {1,
                               -0.333331525,
                               0.199937686,
                               -0.142110243,
                               0.106658928,
                               -0.0755199343,
                               0.0432094261,
                               -0.0163665209,
                               0.00292035984};
    expr a = absolute(x), one = number(x, 1), far = less(one, a);
    expr t = choose(far, divide(one, a), a), angle = mul(t, POLYNOMIAL(mul(t, t), 1, c));
    return with_sign_of(x, choose(far, sub(number(x, M_PI_2), angle), angle));
}

/* asin |x| up to 1/2; past that, where it grows steep, half of acos |x|. */
static expr small_angle(expr x, expr *out_steep) {
    static const double c[] = {1,           0.166667521, 0.0749530941, 0.0454691537, 0.0241847429,
                               0.0421583876};
    expr a = absolute(x), half = number(x, 0.5);
    *out_steep = less(half, a);
    expr squared = choose(*out_steep, multiply_add(a, negate(half), half), mul(a, a));
    return mul(choose(*out_steep, square_root(squared), a), POLYNOMIAL(squared, 1, c));
}

expr inline_asin(expr x) {
    expr steep, angle = small_angle(x, &steep);
    return with_sign_of(
        x, choose(steep, multiply_add(angle, number(x, -2), number(x, M_PI_2)), angle));
}

expr inline_acos(expr x) {
    expr steep, angle = small_angle(x, &steep), twice = add(angle, angle);
    return choose(steep, choose(less(x, number(x, 0)), sub(number(x, M_PI), twice), twice),
                  sub(number(x, M_PI_2), with_sign_of(x, angle)));
}
