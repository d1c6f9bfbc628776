/* Operators on the bits of elements. */
#include "ops/common.h"

const op_def packing_ops[] = {
    {0},
};
