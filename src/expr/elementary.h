/* The elementary functions in f32, without branches or tables. */
#pragma once

#include "expr/math.h"

expr inline_ldexp(expr a, expr b);
expr inline_exp(expr x, native_math native);
expr inline_sigmoid(expr x, native_math native);
expr inline_log(expr x);
expr inline_tanh(expr x, native_math native);
expr inline_erf(expr x);
expr inline_sin(expr x);
expr inline_cos(expr x);
expr inline_tan(expr x);
expr inline_atan(expr x);
expr inline_asin(expr x);
expr inline_acos(expr x);

/* ---- Their parts, in f32 or f64 ---- */

/* scale * (c[0] + c[1] x + ...) */
expr polynomial_at(expr x, double scale, int count, const double c[]);
#define POLYNOMIAL(x, scale, c) polynomial_at(x, scale, COUNT_OF(c), c)
expr limited(expr x, double low, double high);
expr with_sign_of(expr x, expr magnitude);
