"""Elementwise operators against NumPy, over dtypes and at lengths around the vector width."""

import itertools
import math
from typing import Any

import numpy as np
import pytest
from onnx import helper

from onnx_models import (
    ALL_DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    SIGNED,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_lengths,
    check_refused,
    exact,
    is_float,
    name_of,
    one_node,
    over_dtypes,
    run,
    sample,
    sessions,
)

SPECIALS = [np.nan, 0.0, np.inf, -np.inf, -0.0, 0.5, 2.5]


def operand(dtype: Any, length: int, seed: int = 0) -> Array:
    """Random values, every third of them one that is easy to get wrong."""
    values = sample(dtype, length, seed=seed)
    if is_float(dtype):
        edges = SPECIALS
    elif dtype is np.bool_:
        edges = [True, False]
    else:
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 3]
    # Each operand goes through them at its own pace, so that many pairs meet.
    for step, position in enumerate(range(2, length, 3)):
        values[position] = edges[(step + seed * (step // len(edges))) % len(edges)]
    return values


def erf(x: Array) -> Array:
    return np.array([math.erf(value) for value in x])


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def truncated_quotient(a: Array, b: Array) -> Any:
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


def tanh_gelu(x: Array) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


UNARY = [
    ("Abs", NUMBERS, np.abs, {}),
    ("Neg", FLOATS + SIGNED, np.negative, {}),
    ("Sign", NUMBERS, np.sign, {}),
    ("Not", [np.bool_], np.logical_not, {}),
    ("BitwiseNot", INTEGERS, np.invert, {}),
    ("Relu", FLOATS + SIGNED, lambda x: np.maximum(x, 0), {}),
    *[
        (op, FLOATS, function, {})
        for op, function in {
            "Reciprocal": np.reciprocal,
            "Floor": np.floor,
            "Ceil": np.ceil,
            "Round": np.round,
            "Sqrt": np.sqrt,
            "Exp": np.exp,
            "Log": np.log,
            "Erf": erf,
            "Sin": np.sin,
            "Cos": np.cos,
            "Tanh": np.tanh,
            "Sigmoid": sigmoid,
            "Softsign": lambda x: x / (1 + np.abs(x)),
            "Softplus": lambda x: np.logaddexp(x, 0),
            "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
            "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
            "Gelu": lambda x: 0.5 * x * (1 + erf(x / math.sqrt(2))),
        }.items()
    ],
    *[
        (op, [np.float16, np.float64], function, {"opset": 29})
        for op, function in {
            "Tan": np.tan,
            "Asin": np.arcsin,
            "Acos": np.arccos,
            "Atan": np.arctan,
            "Sinh": np.sinh,
            "Cosh": np.cosh,
            "Asinh": np.arcsinh,
            "Acosh": np.arccosh,
            "Atanh": np.arctanh,
            "Log1p": np.log1p,
            "Expm1": np.expm1,
        }.items()
    ],
    ("Gelu", FLOATS, tanh_gelu, {"approximate": "tanh"}),
    ("LeakyRelu", FLOATS, lambda x: np.where(x < 0, x / 4, x), {"alpha": 0.25}),
    ("ThresholdedRelu", FLOATS, lambda x: np.where(x > 0.5, x, 0), {"alpha": 0.5}),
    ("Elu", FLOATS, lambda x: np.where(x < 0, 2 * np.expm1(x), x), {"alpha": 2.0}),
    ("Celu", FLOATS, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x), {"alpha": 2.0}),
    (
        "Selu",
        FLOATS,
        lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x),
        {"alpha": 2.0, "gamma": 3.0},
    ),
    ("HardSigmoid", FLOATS, lambda x: np.clip(x / 4 + 0.5, 0, 1), {"alpha": 0.25}),
    ("Swish", FLOATS, lambda x: x * sigmoid(2 * x), {"alpha": 2.0, "opset": 24}),
    ("Shrink", [*FLOATS, np.int8], lambda x: np.where(abs(x + 0.0) > 1, x, 0), {"lambd": 1.0}),
    ("IsNaN", FLOATS, np.isnan, {"dtype": np.bool_}),
    ("IsInf", FLOATS, np.isinf, {"dtype": np.bool_}),
]

BINARY = [
    ("Add", NUMBERS, np.add, {}),
    ("Sub", NUMBERS, np.subtract, {}),
    ("Mul", NUMBERS, np.multiply, {}),
    ("Div", NUMBERS, truncated_quotient, {}),
    ("Mod", NUMBERS, np.mod, {"opset": 28}),
    ("Mod", NUMBERS, np.fmod, {"fmod": 1}),
    ("Pow", FLOATS, np.power, {}),
    ("Max", NUMBERS, np.maximum, {}),
    ("Min", NUMBERS, np.minimum, {}),
    ("Sum", FLOATS, np.add, {}),
    ("Mean", FLOATS, lambda a, b: (a + b) / 2, {}),
    ("PRelu", [*FLOATS, np.int32], lambda x, slope: np.where(x < 0, x * slope, x), {}),
    ("frit.SoftplusGrad", FLOATS, lambda dy, x: dy * sigmoid(x), {}),
    ("Equal", ALL_DTYPES, np.equal, {"dtype": np.bool_}),
    ("Less", NUMBERS, np.less, {"dtype": np.bool_}),
    ("GreaterOrEqual", NUMBERS, np.greater_equal, {"dtype": np.bool_}),
    ("And", [np.bool_], np.logical_and, {}),
    ("Or", [np.bool_], np.logical_or, {}),
    ("Xor", [np.bool_], np.logical_xor, {}),
    ("BitwiseAnd", [np.int8, np.uint64], np.bitwise_and, {}),
    ("BitwiseOr", [np.uint8, np.int32], np.bitwise_or, {}),
    ("BitwiseXor", [np.int16, np.int64], np.bitwise_xor, {}),
    ("BitShift", INTEGERS, np.left_shift, {"direction": "LEFT", "opset": 28}),
    ("BitShift", INTEGERS, np.right_shift, {"direction": "RIGHT", "opset": 28}),
]


@pytest.mark.parametrize(("op", "dtype", "reference", "options"), over_dtypes(UNARY))
def test_unary(op: str, dtype: Any, reference: Any, options: dict[str, Any]) -> None:
    check_lengths(op, lambda length: [operand(dtype, length)], reference, **options)


@pytest.mark.parametrize(("op", "dtype", "reference", "options"), over_dtypes(BINARY))
def test_binary(op: str, dtype: Any, reference: Any, options: dict[str, Any]) -> None:
    def inputs_of(length: int) -> list[Array]:
        a, b = operand(dtype, length), operand(dtype, length, seed=1)
        if op in ("Div", "Mod") and not is_float(dtype):
            b[b == 0] = 7
        if op == "BitShift":
            b[::2] %= 8 * b.itemsize + 2
        return [a, b]

    check_lengths(op, inputs_of, reference, **options)


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=name_of)
def test_where(dtype: Any) -> None:
    check_lengths(
        "Where",
        lambda n: [sample(np.bool_, n), operand(dtype, n), operand(dtype, n, seed=1)],
        np.where,
        dtype=dtype,
    )


