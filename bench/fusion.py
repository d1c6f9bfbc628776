"""The fusion suite: small graphs of the kinds that models are made of."""

import math
from dataclasses import replace

from bench.arrays import Array, Arrays
from bench.case import Case, Input, Sizes


def softmax(xp: Arrays, _: Sizes, x: Array) -> Array:
    return xp.softmax(x)


def softplus_gradient(xp: Arrays, _: Sizes, features: Array, gradients: Array) -> Array:
    return xp.softplus_grad(gradients, features)


def gathered_mean(xp: Arrays, _: Sizes, table: Array, indices: Array) -> Array:
    return xp.mean_of_rows(table, indices)


def share_gathered(sizes: Sizes) -> float:
    """The expected share of rows that random indices reach."""
    return 1 - math.exp(-sizes["segments"] * sizes["members"] / sizes["rows"])


def add_layer_norm(xp: Arrays, _: Sizes, x: Array, skip: Array, scale: Array, bias: Array) -> Array:
    return xp.layer_norm(x + skip, scale, bias)


def rms_norm(xp: Arrays, _: Sizes, x: Array, scale: Array) -> Array:
    return xp.rms_norm(x, scale)


def bias_gelu(xp: Arrays, _: Sizes, x: Array, bias: Array) -> Array:
    return xp.gelu(x + bias)


def swiglu(xp: Arrays, _: Sizes, gate: Array, up: Array) -> Array:
    return xp.silu(gate) * up


def rotary(xp: Arrays, _: Sizes, x: Array, cos: Array, sin: Array) -> Array:
    first, second = xp.halves(x)
    return x * cos + xp.concat([-second, first]) * sin


def log_sum_exp(xp: Arrays, _: Sizes, x: Array) -> Array:
    return xp.log_sum_exp(x)


def attention(xp: Arrays, sizes: Sizes, q: Array, k: Array, v: Array, mask: Array) -> Array:
    return xp.attention(q, k, v, mask, sizes["depth"] ** -0.5)


def attention_flops(sizes: Sizes) -> float:
    return 4 * math.prod(sizes.values()) * sizes["tokens"]


def adam(xp: Arrays, _: Sizes, weights: Array, gradient: Array, m: Array, v: Array) -> Array:
    m = m * 0.9 + gradient * 0.1
    v = v * 0.999 + gradient * gradient * 0.001
    return weights - m * 0.01 / (xp.sqrt(v) + 1e-8), m, v


def standardise_columns(xp: Arrays, _: Sizes, x: Array) -> Array:
    return xp.standardise_columns(x)


def scale_image(xp: Arrays, _: Sizes, image: Array, mean: Array, deviation: Array) -> Array:
    return xp.transpose((xp.cast(image, "f32") * (1 / 255) - mean) / deviation, (0, 3, 1, 2))


def nearest_centre(xp: Arrays, _: Sizes, points: Array, centres: Array) -> Array:
    return xp.min(xp.distances(points, centres), -1, False)


def distance_flops(sizes: Sizes) -> float:
    return 3 * math.prod(sizes.values())


def lstm_gates(xp: Arrays, _: Sizes, gates: Array, cell: Array) -> Array:
    admit, keep, candidate, emit = xp.split(gates, 4)
    cell = xp.sigmoid(keep) * cell + xp.sigmoid(admit) * xp.tanh(candidate)
    return xp.sigmoid(emit) * xp.tanh(cell), cell


def mlp(xp: Arrays, _: Sizes, x: Array, *layers: Array) -> Array:
    w1, b1, w2, b2, w3, b3 = layers
    return xp.linear(xp.relu(xp.linear(xp.relu(xp.linear(x, w1, b1)), w2, b2)), w3, b3)


def mlp_flops(sizes: Sizes) -> float:
    hidden = sizes["hidden"]
    return 2 * sizes["rows"] * hidden * (sizes["features"] + hidden + sizes["classes"])


