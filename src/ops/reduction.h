/* Finding the position of an extreme value. */
#pragma once

#include "ops/common.h"

typedef enum extreme { SMALLEST, LARGEST } extreme;

/* The positions along `axis`, as i64; that axis stays with a size of 1. NaN beats any number, and
 * the first of equal values wins unless `last`. */
buffer *extreme_position(buffer *source, int axis, extreme wanted, bool last);
