/* Attention with a running state. */
#include "ops/common.h"

const op_def linear_attention_ops[] = {
    {0},
};
