/* Conversions between f32 and the bits of narrow floats, in integer arithmetic. */
#pragma once

#include "expr/expr.h"

/* As narrow_float_encode and narrow_float_decode, but for the sign and payload of a NaN. */
expr inline_encode(expr x, frit_dtype narrow);
expr inline_decode(expr bits, frit_dtype narrow);
