/* Gradients of the activations. */
#include "ops/common.h"

const op_def activation_gradients_ops[] = {
    {0},
};
