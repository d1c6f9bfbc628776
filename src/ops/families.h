/* The tables of operators, one for each file of this folder. */
#pragma once

#include "graph/operator.h"

// clang-format off
#define FAMILIES(X) \
    X(activation) X(activation_gradients) X(arithmetic) X(attention) X(branch) X(cast) \
    X(convolution) X(counting) X(creation) X(einsum) X(embedding) X(features) X(filtering) \
    X(flex_attention) X(gather) X(grouped_attention) X(image_gradients) X(indexing) \
    X(linear_algebra) X(linear_attention) X(linear_models) X(logic) X(loss) X(matmul) \
    X(matmul_bits) X(microsoft_attention) X(microsoft_layers) X(microsoft_rotary) \
    X(norm_gradients) X(normalization) X(optimizer) X(optional) X(packing) X(pooling) X(qlinear) \
    X(quantize) X(random) X(recurrent) X(reduction) X(regions) X(repeat) X(reshape) X(resize) \
    X(rotary) X(sampling) X(segment_reductions) X(selection) X(sequence) X(signal) X(slice) \
    X(transposed_convolution) X(trees) X(update)
// clang-format on

#define X(family) extern const op_def family##_ops[];
FAMILIES(X)
#undef X