def _inputs(axes: str, *names: str) -> list[Input]:
    return [Input(name, axes) for name in names]


def _layer(number: int, fan_in: str, fan_out: str) -> list[Input]:
    return [
        Input(f"w{number}", f"{fan_in} {fan_out}", "weights", constant=True),
        Input(f"b{number}", fan_out, "weights", constant=True),
    ]


MATRIX = "rows columns"
_SOFTMAX = Case("softmax", softmax, _inputs("batch heads rows columns", "x"))

CASES = [
    replace(_SOFTMAX, sizes=dict(batch=8, heads=12, rows=128, columns=128), dtype="f16"),
    replace(_SOFTMAX, sizes=dict(batch=4, heads=12, rows=197, columns=197)),
    Case(
        "softplus gradient",
        softplus_gradient,
        [Input("features", MATRIX), Input("gradients", "1 columns")],
        dict(rows=1024, columns=1024),
    ),
    Case(
        "mean of gathered rows",
        gathered_mean,
        [Input("table", MATRIX), Input("indices", "segments members", "row indices")],
        dict(rows=100000, columns=64, segments=4096, members=24),
        share_read=share_gathered,
    ),
    Case(
        "add, layer norm",
        add_layer_norm,
        _inputs(MATRIX, "x", "skip") + _inputs("columns", "scale", "bias"),
        dict(rows=1024, columns=768),
    ),
    Case(
        "RMS norm",
        rms_norm,
        [Input("x", MATRIX), Input("scale", "columns")],
        dict(rows=1024, columns=2048),
        "f16",
    ),
    Case(
        "bias, GELU",
        bias_gelu,
        [Input("x", MATRIX), Input("bias", "columns")],
        dict(rows=512, columns=3072),
    ),
    Case("SwiGLU", swiglu, _inputs(MATRIX, "gate", "up"), dict(rows=512, columns=4096), "bf16"),
    Case(
        "rotary embedding",
        rotary,
        [Input("x", "batch heads tokens 2*half"), *_inputs("tokens 2*half", "cos", "sin")],
        dict(batch=1, heads=16, tokens=512, half=32),
    ),
    Case("log-sum-exp", log_sum_exp, _inputs(MATRIX, "x"), dict(rows=64, columns=32000)),
    Case(
        "masked attention",
        attention,
        [
            *_inputs("batch heads tokens depth", "q", "k", "v"),
            Input("mask", "tokens tokens", "causal"),
        ],
        dict(batch=1, heads=12, tokens=512, depth=64),
        flops=attention_flops,
    ),
    Case(
        "Adam update",
        adam,
        [*_inputs("count", "weights", "gradient", "m"), Input("v", "count", "positive")],
        dict(count=1000000),
        any_float=False,
    ),
    Case(
        "standardise columns",
        standardise_columns,
        _inputs(MATRIX, "x"),
        dict(rows=4096, columns=256),
    ),
    Case(
        "scale image to NCHW",
        scale_image,
        [
            Input("image", "batch height width channels", "pixels"),
            Input("mean", "channels", "positive"),
            Input("deviation", "channels", "positive"),
        ],
        dict(batch=8, height=224, width=224, channels=3),
        any_float=False,
    ),
    Case(
        "nearest centre",
        nearest_centre,
        [Input("points", "points 1 depth"), Input("centres", "1 centres depth")],
        dict(points=8192, centres=256, depth=3),
        flops=distance_flops,
    ),
    Case(
        "LSTM gates",
        lstm_gates,
        [Input("gates", "batch 4*hidden"), Input("cell", "batch hidden")],
        dict(batch=64, hidden=512),
    ),
    Case(
        "three-layer MLP",
        mlp,
        [
            Input("x", "rows features"),
            *_layer(1, "features", "hidden"),
            *_layer(2, "hidden", "hidden"),
            *_layer(3, "hidden", "classes"),
        ],
        dict(rows=1, features=32, hidden=64, classes=8),
        flops=mlp_flops,
    ),
]
