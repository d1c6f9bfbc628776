"""Floats of 8 bits and fewer, and integers of 4 and 2, against ml_dtypes."""

import pickle
import subprocess
from pathlib import Path
from typing import Any

import ml_dtypes as ml
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import frit
from onnx_models import (
    Array,
    Fixed,
    Model,
    check,
    check_refused,
    load,
    name_of,
    one_node,
    parse,
    run,
    sample,
    sessions,
)

E8M0 = ml.float8_e8m0fnu
FLOAT8S = [ml.float8_e4m3fn, ml.float8_e4m3fnuz, ml.float8_e5m2, ml.float8_e5m2fnuz]
SIGNED_FLOATS = [*FLOAT8S, ml.float6_e2m3fn, ml.float6_e3m2fn, ml.float4_e2m1fn]
TINY_INTEGERS = [ml.int4, ml.uint4, ml.int2, ml.uint2]
TINY = [*SIGNED_FLOATS, E8M0, *TINY_INTEGERS]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast:RuntimeWarning")


def code_of(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every(dtype: Any) -> Array:
    bits = (ml.iinfo if dtype in TINY_INTEGERS else ml.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


def some(dtype: Any, *shape: int, seed: int = 0) -> Array:
    values = every(dtype)
    return np.random.default_rng(seed).choice(values[np.isfinite(values.astype("f4"))], shape)


def assert_same(actual: Array, expected: Array) -> None:
    """In every bit, but that any NaN will do."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    nan = np.isnan(expected.astype("f8"))
    np.testing.assert_array_equal(np.isnan(actual.astype("f8")), nan)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual[~nan].view(bits), expected[~nan].view(bits))


def check_same(model: Model, inputs: list[Any], *expected: Array) -> None:
    for session in sessions(model):
        for actual, wanted in zip(run(session, inputs), expected, strict=True):
            assert_same(actual, wanted)


def check_node(op: str, inputs: list[Any], expected: Any = None, **attributes: Any) -> None:
    """By default against ONNX's reference."""
    model = one_node(op, inputs, symbolic=True, opset=28, **attributes)
    check_same(model, inputs, run_reference(model, inputs) if expected is None else expected)


def run_reference(model: Model, inputs: list[Any]) -> Array:
    feeds = {f"x{i}": given for i, given in enumerate(inputs) if isinstance(given, np.ndarray)}
    return np.asarray(next(iter(ReferenceEvaluator(model).run(None, feeds))))


def with_neighbours(values: Array, source: Any) -> Array:
    near = values.astype(source)
    return np.concatenate([near, np.nextafter(near, np.inf), np.nextafter(near, -np.inf)])


def boundaries(dtype: Any, source: Any) -> Array:
    """Each value, each tie and the first beyond the range, with their neighbours in `source`."""
    values = np.unique(np.abs(every(dtype).astype("f8")))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    values = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1e-300, 1e300]])
    return np.append(with_neighbours(np.append(values, -values), source), source(np.nan))


def rounded_once(x: Array, dtype: Any) -> Array:
    """ml_dtypes may go through f32; an inexact f32 that is odd makes that harmless."""
    single = x.astype("f4")
    beyond = np.abs(single.astype("f8")) > np.abs(x.astype("f8"))
    inexact = single.astype("f8") != x.astype("f8")
    return ((single.view("u4") - beyond) | inexact).view("f4").astype(dtype)


@pytest.mark.parametrize("dtype", TINY, ids=name_of)
def test_every_code_is_decoded(dtype: Any) -> None:
    x = np.resize(every(dtype), 259)
    check_node("Cast", [x], x.astype("f4"), to=code_of("f4"))


