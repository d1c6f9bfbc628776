/* The fused layers of ONNX Runtime. */
#include "ops/common.h"

const op_def microsoft_layers_ops[] = {
    {0},
};
