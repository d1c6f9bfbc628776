"""Kinds of graph that compilers are known to get wrong. Each test is a rule, over its kind."""

import itertools
from typing import Any

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_models import (
    BF16,
    FLOATS,
    INTEGERS,
    LENGTHS,
    NUMBERS,
    SIGNED,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_lengths,
    check_refused,
    check_with_peer,
    exact,
    load,
    name_of,
    one_node,
    parse,
    run,
    sample,
    sessions,
)


def floats(*values: Any) -> Array:
    return np.array(values, np.float32)


def code_of(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@pytest.mark.parametrize(
    ("x", "middle", "last"),
    [
        (floats(-0.7, 0, 0.4, 1.5), np.int32, np.bool_),
        (floats(-0.7, 0, 0.4, 1.5), np.int64, np.float32),
        (floats(-0.7, 0, 0.4, 1.5), np.bool_, np.float32),
        (floats(1e-10, 70000, 2049), np.float16, np.float32),
        (floats(1e-10, 70000, 257), BF16, np.float32),
        (np.array([1e-60, 1e60, 2**24 + 1]), np.float32, np.float64),
        (np.array([2**24 + 1, -7]), np.float32, np.int64),
        (np.array([256, 300, -129]), np.int8, np.int64),
        (np.array([2**32, 2**31, -1]), np.int32, np.int64),
        (np.array([-1, 256], np.int32), np.uint8, np.bool_),
        (np.array([-1, 5], np.int8), np.uint8, np.int32),
    ],
)
def test_a_lossy_cast_is_never_skipped(x: Array, middle: Any, last: Any) -> None:
    source = TensorProto.DataType.Name(code_of(x.dtype)).lower()
    model = parse(f"""g ({source}[n] x) => (y) {{
        between = Cast<to={code_of(middle)}>(x)
        y = Cast<to={code_of(last)}>(between)
    }}""")
    with np.errstate(over="ignore"):
        expected = x.astype(middle).astype(last)
    for session in sessions(model):
        np.testing.assert_array_equal(run(session, [x])[0], expected, strict=True)


def test_a_size_that_is_cast_wraps_too() -> None:
    model = parse("g (float[n] x) => (y) { s = Shape(x) b = Cast<to=3>(s) y = Cast<to=7>(b) }")
    check(model, [sample(np.float32, 200)], [np.array([-56])])


AWKWARD = floats(0, -0.0, -2, 2, 0.5, np.inf, -np.inf, np.nan, 1e30, -1e30, 1e-30)


@pytest.mark.parametrize(
    ("nodes", "reference"),
    [
        ("p = Pow(a, b) y = Log(p)", lambda a, b: np.log(a**b)),
        ("p = Log(a) y = Exp(p)", lambda a, b: np.where(a < 0, np.nan, a)),
        ("p = Sqrt(a) y = Mul(p, p)", lambda a, b: np.where(a < 0, np.nan, a)),
        ("y = Sub(a, a)", lambda a, b: a - a),
        ("y = Div(a, a)", lambda a, b: a / a),
        ("y = Mul(a, zero)", lambda a, b: a * 0),
        ("y = Div(zero, a)", lambda a, b: 0 / a),
        ("p = Add(a, zero) y = Reciprocal(p)", lambda a, b: 1 / (a + 0)),
        ("p = Sub(zero, a) y = Reciprocal(p)", lambda a, b: 1 / (0 - a)),
        ("y = Equal(a, a)", lambda a, b: a == a),
        ("p = Less(a, b) y = Not(p)", lambda a, b: ~(a < b)),
        ("p = Less(a, b) y = Where(p, a, b)", lambda a, b: np.where(a < b, a, b)),
    ],
)
def test_a_rewrite_holds_for_every_value(nodes: str, reference: Any) -> None:
    values = AWKWARD[:8] if "Pow" in nodes else AWKWARD  # the interpreter's f64 would not overflow
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    model = parse(f"g (float[n] a, float[n] b) => (y) <float zero = {{0}}> {{ {nodes} }}")
    with np.errstate(all="ignore"):
        check(model, [a, b], [reference(a, b)])


@pytest.mark.parametrize(("op", "sign"), [("ReduceMax", -1), ("ReduceMin", 1), ("ReduceProd", 1)])
def test_padding_takes_part_in_what_follows(op: str, sign: int) -> None:
    model = parse(f"""g (float[n] x) => (y) <int64[2] pads = {{1, 1}}> {{
        padded = Pad(x, pads)
        y = {op}<keepdims=0>(padded)
    }}""")
    check(model, [sign * floats(3, 1, 2)], [np.float32(0)])


def test_padding_is_not_moved_past_a_function() -> None:
    model = parse("""g (float[n] x) => (before, after) <int64[2] pads = {2, 9}> {
        padded = Pad(x, pads)
        after = Exp(padded)
        grown = Exp(x)
        before = Pad(grown, pads)
    }""")
    x = sample(np.float32, 11)
    check(model, [x], [np.pad(np.exp(x), (2, 9)), np.exp(np.pad(x, (2, 9)))])


INNER_VALUES = ["gate", "gated", "largest", "shifted", "total"]


@pytest.mark.parametrize("shown", [*([name] for name in INNER_VALUES), INNER_VALUES], ids="-".join)
def test_fusion_keeps_every_output(shown: list[str]) -> None:
    outputs = ", ".join(f"float[?,?] {name}" for name in [*shown, "y"])
    model = parse(f"""g (float[m,n] x) => ({outputs}) <int64[1] last = {{-1}}> {{
        gate = Sigmoid(x)
        gated = Mul(x, gate)
        largest = ReduceMax(gated, last)
        shifted = Sub(gated, largest)
        total = ReduceL1(shifted, last)
        y = Div(shifted, total)
    }}""")
    check_with_peer(model, [sample(np.float32, 3, 19)])


def test_an_output_may_be_an_input_a_constant_or_another_output() -> None:
    model = parse("""g (float[2] x) => (x, w, y, twin) <float[2] w = {1, 2}> {
        y = Add(x, w)
        twin = Identity(y)
    }""")
    x, w = floats(5, 7), floats(1, 2)
    check(model, [x], [x, w, x + w, x + w])


@pytest.mark.parametrize("size", [2, 17])
@pytest.mark.parametrize(("axis", "keepdims"), list(itertools.product([0, 1], [0, 1])))
@pytest.mark.parametrize("op", ["ReduceMean", "ReduceMax"])
def test_a_look_alike_is_not_the_pattern(op: str, axis: int, keepdims: int, size: int) -> None:
    model = parse(f"""g (float[n,n] x) => (float[n,n] y) <int64[1] axes = {{{axis}}}> {{
        centre = {op}<keepdims={keepdims}>(x, axes)
        y = Sub(x, centre)
    }}""")
    check_with_peer(model, [sample(np.float32, size, size)])


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_nan_passes_through_max_min_and_relu(dtype: Any) -> None:
    x = sample(dtype, 35, 35)
    np.fill_diagonal(x, np.nan)
    for op, axis in itertools.product(["ReduceMax", "ReduceMin"], [0, 1]):
        check(one_node(op, [x, Fixed([axis])], keepdims=0), [x], [np.full(35, np.nan, dtype)])
    zero = Fixed(dtype(0))
    for op, inputs in [("Relu", [x]), ("Max", [zero, x]), ("Min", [x, zero]), ("Clip", [x, zero])]:
        for session in sessions(one_node(op, inputs)):
            assert (np.isnan(exact(run(session, [x])[0])) == np.eye(35, dtype=bool)).all()


@pytest.mark.parametrize("dtype", NUMBERS, ids=name_of)
def test_unused_lanes_change_no_reduction(dtype: Any) -> None:
    """A zero from beyond the end would win each of these."""

    def positive(length: int) -> list[Array]:
        return [np.array([9] * (length - 2) + [3, 5], dtype)]

    lengths = LENGTHS[2:]
    check_lengths("ReduceMin", positive, np.min, lengths=lengths, keepdims=0)
    check_lengths("ArgMin", positive, np.argmin, lengths=lengths, keepdims=0, dtype=np.int64)
    if dtype in FLOATS + SIGNED:
        check_lengths("ReduceMax", lambda n: [-positive(n)[0]], np.max, lengths=lengths, keepdims=0)


def test_unused_lanes_add_nothing_after_a_function() -> None:
    model = parse("g (float[n] x) => (y) { r = Reciprocal(x) y = ReduceSum<keepdims=0>(r) }")
    for session, length in itertools.product(sessions(model), LENGTHS):
        assert run(session, [np.full(length, 0.5, np.float32)])[0] == 2 * length


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", INTEGERS, ids=name_of)
def test_integer_division_never_traps(dtype: Any, op: str) -> None:
    a, b = np.full(19, np.iinfo(dtype).min, dtype), np.full(19, -1).astype(dtype)
    model = one_node(op, [a, b])
    check(model, [a, b], [a if op == "Div" else np.zeros_like(a)])
    b[17] = 0
    check_refused(model, [a, b], rf'node "it" \({op}\): integer division by zero')


def test_a_constant_zero_divisor_is_an_error() -> None:
    a = np.array([4, 5])
    for inputs in ([a, Fixed([2, 0])], [a, Fixed(0)], [Fixed(a), Fixed(0)]):
        check_refused(one_node("Div", inputs), inputs, "integer division by zero")


@pytest.mark.parametrize("factor", [3.3e13, -7.7e20, 1e9 + 64])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_value_is_rounded_the_same_wherever_it_is_used(op: str, factor: float) -> None:
    model = parse(f"g (float[n] x, float c) => (y) {{ s = Mul(x, c) y = {op}(s) }}")
    for session, length in itertools.product(sessions(model), LENGTHS[1:]):
        x = sample(np.float32, length)
        (y,) = run(session, [x, np.array(factor, np.float32)])
        assert y[np.argmax(x * factor)] == (1 if op == "Softmax" else 0)


@pytest.mark.parametrize("length", [4, 16, 67])
def test_no_cancellation_in_variance(length: int) -> None:
    steps = 2 * np.arange(length, dtype=np.float32)
    inputs = [50000 + steps, np.ones(length, np.float32)]
    expected = (steps - steps.mean()) / np.sqrt(steps.var() + np.float32(1e-5))
    check(one_node("LayerNormalization", inputs), inputs, [expected])


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("Softplus", [896, 96, 0]),
        ("Tanh", [1, 1, -1]),
        ("Sigmoid", [1, 1, 0]),
        ("Mish", [896, 96, 0]),
        ("Elu", [896, 96, -1]),
        ("Gelu", [896, 96, 0]),
        ("Softmax", [1, 0, 0]),
        ("LogSoftmax", [0, -800, -1792]),
        ("ReduceLogSumExp", [896]),
        ("ReduceL2", [np.sqrt(2 * 896**2 + 96**2)]),
    ],
)
def test_no_overflow_where_the_result_is_finite(op: str, expected: Any, dtype: Any) -> None:
    x = np.array([896, 96, -896], dtype)
    check(one_node(op, [x]), [x], [np.array(expected, dtype)])


