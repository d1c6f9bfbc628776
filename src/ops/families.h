/* The tables of operators, one for each file of this folder. */
#pragma once

#include "graph/operator.h"

// clang-format off
#define FAMILIES(X)                                                                                \
    X(arithmetic) X(logic) X(activation) X(cast) X(reduction) X(normalization)                     \
    X(matmul) X(creation) X(reshape) X(slice) X(gather) X(segment)                                 \
    X(convolution) X(transposed_convolution) X(pooling) X(resize) X(attention) X(einsum) \
    X(quantize) X(qlinear) X(matmul_bits) X(branch) X(repeat) X(update) X(loss) X(selection)
// clang-format on

#define X(family) extern const op_def family##_ops[];
FAMILIES(X)
#undef X
