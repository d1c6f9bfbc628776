/* Counting n-grams. */
#include "ops/common.h"

const op_def counting_ops[] = {
    {0},
};