EDGES = [-(2**63), -9, -8, -3, -1, 0, 1, 7, 8, 9, 2**63 - 1]


def sliced(x: Array, start: int, end: int, step: int) -> Array:
    """As in Python, except that going backwards from before the first element starts at it."""
    return x[max(start, -x.size) if step < 0 else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, 2**63 - 1, -(2**63)])
def test_slices_follow_the_spec_at_every_edge(step: int) -> None:
    x, axis = np.arange(8, dtype=np.float32), np.array([0])
    fed = list(sessions(one_node("Slice", [x, axis, axis, axis, axis], symbolic=True)))
    for start, end in itertools.product(EDGES, EDGES):
        bounds = [np.array([value]) for value in (start, end, 0, step)]
        fixed = load(one_node("Slice", [x, *map(Fixed, bounds)], symbolic=True), "interpreted")
        for part in (x, x[:0]):
            assert_agrees(run(fixed, [part])[0], sliced(part, start, end, step))
            for session in fed:
                assert_agrees(run(session, [part, *bounds])[0], sliced(part, start, end, step))


@pytest.mark.parametrize("shape", [(2, 0, 3), (0, 4, 3), (2, 4, 0), (0, 0, 0)])
@pytest.mark.parametrize("symbolic", [False, True])
def test_empty_tensors_are_ordinary(shape: tuple[int, int, int], symbolic: bool) -> None:
    rows, depth, columns = shape
    a, b = sample(np.float32, rows, depth), sample(np.float32, depth, columns)
    bias = sample(np.float32, columns)
    check(one_node("MatMul", [a, b], symbolic=symbolic), [a, b], [a @ b])
    check(one_node("MatMul", [a, Fixed(b)], symbolic=symbolic), [a], [a @ b])
    check(one_node("Gemm", [a, b, bias], symbolic=symbolic), [a, b, bias], [a @ b + bias])


