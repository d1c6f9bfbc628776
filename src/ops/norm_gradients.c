/* Gradients of softmax and the norms. */
#include "ops/common.h"

const op_def norm_gradients_ops[] = {
    {0},
};
