/* Conversions between f32 and the bits of f16 or bf16, in integer arithmetic. */
#pragma once

#include "expr/expr.h"

/* Rounds to nearest even. Subnormals are kept, and NaN stays NaN. */
expr inline_encode(expr x, frit_dtype narrow);
expr inline_decode(expr bits, frit_dtype narrow);
