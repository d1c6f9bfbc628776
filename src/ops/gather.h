/* Gathering, as a step of other operators. */
#pragma once

#include "ops/common.h"

/* The slices of `x` along an axis that `indices` name, which are checked. */
buffer *gathered(const buffer *x, const buffer *indices, int axis);
