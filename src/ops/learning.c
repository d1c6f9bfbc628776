/* The numeric operators of classical machine learning. */
#include "ops/common.h"

const op_def learning_ops[] = {
    {0},
};
