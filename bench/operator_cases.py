"""A node for each of ONNX's operators, at a given size. Arrays are inputs; the rest is fixed."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

random = np.random.default_rng(0)


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    channels: int
    side: int


SMALL, LARGE = Size(8, 48, 8, 14), Size(512, 1536, 64, 112)


@dataclass
class Fixed:
    value: Any


@dataclass
class Case:
    inputs: tuple[Any, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


def node(*inputs: Any, outputs: int = 1, **attributes: Any) -> Case:
    return Case(inputs, attributes, outputs)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def unit(*shape: int) -> Any:
    return random.uniform(0.1, 0.9, shape).astype(np.float32)


def whole(below: int, *shape: int, dtype: Any = np.int64) -> Any:
    return random.integers(0, below, shape).astype(dtype)


def weights(*shape: int) -> Fixed:
    return Fixed(normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def each(names: str, case: Case) -> dict[str, Case]:
    return dict.fromkeys(names.split(), case)


def elementwise(r: int, c: int) -> dict[str, Case]:
    x, y, p = normal(r, c), normal(r, c), unit(r, c)
    i, j = whole(1000, r, c, dtype=np.uint32), whole(20, r, c, dtype=np.uint32)
    return {
        **each(
            "Abs Neg Sign Floor Ceil Round Exp Expm1 Erf Sin Cos Atan Sinh Cosh Tanh Asinh", node(x)
        ),
        **each("Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid HardSigmoid Swish", node(x)),
        **each(
            "HardSwish Softsign Softplus Mish Gelu Shrink IsNaN IsInf Identity Dropout", node(x)
        ),
        **each("Reciprocal Sqrt Log Log1p Tan Asin Acos Atanh Bernoulli", node(p)),
        **each("RandomUniformLike RandomNormalLike Shape Size EyeLike", node(x)),
        **each("RandomUniform RandomNormal", node(shape=[r, c])),
        **each("Add Sub Mul Div Max Min Sum Mean SwiGLU GeGLU", node(x, y)),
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
    }


def reductions(r: int, c: int) -> dict[str, Case]:
    x, p, labels = normal(r, c), unit(r, c), whole(c, r)
    reduce = ["Sum", "Max", "Min", "Mean", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"]
    return {
        **{f"Reduce{name}": node(p, [1]) for name in reduce},
        **{f"Reduce{name} of columns": node(p, [0]) for name in ("Sum", "Max")},
        "ReduceProd": node(1 + x / 100, [1]),
        **each("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", node(x, axis=1)),
        "CumSum": node(p, 1),
        "LogCumSumExp": node(p, axis=1),
        "CumProd": node(1 + x / 100, 1),
        **each("LayerNormalization RMSNormalization", node(x, Fixed(unit(c)))),
        **each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", node(x, labels)),
        "TopK": node(x, [5], outputs=2),
        "Multinomial": node(x, sample_size=4),
        "Unique": node(whole(1000, r * c // 8), outputs=4),
        "NonZero": node(x > 0),
        "Compress": node(x, normal(r) > 0, axis=0),
    }


def movements(r: int, c: int) -> dict[str, Case]:
    x, y, places = normal(r, c), normal(r, c), whole(c, r, c)
    shuffled = np.argsort(y, 1)
    rows = random.permutation(r)[: r // 2, None]
    return {
        "Reshape": node(x, [c, r]),
        "Flatten": node(x, axis=0),
        "Squeeze": node(x[None], [0]),
        "Unsqueeze": node(x, [0]),
        "Transpose": node(x),
        "Expand": node(normal(1, c), [r, c]),
        "Tile": node(x, [2, 2]),
        "Slice": node(x, [1, 1], [r, c - 1]),
        "Split": node(x, outputs=2, axis=1),
        "Concat": node(x, y, axis=1),
        "Pad": node(x, [1, 2, 1, 2]),
        "Pad by reflection": node(x, [1, 2, 1, 2], mode="reflect"),
        "Trilu": node(x),
        "CenterCropPad": node(x, [r + 2, c - 2]),
        "Gather": node(x, whole(r, r)),
        "Gather of columns": node(x, whole(c, c), axis=1),
        "GatherElements": node(x, places, axis=1),
        "GatherND": node(x, rows),
        "ScatterElements": node(x, shuffled, y, axis=1),
        "ScatterND": node(x, rows, y[: r // 2]),
        "TensorScatter": node(x[None], y[None, :1], np.array([r // 2])),
        "OneHot": node(whole(c, r), c, [0.0, 1.0]),
        "ReverseSequence": node(x, 1 + whole(c, r), batch_axis=0, time_axis=1),
        "ConstantOfShape": node(np.array([r, c])),
        "Range": node(np.array(0), np.array(r * c), np.array(1)),
        "SplitToSequence": node(x, 2),
        "SequenceConstruct": node(x, y),
    }


def products(r: int, c: int) -> dict[str, Case]:
    k, h = c // 2, max(c // 12, 16)
    a, bytes_in = normal(r, k), whole(128, r, k, dtype=np.uint8)
    signed = Fixed(whole(64, k, k, dtype=np.int8))
    scale, zero = Fixed(np.float32(0.01)), Fixed(np.uint8(3))
    heads = [normal(1, 4, r, 64) for _ in range(3)]
    steps = normal(max(r // 8, 4), 4, h)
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
    }


def signals(r: int, c: int) -> dict[str, Case]:
    length = 1 << c.bit_length() - 1
    return {
        "DFT": node(normal(r, length, 2), None, 1),
        "DFT of real values": node(normal(r, c, 1), None, 1, onesided=1),
        "STFT": node(normal(1, r * c // 4 + 400, 1), 160, Fixed(unit(400))),
        **each("HannWindow BlackmanWindow", node(np.array(8 * c))),
    }


def images(c: int, side: int) -> dict[str, Case]:
    x, half = normal(1, c, side, side), side // 2
    channel, filters = Fixed(unit(c)), weights(c, c, 3, 3)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    pixels, small_filters = (
        whole(128, *x.shape, dtype=np.uint8),
        Fixed(whole(64, c, c, 3, 3, dtype=np.int8)),
    )
    scale, zero = Fixed(np.float32(0.01)), Fixed(np.uint8(3))
    corners = unit(4 * side, 2) * half
    boxes = np.hstack([corners, corners + unit(4 * side, 2) * half])
    peaks = np.arange(x.size).reshape(x.shape)[..., ::2, ::2].copy()
    return {
        "Conv": node(x, filters, pads=[1, 1, 1, 1]),
        "Conv by channel": node(x, weights(c, 1, 3, 3), pads=[1, 1, 1, 1], group=c),
        "ConvTranspose": node(x, weights(c, c, 2, 2), strides=[2, 2]),
        "ConvInteger": node(pixels, small_filters),
        "QLinearConv": node(
            pixels, scale, zero, small_filters, scale, Fixed(np.int8(0)), Fixed(np.float32(2)), zero
        ),
        "DeformConv": node(x, filters, normal(1, 18, side - 2, side - 2)),
        **each("MaxPool AveragePool LpPool", Case((x,), window)),
        **each("GlobalMaxPool GlobalAveragePool GlobalLpPool MeanVarianceNormalization", node(x)),
        "MaxUnpool": node(normal(*peaks.shape), peaks, kernel_shape=[2, 2], strides=[2, 2]),
        "BatchNormalization": node(x, channel, channel, channel, channel),
        "InstanceNormalization": node(x, channel, channel),
        "GroupNormalization": node(x, channel, channel, num_groups=4),
        "LRN": node(x, size=5),
        **{
            f"Resize {mode}": node(x, None, [1.0, 1.0, 2.0, 2.0], mode=mode)
            for mode in ("nearest", "linear", "cubic")
        },
        **each("DepthToSpace SpaceToDepth", node(x, blocksize=2)),
        "Col2Im": node(normal(1, c * 9, (side - 2) ** 2), [side, side], [3, 3]),
        "GridSample": node(x, 2 * unit(1, side, side, 2) - 1),
        "AffineGrid": node(normal(4, 2, 3), [4, c, side, side]),
        "RoiAlign": node(x, boxes[:side], whole(1, side), output_height=7, output_width=7),
        "MaxRoiPool": node(x, np.pad(boxes[:side], [(0, 0), (1, 0)]), pooled_shape=[7, 7]),
        "NonMaxSuppression": node(boxes[None], unit(1, c // 8, len(boxes)), [100], [0.5]),
    }


def cases(size: Size) -> dict[str, Case]:
    """By the operator's name, which a few words may follow."""
    made = images(size.channels, size.side)
    for family in (elementwise, reductions, movements, products, signals):
        made |= family(size.rows, size.columns)
    return made
