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
expr inline_atan(expr x);
expr inline_asin(expr x);
expr inline_acos(expr x);
expr inline_pow(expr x, expr y);