@pytest.mark.parametrize("dtype", SIGNED_FLOATS, ids=name_of)
def test_rounding(dtype: Any) -> None:
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    inputs = [boundaries(dtype, np.float32), boundaries(dtype, np.float64), halves]
    inputs.append(np.int64([0, 1, -5, 17, 19, 464, 465, -61440, 2**62]))
    if dtype not in FLOAT8S:  # they have no NaN, and ml_dtypes keeps a trace of its sign
        inputs = [x[~(np.isnan(x) & np.signbit(x))] for x in inputs]
    casts = [
        f"{x}{saturate} = Cast<to = {code_of(dtype)}, saturate = {saturate}>({x})"
        for x in "abcd"
        for saturate in (0, 1)
    ]
    model = parse(
        "g (float[A] a, double[B] b, float16[C] c, int64[D] d) => (a0, a1, b0, b1, c0, c1, d0, d1)"
        f" {{ {' '.join(casts)} }}"
    )
    largest = float(ml.finfo(dtype).max)
    with np.errstate(invalid="ignore"):
        wide = [x.astype("f8") for x in inputs]
    expected = [rounded_once(y, dtype) for x in wide for y in (x, np.clip(x, -largest, largest))]
    check_same(model, inputs, *expected)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_rounding_to_powers_of_two(mode: str, source: Any) -> None:
    powers = 2.0 ** np.arange(-130, 130)
    x = np.append(with_neighbours(np.append(powers, 1.5 * powers), source), source([0, np.nan]))
    inside = np.clip(x.astype("f8"), 2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(inside)
    exponent += {"up": fraction > 0.5, "down": 0, "nearest": fraction >= 0.75}[mode]
    codes = np.where(np.isnan(x), 255, exponent + 126).astype("u1")
    check_node("Cast", [x], codes.view(E8M0), to=code_of(E8M0), round_mode=mode)
    codes[inside != x] = 255
    check_node("Cast", [x], codes.view(E8M0), to=code_of(E8M0), round_mode=mode, saturate=0)


@pytest.mark.parametrize("dtype", TINY_INTEGERS, ids=name_of)
def test_integers_wrap_and_floats_truncate(dtype: Any) -> None:
    low, high = ml.iinfo(dtype).min, ml.iinfo(dtype).max
    whole = np.arange(-300, 300, dtype=np.int32)
    wrapped = ((whole - low) % (high - low + 1) + low).astype(dtype)
    check_node("Cast", [whole], wrapped, to=code_of(dtype))
    real = np.append(whole / 4, [np.nan, np.inf]).astype("f4")
    truncated = np.where((real >= low) & (real <= high), real, 0).astype("i1").astype(dtype)
    check_node("CastLike", [real, every(dtype)], truncated)


def test_a_cast_rounds_inside_a_kernel() -> None:
    model = parse(
        "g (float[N] x, int32[N] i, bool[N] b) => (y, j, c) {"
        " t = Cast<to = 17>(x) y = Cast<to = 1>(t) u = Cast<to = 22>(i) j = Cast<to = 6>(u)"
        " v = Cast<to = 24>(b) c = Cast<to = 1>(v) }",
        opset=24,
    )
    inputs = [np.float32([1.1, 1e6]), np.int32([9, -3]), np.array([False, True])]
    check_same(
        model, inputs, np.float32([1.125, 448]), np.int32([-7, -3]), np.float32([2**-127, 1])
    )


@pytest.mark.parametrize("dtype", FLOAT8S, ids=name_of)
def test_finding_nan_and_infinity(dtype: Any) -> None:
    x = every(dtype)
    check_node("IsNaN", [x], np.isnan(x.astype("f4")))
    check_node("IsInf", [x], np.isinf(x.astype("f4")))


@pytest.mark.parametrize("dtype", TINY, ids=name_of)
def test_moving(dtype: Any) -> None:
    x, fill = np.resize(every(dtype), (7, 37)), every(dtype)[3:4]
    model = parse(
        """g (float[A, B] x, int64 n) => (moved, kept, full, sizes) <float[1] fill = {0}> {
            pads = Constant<value_ints = [1, 0, 0, 2]>()
            t = Transpose(x) p = Pad(t, pads, fill) moved = Flatten<axis = 0>(p)
            kept = Loop(n, , x) <body = b (int64 i, bool go, v) => (bool on, w) {
                on = Identity(go) w = Transpose(v) }>
            sizes = Shape(x) full = ConstantOfShape<value = float[1] {0}>(sizes) }""",
        opset=25,
    )
    model.graph.input[0].type.tensor_type.elem_type = code_of(dtype)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(fill, "fill"))
    model.graph.node[-1].attribute[0].t.CopyFrom(numpy_helper.from_array(fill))
    padded = np.pad(x.T.view("u1"), [(1, 0), (0, 2)], constant_values=3).view(dtype)
    expected = [padded.reshape(1, -1), x.T, np.full(x.shape, fill[0]), np.int64(x.shape)]
    check_same(model, [x, np.array(3)], *expected)


@pytest.mark.parametrize("op", ["Neg", "Relu", "ReduceMax", "Sum"])
@pytest.mark.parametrize("dtype", [ml.float8_e5m2, ml.int4], ids=name_of)
def test_arithmetic_is_refused(op: str, dtype: Any) -> None:
    x = every(dtype)
    check_refused(one_node(op, [x]), [x], "f8e5m2|i4")