@pytest.mark.parametrize(("size", "bad"), [(3, 3), (3, -4), (3, 2**40), (3, -(2**63)), (1, 1)])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_is_checked_before_it_is_used(op: str, size: int, bad: int) -> None:
    indices = np.zeros((19, 1) if op.endswith("ND") else 19, np.int64)
    indices[17] = bad
    updates = [sample(np.float32, 19)] if op.startswith("Scatter") else []
    message = (
        rf"\({op}\): the index at position 17 is {bad}, out of range for an axis of size {size}"
    )
    x = sample(np.float32, size)
    for inputs in ([x, indices], [x, Fixed(indices)], [Fixed(x), indices]):
        check_refused(one_node(op, inputs + updates), inputs + updates, message)


@pytest.mark.parametrize(
    "table", ["Expand(x, size)", "ConstantOfShape(size)", "Identity(x)", "Neg(x)"]
)
def test_an_index_is_checked_even_if_no_value_depends_on_it(table: str) -> None:
    model = parse(f"""g (float[1] x, int64[n] i) => (y) <int64[1] size = {{3}}> {{
        table = {table}
        y = Gather(table, i)
    }}""")
    check_refused(model, [floats(5), np.array([0, 3])], "the index at position 1 is 3")


@pytest.mark.parametrize("symbolic", [False, True])
def test_no_index_fits_an_empty_axis(symbolic: bool) -> None:
    inputs = [sample(np.float32, 0, 4), np.array([0])]
    check_refused(one_node("Gather", inputs, symbolic=symbolic), inputs, "axis of size 0")


