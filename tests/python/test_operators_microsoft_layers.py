"""The fused layers of com.microsoft, against ONNX Runtime and NumPy."""

import math

import ml_dtypes
import numpy as np
import pytest

import frit
from onnx_models import (
    BF16,
    Fixed,
    assert_agrees,
    check,
    check_lengths,
    check_refused,
    exact,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)

F32 = np.float32


def values(*shape, seed=0):
    return sample(F32, *shape, seed=seed) / 2


def ids(high, *shape):
    return np.random.default_rng(high).integers(0, high, shape, np.int32)


def node(op, inputs, **options):
    return one_node(f"com.microsoft.{op}", inputs, **options)


def agree(op, inputs, symbolic=False, **options):
    expected = run_peer(node(op, inputs, **options), inputs)
    check(node(op, inputs, symbolic=symbolic, **options), inputs, expected, scale=4)


@pytest.mark.parametrize("skip", [(2, 3, 17), (3, 17)])
@pytest.mark.parametrize("biased", [False, True])
def test_skip_norms(skip, biased):
    x, skip = values(2, 3, 17), values(*skip, seed=1)
    gamma, beta, bias = values(3, 17)
    extra = [beta, bias] if biased else []
    total = exact(x) + skip + bias * biased
    inputs = [x, skip, gamma, *extra]
    agree("SkipLayerNormalization", inputs)
    mean, factor = total.mean(-1, keepdims=True), total.var(-1, keepdims=True) ** -0.5
    expected = [(total - mean) * factor * gamma + beta * biased, mean, factor, total]
    model = node("SkipLayerNormalization", inputs, outputs=4, symbolic=True)
    check(model, inputs, [y.astype(F32) for y in expected])
    agree("SkipSimplifiedLayerNormalization", [x, skip, gamma, *extra[1:]], epsilon=0.1, outputs=4)


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_norm(axis):
    x = values(2, 3, 17)
    inputs = [x, values(*x.shape[axis:])]
    model = one_node("SimplifiedLayerNormalization", inputs, outputs=2, axis=axis, epsilon=0.1)
    check(model, inputs, run_peer(model, inputs))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("full", [False, True])
def test_embedding(full, symbolic):
    inputs = [ids(30, 2, 5), None, values(30, 17), values(9, 17), None, *values(2, 17)]
    if full:
        inputs[1], inputs[4] = ids(2, 2, 5), values(2, 17, seed=1)
        inputs += [(np.arange(5) < [[3], [5]]).astype(np.int32), ids(9, 1, 5)]
    agree("EmbedLayerNormalization", inputs, outputs=3, symbolic=symbolic)


def gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)))


def fast_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def split_gelu(x, bias):
    left, right = np.split(x + bias, 2, -1)
    return left * gelu(right)


@pytest.mark.parametrize("dtype", [F32, BF16])
@pytest.mark.parametrize(
    ("op", "ranks", "reference"),
    [
        ("Gelu", [3], gelu),
        ("BiasGelu", [3, 1], lambda x, bias: gelu(x + bias)),
        ("FastGelu", [3], fast_gelu),
        ("FastGelu", [3, 1], lambda x, bias: fast_gelu(x + bias)),
        ("QuickGelu", [3], lambda x: x / (1 + np.exp(-float(F32(1.702)) * x))),
        ("BiasSplitGelu", [3, 1], split_gelu),
        ("BiasAdd", [3, 1, 3], lambda x, bias, skip: x + bias + skip),
    ],
)
def test_activations(op, ranks, reference, dtype):
    def inputs_of(n):
        return [sample(dtype, *(2, 3, 2 * n)[-rank:], seed=i) for i, rank in enumerate(ranks)]

    check_lengths(f"com.microsoft.{op}", inputs_of, reference, lengths=[0, 8, 17], scale=4)


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        ((2, 3, 17), (17, 9), {"alpha": 0.5}),
        ((2, 17, 3), (2, 9, 17), {"transA": 1, "transB": 1}),
        ((3, 2, 4, 17), (9, 2, 4, 17), {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
        ((17,), (9, 17), {"transA": 1, "transB": 1}),
    ],
)
def test_fused_matmul(a, b, options):
    agree("FusedMatMul", [values(*a), values(*b, seed=1)], **options)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "Relu", "alpha": 0.5, "beta": 2.0},
        {"activation": "Tanh"},
        {"activation": "LeakyRelu", "activation_alpha": 0.3},
        {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.1},
    ],
)
def test_fused_gemm(options):
    agree("FusedGemm", [values(5, 17), values(9, 17), values(9)], transB=1, **options)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("with_zeros", [False, True])
