/* Determinants. */
#include "ops/common.h"

const op_def linear_algebra_ops[] = {
    {0},
};