@pytest.mark.parametrize("value", [0, -2, 5])
@pytest.mark.parametrize(("op", "fold"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_padding_before_a_pool_takes_part_in_it(op: str, fold: Any, value: int) -> None:
    model = parse(f"""g (float[1,1,n] x) => (y) <int64[6] p = {{0,0,1,0,0,1}}> {{
        v = Constant<value_float={value}.0>()
        z = Pad(x, p, v)
        y = {op}<kernel_shape=[2]>(z)
    }}""")
    padded = floats(value, -3, -1, -2, value)
    check(model, [padded[None, None, 1:-1]], [fold([padded[:-1], padded[1:]], axis=0)[None, None]])


@pytest.mark.parametrize(
    ("op", "shapes", "attributes"),
    [
        ("Conv", [(1, 1, 1), (1, 1, 3)], {"pads": [1, 1]}),
        ("Conv", [(1, 2, 1), (1, 2, 2)], {"pads": [1, 1]}),
        ("ConvTranspose", [(1, 1, 1), (1, 1, 3)], {"strides": [2]}),
        ("AveragePool", [(1, 1, 1)], {"kernel_shape": [3], "pads": [1, 1], "count_include_pad": 1}),
        ("LRN", [(1, 1, 1, 1)], {"size": 3, "alpha": 1.0}),
        ("CenterCropPad", [(1,), [3]], {}),
        ("Col2Im", [(1, 1, 1), [2, 2], [1, 1]], {"strides": [2, 2]}),
    ],
)
def test_a_known_element_does_not_fill_its_padding(op: str, shapes: Any, attributes: Any) -> None:
    x, *others = (
        2 + sample(np.float32, *shape) ** 2 if isinstance(shape, tuple) else Fixed(np.array(shape))
        for shape in shapes
    )
    expected = run(load(one_node(op, [x, *others], **attributes), "interpreted"), [x, *others])
    check(one_node(op, [Fixed(x), *others], **attributes), others, expected)