@pytest.mark.parametrize("dtype", NUMBERS, ids=name_of)
def test_clip(dtype: Any) -> None:
    bounds = [Fixed(dtype(1)), Fixed(dtype(3))]
    check_lengths("Clip", lambda n: [operand(dtype, n), *bounds], lambda x: np.clip(x, 1, 3))


@pytest.mark.parametrize("source", ALL_DTYPES, ids=name_of)
@pytest.mark.parametrize("target", ALL_DTYPES, ids=name_of)
def test_cast(source: Any, target: Any) -> None:
    x = operand(source, 67)
    if is_float(source) and target in INTEGERS:  # NumPy leaves the rest undefined
        x = np.abs(sample(source, 67)) * source(9)
    with np.errstate(all="ignore"):
        expected = exact(x).astype(target)
    model = one_node("Cast", [x], to=helper.np_dtype_to_tensor_dtype(np.dtype(target)))
    check(model, [x], [expected], scale=0)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, 0.5, 4, -2.5])
def test_constant_exponents_keep_special_values(exponent: float) -> None:
    x = np.array([*SPECIALS, -2, 1e20], np.float32)
    expected = np.array([power(value, exponent) for value in exact(x)])
    for session in sessions(one_node("Pow", [x, Fixed(np.float32(exponent))])):
        (actual,) = run(session, [x])
        assert_agrees(actual, expected, np.float32, scale=0)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def power(base: float, exponent: float) -> Any:
    """C's pow. NumPy would take a square root for a scalar exponent of 0.5."""
    with np.errstate(all="ignore"):
        return np.float_power([base, base], [exponent, exponent])[0]


@pytest.mark.parametrize("dtype", [np.int32, np.int64], ids=name_of)
def test_integer_powers_are_exact_and_wrap(dtype: Any) -> None:
    base = np.array([3, 3, -7, 0, 2, 1, -1, -1, 5], dtype)
    exponent = np.array([19, 39, 101, 0, 64, -3, -3, -4, -1], dtype)
    expected = np.concatenate([base[:5] ** exponent[:5], np.array([1, -1, 1, 0], dtype)])
    check(one_node("Pow", [base, exponent]), [base, exponent], [expected])


@pytest.mark.parametrize(("op", "reference"), [("Elu", np.expm1), ("Softplus", np.exp)])
def test_tiny_results_keep_their_precision(op: str, reference: Any) -> None:
    x = -np.array([1e-8, 1e-5, 1e-3] if op == "Elu" else [20, 40, 80], np.float32)
    check(one_node(op, [x]), [x], [reference(exact(x)).astype(np.float32)], scale=0)


def test_one_program_broadcasts_any_sizes() -> None:
    example = [sample(np.float32, 1, 1)] * 2
    shapes = list(itertools.product([1, 3], [1, 17]))
    for session in sessions(one_node("Sub", example, symbolic=True)):
        for left, right in [
            *itertools.product(shapes, shapes),
            ((0, 1), (1, 17)),
            ((3, 1), (1, 0)),
        ]:
            a, b = sample(np.float32, *left), sample(np.float32, *right, seed=1)
            assert_agrees(run(session, [a, b])[0], a - b)


@pytest.mark.parametrize("symbolic", [False, True])
def test_many_inputs_broadcast_together(symbolic: bool) -> None:
    inputs = [sample(np.int32, *shape) for shape in [(2, 1, 1), (3, 1), (), (2, 1, 9)]]
    expected = np.max(np.broadcast_arrays(*inputs), axis=0)
    check(one_node("Max", inputs, symbolic=symbolic), inputs, [expected])


@pytest.mark.parametrize("symbolic", [False, True])
def test_sizes_that_do_not_broadcast(symbolic: bool) -> None:
    inputs = [sample(np.float32, 8, 128, 4), sample(np.float32, 8, 64, 4)]
    shapes = r".*" if symbolic else r"f32\[8,128,4\] with f32\[8,64,4\]"
    message = rf'node "it" \(Add\): cannot broadcast {shapes}: axis 1 is 128 and 64'
    check_refused(one_node("Add", inputs, symbolic=symbolic), inputs, message)
