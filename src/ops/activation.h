/* What activation functions share with their gradients. */
#pragma once

#include "ops/common.h"

#include <math.h>

#define ALPHA(fallback) {"alpha", FRIT_ATTR_FLOAT, fallback}
#define LEAKY_RELU_ATTRIBUTES ALPHA(0.01F)
#define SELU_ATTRIBUTES ALPHA(1.67326324F), {"gamma", FRIT_ATTR_FLOAT, 1.05070099F}
#define HARD_SIGMOID_ATTRIBUTES ALPHA(0.2F), {"beta", FRIT_ATTR_FLOAT, 0.5}
#define GELU_ATTRIBUTES {"approximate", FRIT_ATTR_STRING, .choices = {"none", "tanh"}}

/* Gelu's tanh form is x * sigmoid(GELU_GAIN * (x + GELU_CUBIC * x^3)), since (1 + tanh u) / 2 is
 * sigmoid(2u). */
#define GELU_GAIN (M_2_SQRTPI * M_SQRT2)
#define GELU_CUBIC 0.044715

static inline expr times_real(expr x, double factor) { return mul(x, number(x, factor)); }

static inline expr gelu_logit(expr x) {
    return times_real(mul(x, plus(times_real(square(x), GELU_CUBIC), 1)), GELU_GAIN);
}

/* Twice the normal distribution's share below x. */
static inline expr one_plus_erf(expr x) {
    return plus(error_function(times_real(x, M_SQRT1_2)), 1);
}