@pytest.mark.parametrize("dtype", [*SIGNED_FLOATS, *TINY_INTEGERS], ids=name_of)
def test_quantizing_in_blocks(dtype: Any) -> None:
    x = 9 * sample("f4", 3, 37) ** 3
    scale = np.abs(sample("f4", 3, 5)) + np.float32(0.1)
    zero = np.zeros((3, 5), dtype) if dtype in SIGNED_FLOATS else some(dtype, 3, 5)
    check_node("QuantizeLinear", [x, scale, zero], block_size=8)
    check_node("DequantizeLinear", [some(dtype, 3, 37), scale, Fixed(zero)], block_size=8)


def test_scales_that_are_powers_of_two() -> None:
    x, scale = sample("f4", 2, 64), np.float32([[0.25, 2], [1, 0.5]])
    steps = np.repeat(scale, 32, 1)
    q = (x / steps).astype(ml.float4_e2m1fn)
    inputs = [q, scale.astype(E8M0)]
    check_node("QuantizeLinear", [x, inputs[1]], q, block_size=32, output_dtype=code_of(q.dtype))
    check_node("DequantizeLinear", inputs, q.astype("f4") * steps, block_size=32, output_dtype=1)
    check_refused(one_node("DequantizeLinear", inputs, block_size=32), inputs, "output_dtype")


def test_quantizing_with_a_zero_point_and_without_saturating() -> None:
    dtype = ml.float8_e5m2
    x, scale, zero = np.float32([1, -3, 1e6]), np.array(2, "f4"), np.array(1.5, dtype)
    check_node("QuantizeLinear", [x, scale, zero], np.array([2, 0, 57344], dtype))
    y = np.array([2, 0, np.inf], dtype)
    check_node("QuantizeLinear", [x, scale, zero], y, saturate=0)
    check_node("DequantizeLinear", [y, scale, zero], np.float32([1, -3, np.inf]))


@pytest.mark.parametrize("precision", [np.float16, ml.bfloat16, np.float64], ids=name_of)
def test_the_precision_of_the_division(precision: Any) -> None:
    inputs = [np.arange(-3000, 3000, dtype="f4") / 20, np.array(0.1, "f4"), np.array(0, "i2")]
    check_node("QuantizeLinear", inputs, precision=code_of(precision))


@pytest.mark.parametrize("dtype", FLOAT8S, ids=name_of)
def test_a_product_of_float8s(dtype: Any) -> None:
    a, b = (np.round(sample("f4", *shape) * 2) / 2 for shape in [(5, 19), (19, 21)])
    a, b = a.astype(dtype), b.astype(dtype)
    half, zero = Fixed(np.float32(0.5)), Fixed(np.zeros((), dtype))
    expected = (a.astype("f4") @ b.astype("f4") / 2).astype(dtype)
    check_node("QLinearMatMul", [a, half, zero, Fixed(b), half, zero, half, zero], expected)


def product_with(weights: Array, scale: Array, zero: Array | None, **layout: Any) -> Model:
    """x times the weights, which are transposed if their blocks lie along the last axis."""
    given = [Fixed(weights), Fixed(scale), None if zero is None else Fixed(zero)]
    model = one_node("DequantizeLinear", given, opset=25, **layout)
    axis = layout["axis"]
    model.graph.node[0].output[0] = "w"
    model.graph.node.append(helper.make_node("Gemm", ["x", "w"], ["y0"], transB=axis))
    sizes = ["M", weights.shape[axis]]
    model.graph.input.append(helper.make_tensor_value_info("x", code_of(scale.dtype), sizes))
    return model


