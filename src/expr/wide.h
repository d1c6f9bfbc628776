/* The elementary functions that are worked out in f64, without branches or tables. */
#pragma once

#include "expr/expr.h"

/* Of f64. */
expr wide_exp(expr x);
expr wide_tanh(expr x);

/* Of f32, where differences or products would multiply the errors of working in f32. */
expr inline_expm1(expr x);
expr inline_sinh(expr x);
expr inline_cosh(expr x);
expr inline_asinh(expr x);
expr inline_acosh(expr x);
expr inline_atanh(expr x);
expr inline_pow(expr x, expr y);
