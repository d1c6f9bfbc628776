"""Quantised operators, and the integer dot products that run them."""

import itertools

import numpy as np
import pytest
from onnx.helper import make_attribute
from onnx.reference import ReferenceEvaluator

from onnx_models import (
    Fixed,
    check,
    check_refused,
    exact,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)
from test_precision import loops_of, session_for, with_weights

U8, I8 = np.uint8, np.int8
SIGNS = list(itertools.product([U8, I8], repeat=2))


def centered(values, zero):
    return values.astype(np.int64) - zero


def scales(*shape, seed=0):
    return np.asarray(np.abs(sample(np.float32, *shape, seed=seed)) / 64 + np.float32(0.01))


def assert_within_a_step(actual, expected):
    """A value on the border between two steps may fall to either side."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    errors = np.abs(centered(actual, expected))
    assert errors.max() <= 1
    assert errors.mean() < 0.01


@pytest.mark.parametrize(("left", "right"), SIGNS)
def test_integer_products_are_exact(variant, left, right):
    a, b = sample(left, 15, 203), sample(right, 203, 70)
    a[0], a[1], b[:, 0], b[:, 1] = (
        *[np.iinfo(left).max, np.iinfo(left).min],
        127,
        np.iinfo(right).min,
    )
    a_zero, b_zero = sample(left, 15), sample(right, 70)
    model = one_node("MatMulInteger", [a, Fixed(b), a_zero, Fixed(b_zero)])
    session = session_for(model, target=variant)
    (y,) = run(session, [a, a_zero])
    np.testing.assert_array_equal(y, centered(a, a_zero[:, None]) @ centered(b, b_zero))
    assert "dot_" in loops_of(session)


def test_extremes_do_not_saturate_and_only_the_total_wraps(variant):
    a, b = np.full((2, 70000), 255, U8), np.full((70000, 5), -128, I8)
    a[1, 64:] = 0
    (y,) = run(session_for(one_node("MatMulInteger", [a, Fixed(b)]), target=variant), [a])
    np.testing.assert_array_equal(y, (centered(a, 0) @ centered(b, 0)).astype(np.int32))


@pytest.mark.parametrize(("left", "right"), [(U8, I8), (I8, U8)])
def test_symbolic_sizes_of_any_length(left, right):
    zeros = [sample(left), sample(right)]
    example = [sample(left, 2, 2, 2), sample(right, 2, 2), *zeros]
    engines = list(sessions(one_node("MatMulInteger", example, symbolic=True)))
    for rows, depth, columns in [(1, 1, 1), (3, 0, 2), (7, 6, 64), (13, 35, 67), (0, 4, 5)]:
        a, b = sample(left, 2, rows, depth), sample(right, depth, columns)
        for session in engines:
            (y,) = run(session, [a, b, *zeros])
            np.testing.assert_array_equal(y, centered(a, zeros[0]) @ centered(b, zeros[1]))


@pytest.mark.parametrize(
    ("dtype", "channels", "group"), [(U8, 3, 1), (I8, 16, 1), (U8, 10, 2), (I8, 8, 2), (U8, 8, 8)]
)
def test_padding_is_the_zero_point(variant, dtype, channels, group):
    x, w = sample(dtype, 2, channels, 7, 9), sample(I8, 24, channels // group, 3, 3)
    x_zero, w_zero = np.asarray(77, dtype), sample(I8, 24)
    window = {"group": group, "pads": [1, 0, 2, 1], "strides": [1, 2]}
    model = one_node("ConvInteger", [x, Fixed(w), x_zero, Fixed(w_zero)], **window)
    reals = [
        exact(centered(*pair) * 1.0) for pair in [(x, x_zero), (w, w_zero[:, None, None, None])]
    ]
    (expected,) = run(ReferenceSession(one_node("Conv", reals, **window)), reals)
    (y,) = run(session_for(model, target=variant), [x, x_zero])
    np.testing.assert_array_equal(y, expected)


class ReferenceSession(ReferenceEvaluator):
    def get_inputs(self):
        return self.proto_.graph.input


@pytest.mark.parametrize(
    ("depth", "weights", "in_integers"),
    [
        (40, "v = DequantizeLinear<axis = 1>(w, by_column, zeros)", True),
        (40, "u = DequantizeLinear(w, scale)  v = Mul(by_column, u)", True),
        (40, "v = DequantizeLinear<axis = 0>(w, by_row)", False),
        (40, "v = DequantizeLinear<axis = 0, block_size = 16>(w, by_block)", False),
        (40000, "v = DequantizeLinear<axis = 1>(w, by_column, zeros)", False),
    ],
)
def test_dequantised_operands(depth, weights, in_integers):
    """Integers serve unless a scale changes along the sum, or the total might not fit."""
    x, w = sample(I8, 9, depth), sample(I8, depth, 20)
    x[0], w[:, 0] = 127, 127
    model = with_weights(
        f"""g (int8[9,{depth}] x) => (y) {{
            a = DequantizeLinear(x, scale, zero)  {weights}  y = MatMul(a, v) }}""",
        w=w,
        scale=scales(),
        zero=np.asarray(-128, I8),
        zeros=np.arange(-128, -108, dtype=I8),
        by_column=scales(20),
        by_row=scales(depth),
        by_block=scales(3, 20),
    )
    session = session_for(model)
    (expected,) = run(ReferenceSession(model), [x])
    np.testing.assert_allclose(run(session, [x])[0], expected, 0, 1e-4 * np.abs(expected).max())
    assert ("dot_" in loops_of(session)) == in_integers


@pytest.mark.parametrize("dtype", [U8, I8, np.uint16, np.int16])
def test_quantising_rounds_to_even_and_saturates(dtype):
    x = np.concatenate([np.arange(-33, 34) / 4, [1e9, -1e9, 3e38, np.inf, -np.inf]]).astype(
        np.float32
    )
    scale, zero, limits = np.asarray(0.5, np.float32), np.asarray(7, dtype), np.iinfo(dtype)
    expected = np.clip(np.rint(exact(x) * 2) + 7, limits.min, limits.max).astype(dtype)
    for inputs in ([x, scale, zero], [x, Fixed(scale), Fixed(zero)]):
        check(one_node("QuantizeLinear", inputs), inputs, [expected])


@pytest.mark.parametrize("offset", [-9, 0, 9])
def test_dynamic_quantisation(offset):
    x = sample(np.float32, 3, 17, 67) + np.float32(offset)
    for symbolic in (False, True):
        model = one_node("DynamicQuantizeLinear", [x], outputs=3, symbolic=symbolic)
        expected = run_peer(model, [x])
        for session in sessions(model):
            y, scale, zero = run(session, [x])
            assert_within_a_step(y, expected[0])
            assert (scale, zero) == (pytest.approx(expected[1], rel=1e-6), expected[2])


def triple(*shape, seed=0):
    return [sample(U8, *shape, seed=seed), Fixed(scales(seed=seed)), Fixed(U8(120 + seed))]


def weights(*shape, channels):
    return [Fixed(sample(I8, *shape)), Fixed(scales(channels) / 8), Fixed(np.zeros(channels, I8))]


OUT = [Fixed(np.float32(0.07)), Fixed(U8(100))]
UNIT = [Fixed(np.float32(1 / 256)), Fixed(U8(0))]
BIAS = Fixed(np.arange(-1000, 1000, 100, dtype=np.int32))
IMAGE, MATRIX = triple(2, 6, 9, 9), triple(11, 37)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("QLinearMatMul", [*MATRIX, *weights(37, 20, channels=20), *OUT], {}),
        (
            "QLinearConv",
            [*IMAGE, *weights(20, 6, 3, 3, channels=20), *OUT, BIAS],
            {"pads": [1] * 4},
        ),
        (
            "*QGemm",
            [*MATRIX, *weights(20, 37, channels=20), BIAS, *OUT],
            {"transB": 1, "alpha": 0.5},
        ),
        ("*QLinearAdd", [*IMAGE, *triple(6, 1, 9, seed=1), *OUT], {}),
        ("*QLinearMul", [*IMAGE, *triple(2, 6, 9, 9, seed=1), *OUT], {}),
        ("*QLinearSigmoid", [*IMAGE, *UNIT], {}),
        ("*QLinearLeakyRelu", [*IMAGE, *OUT], {"alpha": 0.3}),
        ("*QLinearGlobalAveragePool", [*IMAGE, *UNIT], {"channels_last": 0}),
        ("*QLinearAveragePool", [*IMAGE, *OUT], {"kernel_shape": [3, 3], "strides": [2, 2]}),
        ("*QLinearSoftmax", [*IMAGE, *UNIT], {"axis": 2, "opset": 13}),
        ("*QLinearSoftmax", [*IMAGE, *UNIT], {"axis": 2, "opset": 11}),
        ("*QLinearConcat", [*OUT, *IMAGE, *triple(2, 3, 9, 9, seed=1)], {"axis": 1}),
    ],
)
def test_qlinear_operators_agree_with_onnx_runtime(op, inputs, attributes):
    model = one_node(op.replace("*", "com.microsoft."), inputs, opset=21)
    model.graph.node[0].attribute.extend(itertools.starmap(make_attribute, attributes.items()))
    (expected,) = run_peer(model, inputs)
    for session in sessions(model):
        assert_within_a_step(run(session, inputs)[0], expected)


def test_products_that_give_floats():
    x, bias = sample(np.float32, 11, 37), Fixed(sample(np.float32, 20))
    a, b = MATRIX, weights(37, 20, channels=20)
    for op, inputs in [
        ("DynamicQuantizeMatMul", [x, *b, bias]),
        ("MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], bias]),
        ("QGemm", [*a, *b, BIAS]),
    ]:
        model = one_node(f"com.microsoft.{op}", inputs)
        check(model, inputs, run_peer(model, inputs), scale=10)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("DequantizeLinear", [MATRIX[0], scales(5)], {}, "broadcast"),
        ("DequantizeLinear", [MATRIX[0], scales(11, 37)], {}, "rank"),
        (
            "DequantizeLinear",
            [MATRIX[0], scales(11, 2)],
            {"block_size": 16},
            "has size 2; expected 3",
        ),
        ("DequantizeLinear", [MATRIX[0], scales()], {"block_size": -1}, "block_size"),
        ("MatMulInteger", [MATRIX[0], sample(I8, 37, 4), sample(I8)], {}, "zero point is i8"),
        ("MatMulInteger", [MATRIX[0], sample(I8, 37, 4), None, sample(I8, 3)], {}, "broadcast"),
        ("QuantizeLinear", [scales(3), scales()], {"output_dtype": 24}, "does not allow"),
        ("com.microsoft.QLinearGlobalAveragePool", [*IMAGE, *OUT], {"channels_last": 1}, "last"),
    ],
)
def test_bad_parameters_are_refused(op, inputs, attributes, message):
    check_refused(one_node(op, inputs, **attributes), inputs, message)
