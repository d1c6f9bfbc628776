"""Common operators in dtypes other than f32."""

from typing import Any

import numpy as np

from bench.operator_cases.case import Case, Fixed, each, node, normal, unit, whole

DTYPES = {"f16": np.float16, "f64": np.float64, "i32": np.int32, "i64": np.int64, "u8": np.uint8}


def in_dtype(dtype: Any, r: int, c: int) -> dict[str, Case]:
    is_float = np.issubdtype(dtype, np.floating)
    x, y = ((normal(r, c) if is_float else 1 + whole(15, r, c)).astype(dtype) for _ in range(2))
    made = {
        **each("Add Mul Max Less", node(x, y)),
        "Div": node(x, np.abs(y) + 1),
        "Where": node(normal(r, c) > 0, x, y),
        "Cast": node(x, to=1),
        "ReduceMax": node(x, [1]),
        "ArgMax": node(x, axis=1),
        "Transpose": node(x),
        "Concat": node(x, y, axis=1),
        "Gather": node(x, whole(r, r)),
    }
    if dtype != np.uint8:
        k = c // 4
        made["ReduceSum"] = node(x, [1])
        made["MatMul"] = node(x[:, :k].copy(), np.resize(y, (k, k)))
    if is_float:
        made |= each("Exp Tanh Sigmoid Softmax", node(x))
        made["LayerNormalization"] = node(x, Fixed(unit(c).astype(dtype)))
    return made


def other_dtypes(r: int, c: int) -> dict[str, Case]:
    return {
        f"{name} in {label}": case
        for label, dtype in DTYPES.items()
        for name, case in in_dtype(dtype, r, c).items()
    }
