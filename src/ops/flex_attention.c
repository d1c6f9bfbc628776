/* Attention with subgraphs that change its scores. */
#include "ops/common.h"

const op_def flex_attention_ops[] = {
    {0},
};
