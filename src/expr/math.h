/* Inline forms of the primitives that a target has no instruction for. */
#pragma once

#include "expr/expr.h"

typedef struct native_math {
    bool fma;   /* without it a target rounds an FMA's product too */
    bool ldexp; /* OP_LDEXP, for any exponent, and OP_LIMIT */
    bool f16;   /* OP_ENCODE and OP_DECODE of f16 */
} native_math;

/* The node `e` in simpler primitives, or `e` itself. Afterwards no EXP, LOG, TANH, SIGMOID, ERF,
 * SIN, COS or float REM is left, and LDEXP, ENCODE and DECODE only where `native` has them. In f32
 * the functions are polynomials within 4 ULP; in f64 they call the C library. */
expr math_expand(expr e, native_math native);
