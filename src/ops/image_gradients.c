/* Gradients of convolution, pooling and resizing. */
#include "ops/common.h"

const op_def image_gradients_ops[] = {
    {0},
};