@pytest.mark.parametrize(
    ("dtype", "zeros", "depth", "block", "axis", "real", "in_words"),
    [
        (ml.int4, False, 96, 32, 0, "f4", True),
        (ml.uint4, False, 32, 16, 1, "f4", True),
        (ml.uint4, True, 64, 32, 0, "f2", True),
        (ml.int2, True, 64, 16, 1, "f4", True),
        (np.int8, True, 64, 32, 0, "f4", True),
        (ml.int4, True, 70, 32, 0, "f4", False),
        (ml.float4_e2m1fn, False, 64, 32, 0, "f4", False),
    ],
)
def test_a_product_with_blocked_weights(
    dtype: Any, zeros: bool, depth: int, block: int, axis: int, real: str, in_words: bool
) -> None:
    draw: Any = sample if dtype == np.int8 else some
    weights, blocks = draw(dtype, depth, 37), -(-depth // block)
    scale, zero = sample(real, blocks, 37), draw(dtype, blocks, 37, seed=1)
    steps = weights.astype("f8") - zeros * np.repeat(zero.astype("f8"), block, 0)[:depth]
    dense = steps * np.repeat(scale, block, 0)[:depth]
    if axis:
        weights, scale, zero = weights.T, scale.T, zero.T
    model = product_with(weights, scale, zero if zeros else None, block_size=block, axis=axis)
    x = sample(real, 9, depth)
    check(model, [x], [(x @ dense).astype(real)], scale=np.abs(x @ dense).max())
    assert ("u32[" in str(load(model).plan(loops=True))) == in_words


def test_an_integer_product_with_4_bit_weights() -> None:
    model = parse(
        "g (uint8[M, 40] x, int4[40, 21] v) => (y, z) <float s = {0.5}, float[1] w = {0}> {"
        " a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)"
        " c = DequantizeLinear(v, s) z = MatMul(a, c) }"
    )
    x, w = sample(np.uint8, 5, 40), some(ml.int4, 40, 21)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(w, "w"))
    check(model, [x, w], [x.astype("f4") @ w.astype("f4") / 4] * 2)


@pytest.mark.parametrize("count", [0, 1, 7, 70_001])
@pytest.mark.parametrize("dtype", TINY, ids=name_of)
def test_reading_and_saving(dtype: Any, count: int, tmp_path: Path) -> None:
    values, path = some(dtype, count), tmp_path / "saved.onnx"
    model = one_node("Identity", [Fixed(values)], opset=25)
    if count < 100 and dtype != E8M0:  # ONNX's helper would round those again
        listed = helper.make_tensor("x0", code_of(dtype), [count], values)
        model.graph.initializer[0].CopyFrom(listed)
    frit.Graph.load(model.SerializeToString()).save(path, external_data=True)
    assert_same(numpy_helper.to_array(onnx.load(path).graph.initializer[0]), values)
    assert_same(run(frit.InferenceSession(path, interpret=True), [])[0], values)


def test_python_numbers_have_to_fit() -> None:
    session = load(one_node("Identity", [some(ml.int4, 2)]), "interpreted")
    assert_same(run(session, [[-8, 7]])[0], np.array([-8, 7], ml.int4))
    with pytest.raises(frit.Error, match="int4"):
        run(session, [[1.5, 7]])


def test_packed_data_of_the_wrong_length() -> None:
    model = one_node("Identity", [Fixed(some(ml.int4, 5))])
    model.graph.initializer[0].raw_data = bytes(5)
    check_refused(model, [], r"i4\[5\] needs 3 bytes, but it has 5")


@pytest.mark.parametrize("dtype", [ml.float8_e4m3fn, ml.int4, ml.float6_e3m2fn], ids=name_of)
def test_variables(dtype: Any, tmp_path: Path) -> None:
    first, second = some(dtype, 5), some(dtype, 5, seed=1)
    g = frit.Graph()
    g.output("y", g.op("Assign", g.variable("v", first), g.input("x", name_of(dtype), [5])))
    session = frit.InferenceSession(g)
    session.variables.save(tmp_path / "v.onnx")
    session.run(None, {"x": pickle.loads(pickle.dumps(second))})
    assert_same(session.variables["v"], second)
    session.variables.restore(tmp_path / "v.onnx")
    assert_same(session.variables["v"], first)


@pytest.mark.parametrize("dtype", [*FLOAT8S, E8M0], ids=name_of)
def test_dlpack(dtype: Any) -> None:
    x = every(dtype)
    given = torch.from_numpy(x.view("u1")).view(getattr(torch, name_of(dtype)))
    assert_same(run(load(one_node("Identity", [x]), "interpreted"), [given])[0], x)


@pytest.mark.parametrize("dtype", [ml.float8_e4m3fn, ml.float8_e5m2, ml.int4], ids=name_of)
def test_the_command(dtype: Any, tmp_path: Path) -> None:
    x = some(dtype, 3, 5)
    onnx.save(one_node("Transpose", [x]), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    x.tofile(tmp_path / "x.bin")
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "x.pb")
    for name in ("x.npy", "x.bin", "x.pb"):
        line = [Path(frit.__file__).with_name("frit"), "run", "m.onnx", "-i", f"x0={name}"]
        subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
        assert_same(np.load(tmp_path / "y0.npy").view(dtype), x.T)
