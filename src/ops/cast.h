/* What operators that change a dtype share. */
#pragma once

#include "ops/common.h"

/* Rounds to a narrow float. With `saturate`, an 8-bit one stops at its largest finite number. */
expr narrowed(expr x, frit_dtype dtype, bool saturate);
