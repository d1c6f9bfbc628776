"""ONNX's operators that work on each element, or on a few packed ones."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operator_cases.case import Case, Fixed, each, node, normal, unit, whole


def elementwise(r: int, c: int) -> dict[str, Case]:
    x, y, p = normal(r, c), normal(r, c), unit(r, c)
    i, j = whole(1000, r, c, dtype=np.uint32), whole(20, r, c, dtype=np.uint32)
    return {
        **each("Abs Neg Sign Floor Ceil Round Exp Erf Sin Cos Atan Sinh Cosh Tanh Asinh", node(x)),
        **each("Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid HardSigmoid Swish", node(x)),
        **each(
            "HardSwish Softsign Softplus Mish Gelu Shrink IsNaN IsInf Identity Dropout", node(x)
        ),
        **each("Reciprocal Sqrt Log Tan Asin Acos Atanh Bernoulli", node(p)),
        **each("RandomUniformLike RandomNormalLike Shape Size EyeLike", node(x)),
        **each("RandomUniform RandomNormal", node(shape=[r, c])),
        "frit.StatelessRandomUniform": node([r, c], [1, 2]).beside(lambda *_: torch.rand(r, c)),
        "frit.StatelessRandomNormal": node([r, c], [1, 2]).beside(lambda *_: torch.randn(r, c)),
        **each("Add Sub Mul Div Max Min Sum Mean", node(x, y)),
        **each("Equal Less LessOrEqual Greater GreaterOrEqual", node(x, y)),
        **each("And Or Xor", node(x > 0, y > 0)),
        **each("BitwiseAnd BitwiseOr BitwiseXor", node(i, j)),
        "Acosh": node(p + 1),
        "Pow": node(p, y),
        "Mod": node(i, j + 1),
        "Not": node(x > 0),
        "BitwiseNot": node(i),
        "BitShift": node(i, j, direction="LEFT"),
        "Where": node(x > 0, x, y),
        "PRelu": node(x, Fixed(unit(c))),
        "Clip": node(x, -1.0, 1.0),
        "Cast": node(x, to=10),
        "CastLike": node(x, Fixed(np.int32(0))),
        "BitCast": node(x, to=6),
        "QuantizeLinear": node(x, 0.05, Fixed(np.uint8(128))),
        "DequantizeLinear": node(i.astype(np.uint8), Fixed(np.float32(0.05)), Fixed(np.uint8(128))),
        "DynamicQuantizeLinear": node(x, outputs=3),
        "Expm1": node(x).beside(torch.expm1),
        "Log1p": node(p).beside(torch.log1p),
        "SwiGLU": node(x, y).beside(lambda a, b: functional.silu(a) * b),
        "GeGLU": node(x, y).beside(lambda a, b: functional.gelu(a) * b),
    }


def packing(r: int, c: int) -> dict[str, Case]:
    codes, blocks = whole(16, r, c, dtype=np.uint8), r * c // 32
    scales = unit(blocks, 1).astype(np.float16).view(np.uint8)
    payload = np.hstack([scales, whole(256, blocks, 16, dtype=np.uint8)]).ravel()

    def dequantize(x: Any) -> Any:
        scale, pairs = x.view(blocks, 18).split([2, 16], 1)
        values = torch.cat([pairs & 15, pairs >> 4], 1).float() - 8
        return values.mul_(scale.view(torch.float16).float())

    return {
        "Pack": node(codes, bits=4).beside(lambda x: x[:, ::2] | x[:, 1::2] << 4),
        "Unpack": node(whole(256, r, c // 2, dtype=np.uint8), c, bits=4).beside(
            lambda x, _: torch.stack([x & 15, x >> 4], 2).flatten(1)
        ),
        "DequantizePacked": node(payload, format="gguf:q4_0", shape=[blocks, 32]).beside(
            dequantize
        ),
    }
