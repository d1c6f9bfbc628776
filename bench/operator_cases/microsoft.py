"""ONNX Runtime's own operators, of the domain com.microsoft."""

from typing import Any

import numpy as np
from torch.nn import functional

from bench.operator_cases.case import (
    Case,
    Fixed,
    each,
    in_domain,
    node,
    normal,
    unit,
    weights,
    whole,
)

DOMAIN = "com.microsoft"
SCALE, ZERO, SIGNED_ZERO = Fixed(np.float32(0.02)), Fixed(np.uint8(64)), Fixed(np.int8(0))
BLOCK = 32


def small_bytes(*shape: int) -> Any:
    """Below 128, because ONNX Runtime's products saturate above that on AVX2."""
    return whole(128, *shape, dtype=np.uint8)


def signed_weights(*shape: int) -> Fixed:
    return Fixed(whole(64, *shape, dtype=np.int8) - 32)


def layers(r: int, c: int) -> dict[str, Case]:
    k = c // 2
    x, skip, bias, gamma = normal(1, r, c), normal(1, r, c), Fixed(normal(c)), Fixed(unit(c))
    tables = [Fixed(normal(rows, c)) for rows in (4 * r, r, 2)]
    ids = [whole(below, 1, r, dtype=np.int32) for below in (4 * r, 2)]

    def split_gelu(x: Any, bias: Any) -> Any:
        left, right = (x + bias).chunk(2, -1)
        return functional.gelu(right).mul_(left)

    return in_domain(
        DOMAIN,
        {
            **each("Gelu QuickGelu", node(x)),
            **each("BiasGelu FastGelu", node(x, bias)),
            "BiasAdd": node(x, bias, skip).beside(lambda x, bias, skip: (x + bias).add_(skip)),
            "BiasSplitGelu": node(x, bias).beside(split_gelu),
            "SkipLayerNormalization": node(x, skip, gamma, bias),
            "SkipSimplifiedLayerNormalization": node(x, skip, gamma),
            "EmbedLayerNormalization": node(*ids, *tables, gamma, bias, outputs=2),
            "FusedGemm": node(normal(r, k), weights(k, k), Fixed(normal(k)), activation="Relu"),
            "FusedMatMul": node(normal(r, k), normal(k, k), alpha=0.125, transB=1),
        },
    )


def attention(r: int, c: int) -> dict[str, Case]:
    heads, size, past = max(c // 128, 4), min(c // 3, 64), 4 * r
    width, shared = heads * size, heads // 4
    x, bias = normal(1, r, width), Fixed(normal(3 * width))
    angles = [Fixed(unit(past + 1, size // 2)) for _ in range(2)]

    def grouped(new: int, old: int) -> Case:
        tokens = [normal(1, new, count * size) for count in (heads, shared, shared)]
        cache = [normal(1, shared, old, size) if old else None for _ in range(2)]
        lengths = np.array([old + new - 1], np.int32), np.array(old + new, np.int32)
        return node(
            *tokens,
            *cache,
            *lengths,
            *angles,
            outputs=3,
            num_heads=heads,
            kv_num_heads=shared,
            do_rotary=1,
        )

    def multi_head(new: int, old: int) -> Case:
        tokens = [normal(1, new, width) for _ in range(3)]
        if not old:
            return node(*tokens, num_heads=heads)
        cache = [normal(1, heads, old, size) for _ in range(2)]
        return node(*tokens, None, None, None, *cache, outputs=3, num_heads=heads)

    return in_domain(
        DOMAIN,
        {
            "Attention": node(x, weights(width, 3 * width), bias, num_heads=heads),
            "QAttention": node(
                small_bytes(1, r, width),
                signed_weights(width, 3 * width),
                bias,
                SCALE,
                Fixed(np.float32(0.002)),
                None,
                ZERO,
                SIGNED_ZERO,
                num_heads=heads,
            ),
            "MultiHeadAttention prefill": multi_head(r, 0),
            "MultiHeadAttention decode": multi_head(1, past),
            "GroupQueryAttention prefill": grouped(r, 0),
            "GroupQueryAttention decode": grouped(1, past),
            "RotaryEmbedding": node(x, np.arange(r)[None], *angles),
        },
    )


def quantized(r: int, c: int) -> dict[str, Case]:
    k = max(c // 2, 2 * BLOCK)
    a, b = ((small_bytes(r, c), SCALE, ZERO) for _ in range(2))
    rows, matrix, bias = small_bytes(r, k), signed_weights(k, k), Fixed(normal(k))
    nibbles, scales = whole(256, k, k // BLOCK, BLOCK // 2, dtype=np.uint8), unit(k, k // BLOCK) / 8

    def few_bits(count: int) -> Case:
        return node(
            normal(count, k), Fixed(nibbles), Fixed(scales), K=k, N=k, bits=4, block_size=BLOCK
        )

    return in_domain(
        DOMAIN,
        {
            "QuantizeLinear": node(normal(r, c), SCALE, ZERO),
            "DequantizeLinear": node(*a),
            **each("QLinearAdd QLinearMul", node(*a, *b, SCALE, ZERO)),
            **each("QLinearLeakyRelu QLinearSigmoid", node(*a, SCALE, ZERO)),
            "QLinearSoftmax": node(
                *a, Fixed(np.float32(1 / 256)), Fixed(np.uint8(0)), axis=-1, opset=13
            ),
            "QLinearConcat": node(Fixed(np.float32(0.03)), ZERO, *a, *b, axis=1),
            "QGemm": node(
                rows, SCALE, ZERO, matrix, SCALE, SIGNED_ZERO, None, Fixed(np.float32(0.2)), ZERO
            ),
            "MatMulIntegerToFloat": node(rows, matrix, SCALE, SCALE, ZERO, SIGNED_ZERO, bias),
            "DynamicQuantizeMatMul": node(normal(r, k), matrix, SCALE, SIGNED_ZERO, bias),
            "MatMulNBits prefill": few_bits(r),
            "MatMulNBits decode": few_bits(1),
            "GatherBlockQuantized": node(
                Fixed(nibbles.reshape(k, -1)), whole(k, r), Fixed(scales), bits=4, block_size=BLOCK
            ),
        },
    )


def quantized_images(c: int, side: int) -> dict[str, Case]:
    inputs = small_bytes(1, c, side, side), SCALE, ZERO, SCALE, ZERO
    return in_domain(
        DOMAIN,
        {
            "QLinearAveragePool": node(
                *inputs, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]
            ),
            "QLinearGlobalAveragePool": node(*inputs),
        },
    )
