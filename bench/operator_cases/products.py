"""ONNX's matrix products, and the layers that are made of them."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operator_cases.case import Case, Fixed, node, normal, unit, weights, whole


def products(r: int, c: int) -> dict[str, Case]:
    k, h = c // 2, max(c // 12, 16)
    a, bytes_in = normal(r, k), whole(128, r, k, dtype=np.uint8)
    signed = Fixed(whole(64, k, k, dtype=np.int8))
    scale, zero = Fixed(np.float32(0.01)), Fixed(np.uint8(3))
    heads = [normal(1, 4, r, 64) for _ in range(3)]
    steps = normal(max(r // 8, 4), 4, h)
    tokens = [normal(1, r, 4 * 64) / 8 for _ in range(3)]
    groups, experts = whole(8, r, 2), Fixed(normal(8, k, k) / k**0.5)

    def by_group(x: Any, experts: Any, groups: Any) -> Any:
        y = x.new_empty(r, 2, k)
        for group, expert in enumerate(experts):
            rows, choices = torch.where(groups == group)
            y[rows, choices] = x[rows] @ expert
        return y

    return {
        "MatMul": node(a, normal(k, k)),
        "Gemm": node(a, weights(k, k), Fixed(normal(k)), transB=1),
        "Einsum": node(a, normal(k, k), equation="ij,kj->ik"),
        "MatMulInteger": node(bytes_in, signed),
        "QLinearMatMul": node(
            bytes_in, scale, zero, signed, scale, Fixed(np.int8(0)), Fixed(np.float32(2)), zero
        ),
        "Attention": node(*heads),
        "Attention that is causal": node(*heads, is_causal=1),
        "RotaryEmbedding": node(heads[0], unit(1, r, 32), unit(1, r, 32)),
        "Det": node(normal(r, 6, 6)),
        **{
            name: node(steps, weights(1, gates * h, h), weights(1, gates * h, h), hidden_size=h)
            for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
        },
        "GroupedMatMul": node(a, experts, groups).beside(by_group),
        "ai.onnx.preview.FlexAttention": node(*heads).beside(
            functional.scaled_dot_product_attention
        ),
        "LinearAttention": node(
            *tokens,
            normal(1, 4, 64, 64),
            -unit(1, r, 4),
            unit(1, r, 4),
            outputs=2,
            q_num_heads=4,
            kv_num_heads=4,
        ),
        "CausalConvWithState": node(
            normal(1, c, r),
            weights(c, 1, 4),
            Fixed(normal(c)),
            normal(1, c, 3),
            outputs=2,
            activation="silu",
        ),
    }
