/* The attention operators of ONNX Runtime. */
#include "ops/common.h"

const op_def microsoft_attention_ops[] = {
    {0},
};