def test_gather_of_quantised_rows(bits, with_zeros):
    data = Fixed(sample(np.uint8, 11, 48 * bits // 8))
    zeros = [Fixed(sample(np.uint8, 11, math.ceil(3 * bits / 8), seed=1))] * with_zeros
    inputs = [data, np.array([[0, 10, -1], [3, 11, -12]]), Fixed(values(11, 3)), *zeros]
    agree("GatherBlockQuantized", inputs, bits=bits, block_size=16, symbolic=with_zeros)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("gather_axis", "quantize_axis", "with_zeros"), [(0, 1, False), (0, 0, True), (1, 0, True)]
)
def test_gather_of_4_bit_integers(dtype, gather_axis, quantize_axis, with_zeros):
    blocks = (2, 40) if quantize_axis == 0 else (18, 3)
    zeros = [Fixed(sample(np.int8, *blocks, seed=1).astype(dtype))] * with_zeros
    data = Fixed(sample(np.int8, 18, 40).astype(dtype))
    inputs = [data, np.array([[0, 17, -1], [3, 11, 40]]), Fixed(values(*blocks)), *zeros]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    agree("GatherBlockQuantized", inputs, block_size=16, symbolic=with_zeros, **axes)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize(("block", "scales"), [(16, (5, 3)), (0, (5, 1)), (0, (1, 1))])
def test_gather_of_small_floats(dtype, block, scales):
    data, factors, rows = (4 * values(5, 40)).astype(dtype), values(*scales), np.array([4, 0, -2])
    table = data.astype(np.float32) * np.repeat(factors, block or 40, 1)[:, :40]
    inputs = [Fixed(data), rows, Fixed(factors)]
    model = one_node("com.microsoft.GatherBlockQuantized", inputs, block_size=block)
    check(model, inputs, [table[rows]])


def test_empty_norm():
    inputs = [values(2, 0, 8), values(2, 0, 8), values(8)]
    for session in sessions(node("SkipLayerNormalization", inputs)):
        assert_agrees(run(session, inputs)[0], inputs[0])


def test_a_name_without_a_domain_is_onnx_first():
    graph = frit.Graph()
    x = graph.input("x", F32, (3,))
    graph.output("y", graph.op("QuickGelu", graph.op("Gelu", x, approximate="tanh"), alpha=0.0))
    (y,) = frit.InferenceSession(graph).run(None, {"x": values(3)})
    assert_agrees(y, fast_gelu(exact(values(3))) / 2, F32)


TABLES = [values(30, 8), values(4, 8), None, values(8), values(8)]
BLOCKS = [sample(np.uint8, 16, 16), np.array([0]), values(16, 1)]


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("BiasGelu", [values(2, 8), values(7)], {}, "must be equal, but are 8 and 7"),
        ("BiasSplitGelu", [values(2, 7), values(7)], {}, "7 features cannot be divided"),
        ("SkipLayerNormalization", [values(2, 8)] * 3, {}, "not a vector"),
        ("EmbedLayerNormalization", [ids(30, 2, 5), None, *TABLES], {}, "only 4 positions"),
        ("EmbedLayerNormalization", [ids(9, 2, 3) + 30, None, *TABLES], {}, "out of range"),
        ("FusedGemm", [values(2, 2)] * 2, {"activation": "Other"}, "no activation .Other"),
        ("FusedMatMul", [values(2, 2)] * 2, {"transBatchA": 1}, "expected rank 3"),
        ("GatherBlockQuantized", BLOCKS, {"gather_axis": 1}, "gather_axis .* not supported"),
        ("GatherBlockQuantized", BLOCKS, {"block_size": 16}, "16 elements; expected 32"),
    ],
)
def test_refused(op, inputs, options, message):
    check_refused(node(op, inputs, **options), inputs, message)
