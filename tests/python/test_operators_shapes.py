"""Views, gathers and scatters against NumPy, and what operators say about bad nodes."""

import itertools
from typing import Any

import numpy as np
import pytest

from onnx_models import (
    ALL_DTYPES,
    LENGTHS,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_lengths,
    check_refused,
    check_with_peer,
    load,
    name_of,
    one_node,
    over_dtypes,
    parse,
    run,
    sample,
    sessions,
)

# Moving data depends on little but the width of an element.
WIDTHS = [np.float32, np.float16, np.int64, np.bool_]
HUGE = np.iinfo(np.int64).max

VIEWS = [
    ("Transpose", ALL_DTYPES, [], np.transpose, {}),
    ("Reshape", WIDTHS, [[2, -1, 3]], lambda x: x.reshape(2, x.shape[1], 3), {}),
    ("Flatten", WIDTHS, [], lambda x: x.reshape(1, x.size), {"axis": 0}),
    ("Unsqueeze", WIDTHS, [[-1, 0]], lambda x: x[None, ..., None], {}),
    ("Expand", WIDTHS, [[2, 1, 1]], lambda x: np.stack([x, x]), {}),
    ("Tile", WIDTHS, [[2, 3]], lambda x: np.tile(x, (2, 3)), {}),
    ("Slice", WIDTHS, [[1, 2], [-1, HUGE], [0, 1], [2, 1]], lambda x: x[1:-1:2, 2:], {}),
    ("Slice", WIDTHS, [[-1], [-HUGE], [1], [-2]], lambda x: x[:, ::-2], {}),
    ("Pad", WIDTHS, [[1, 3, 0, 2]], lambda x: np.pad(x, [(1, 0), (3, 2)]), {}),
    ("Trilu", WIDTHS, [2], lambda x: np.triu(x, 2), {}),
    ("Gather", WIDTHS, [[[5, -1], [0, -6]]], lambda x: x[[[5, -1], [0, -6]], :], {}),
    ("Shape", [np.float16], [], np.shape, {"dtype": np.int64}),
    ("Size", [np.float16], [], np.size, {"dtype": np.int64}),
]


@pytest.mark.parametrize(("op", "dtype", "fixed", "reference", "options"), over_dtypes(VIEWS))
def test_view(op: str, dtype: Any, fixed: Any, reference: Any, options: dict[str, Any]) -> None:
    check_lengths(op, lambda n: [sample(dtype, 6, n), *map(Fixed, fixed)], reference, **options)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("dtype", WIDTHS, ids=name_of)
def test_concat(dtype: Any, axis: int) -> None:
    def inputs_of(length: int) -> list[Array]:
        parts = [sample(dtype, size, 3, seed=size) for size in (length, 1, 0, 9, length)]
        return [part.T for part in parts] if axis else parts

    check_lengths("Concat", inputs_of, lambda *parts: np.concatenate(parts, axis), axis=axis)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_pad_wider_than_the_tensor(mode: Any) -> None:
    check_lengths(
        "Pad",
        lambda n: [sample(np.int16, 2, n), Fixed([3, 20, 0, 5])],
        lambda x: np.pad(x, [(3, 0), (20, 5)], mode),
        lengths=LENGTHS[1:],
        mode=mode,
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_negative_pads_crop_first(mode: Any) -> None:
    inputs = [sample(np.float32, 4, 9), np.array([-1, 3, 2, -2])]
    expected = np.pad(inputs[0][1:, :-2], [(0, 2), (3, 0)], mode)
    check(one_node("Pad", inputs, mode=mode), inputs, [expected])


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("before", "request_", "after"),
    [
        ((4, 6, 5), [0, 2, 3, -1], (4, 2, 3, 5)),
        ((4, 6, 5), [-1, 5], (24, 5)),
        ((4, 6, 5), [5, 6, 4], (5, 6, 4)),
        ((4, 6, 5), [1, 8, 1, 15, 1], (1, 8, 1, 15, 1)),
        ((0, 6, 5), [0, -1], (0, 30)),
        ((4, 0), [-1, 2], (0, 2)),
        ((1, 1), [], ()),
    ],
)
def test_reshape(before: Any, request_: Any, after: Any, symbolic: bool) -> None:
    x, sizes = sample(np.int32, *before), np.array(request_, np.int64)
    check(one_node("Reshape", [x, Fixed(sizes)], symbolic=symbolic), [x], [x.reshape(after)])
    if x.size:
        check(one_node("Reshape", [x, sizes], symbolic=symbolic), [x, sizes], [x.reshape(after)])


def test_shape_arithmetic_folds_into_sizes() -> None:
    model = parse("""g (float[batch,length,12] x) => (float[a,b,c,d] y) {
        shape = Shape<end=2>(x)
        heads = Constant<value_ints=[3,-1]>()
        split = Concat<axis=0>(shape, heads)
        parts = Reshape(x, split)
        y = Transpose<perm=[0,2,1,3]>(parts)
    }""")
    session = load(model)
    assert session.get_outputs()[0].shape == ["batch", 3, "length", 4]
    for batch, length in [(2, 5), (1, 1), (0, 3), (3, 0)]:
        x = sample(np.float32, batch, length, 12)
        assert_agrees(run(session, [x])[0], x.reshape(batch, length, 3, 4).swapaxes(1, 2))
        assert len(session.plan()["tasks"]) == 1


def test_a_table_cut_to_length_must_be_long_enough() -> None:
    model = parse("""g (float[n] x) => (float[n] y) <float[4] table = {1, 2, 3, 4}> {
        zero = Constant<value_ints=[0]>()
        length = Shape(x)
        positions = Slice(table, zero, length)
        y = Add(x, positions)
    }""")
    for length in range(5):
        x = sample(np.float32, length)
        check(model, [x], [x + np.arange(1, length + 1, dtype=np.float32)])
    check_refused(model, [sample(np.float32, 5)], "axis 0 is 5 and 4")


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32], ids=name_of)
def test_range(dtype: Any) -> None:
    for session in sessions(one_node("Range", [np.zeros((), dtype)] * 3)):
        for bounds in itertools.product([-3, 0, 40], [-9, 0, 37], [-4, 1, 3]):
            (actual,) = run(session, [np.array(value, dtype) for value in bounds])
            assert_agrees(actual, np.arange(*bounds), dtype)


def indices_into(size: int, *shape: int) -> Array:
    return sample(np.uint16, *shape).astype(np.int64) % (2 * size) - size


@pytest.mark.parametrize("dtype", WIDTHS, ids=name_of)
def test_gather_along_the_last_axis(dtype: Any) -> None:
    x = sample(dtype, 3, 5)
    check_lengths("Gather", lambda n: [x, indices_into(5, n)], lambda x, i: x[:, i], axis=1)
    check_lengths(
        "GatherElements",
        lambda n: [x, indices_into(5, 3, n).astype(np.int32)],
        lambda x, i: np.take_along_axis(x, i, 1),
        axis=1,
    )


COMBINE = {"none": None, "add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def scattered(x: Array, index: Any, updates: Array, reduction: str) -> Array:
    result, combine = x.copy(), COMBINE[reduction]
    if combine:
        combine.at(result, index, updates)
    else:
        result[index] = updates
    return result


@pytest.mark.parametrize("reduction", COMBINE)
@pytest.mark.parametrize("dtype", [np.float64, np.int8, np.bool_], ids=name_of)
def test_scatters_apply_repeated_indices_in_order(dtype: Any, reduction: str) -> None:
    rows = indices_into(4, 9, 1)
    for length in (0, 1, 17):
        x, updates = sample(dtype, 4, length), sample(dtype, 9, length, seed=1)
        expected = scattered(x, rows[:, 0], updates, reduction)
        inputs = [x, rows, updates]
        check(one_node("ScatterND", inputs, reduction=reduction), inputs, [expected])
    check_lengths(
        "ScatterElements",
        lambda n: [sample(dtype, 4, n), indices_into(4, 9, n), sample(dtype, 9, n, seed=1)],
        lambda x, i, updates: scattered(x, (i, np.arange(x.shape[1])), updates, reduction),
        reduction=reduction,
    )


def test_a_scatter_leaves_its_base_alone() -> None:
    model = parse("""g (float[5] x, int64[2,1] i, float[2] u) => (float[5] y) {
        base = Neg(x)
        changed = ScatterND(base, i, u)
        y = Sub(changed, base)
    }""")
    check_with_peer(model, [sample(np.float32, 5), np.array([[3], [0]]), sample(np.float32, 2)])


X = np.zeros((2, 3), np.float32)

BAD_NODES = [
    ("Add", [X], {}, 'input "B" is not connected'),
    ("Relu", [X, X], {}, "it has 2 inputs, but takes at most 1: X"),
    ("Add", [X, X.astype(np.int8)], {}, 'input "B" is i8, but "A" is f32; Cast one of them'),
    ("Exp", [X.astype(np.int32)], {}, 'input "input" is i32; expected one of: f32, f16, f64, bf16'),
    ("Concat", [], {"axis": 0}, 'input "inputs" is not connected'),
    ("Relu", [X], {"outputs": 2}, "2 outputs are asked of it, but it gives 1"),
    ("Elu", [X], {"beta": 1.0}, 'there is no attribute "beta"; Frit knows: alpha'),
    ("Softmax", [X], {"axis": 1.0}, 'attribute "axis" is a float; expected an int'),
    ("Concat", [X], {}, 'attribute "axis" is not set'),
    ("Gelu", [X], {"approximate": "fast"}, 'no approximate "fast"; Frit knows: none, tanh'),
    ("Cast", [X], {"to": 8}, "unsupported type string"),
    ("Softmax", [X], {"axis": 2}, "axis 2 is out of range for a tensor of rank 2"),
    ("Transpose", [X], {"perm": [0, 0]}, "axis 0 is listed twice"),
    ("Transpose", [X], {"perm": [1]}, '"perm" has 1 axes'),
    ("Reshape", [X, Fixed([4, 2])], {}, r"cannot reshape f32\[2,3\] to f32\[4,2\]"),
    ("Reshape", [X, np.array([4, -1])], {}, "they have 6 and 4 elements"),
    ("Reshape", [X, np.array([-1, -1])], {}, "more than one size of -1"),
    ("Reshape", [X, np.array([-2, -3])], {}, "is -2; expected -1 or more"),
    ("Reshape", [X, Fixed([0, -1])], {"allowzero": 1}, "cannot be inferred beside a size of 0"),
    ("Reshape", [X, Fixed([1] * 16 + [6])], {}, "rank 17, above the limit of 16"),
    ("Squeeze", [X, Fixed([1])], {}, "axis 1 has size 3"),
    ("Expand", [X, np.array([-1, 3])], {}, "is -1; it cannot be negative"),
    ("Concat", [X, X.T], {"axis": 0}, "must be equal, but are 3 and 2"),
    ("Concat", [X, X[0]], {"axis": 0}, "their ranks differ"),
    ("Split", [X, np.array([1, 1])], {"axis": 1, "outputs": 2}, "add up to 2, but the axis has"),
    ("Slice", [X, Fixed([0]), Fixed([1]), None, Fixed([0])], {}, "the step on axis 0 is zero"),
    ("Pad", [X, np.array([0, -2, 0, -2])], {}, "size after padding is -1"),
    ("Pad", [X[:0], Fixed([1, 0, 0, 0])], {"mode": "edge"}, "only be padded with a constant"),
    ("Range", [np.array(0), np.array(3), np.array(0)], {}, '"delta" is zero'),
    ("Range", [np.array(0.0), np.array(3.0), np.array(0.0)], {}, '"delta" is zero'),
    ("GatherElements", [X, np.zeros((1, 4), np.int64)], {}, "more than the data's 3"),
    ("ScatterND", [X, np.zeros((1, 1), np.int64), X], {}, '"updates" has size 2; expected 1'),
    ("LayerNormalization", [X, X[0, :2]], {}, r"cannot broadcast f32\[2\] to f32\[2,3\]"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "message"), BAD_NODES)
def test_bad_node(op: str, inputs: Any, options: dict[str, Any], message: str) -> None:
    check_refused(one_node(op, inputs, **options), inputs, rf'node "it" \({op}\): .*{message}')


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize(("head", "tail"), [(3, 0), (0, 5), (2, 2)])
def test_padding_long_rows_with_copies(mode, head, tail):
    x, pads = sample(np.float32, 3, 67), Fixed(np.array([1, head, 2, tail]))
    wanted = np.pad(x, [(1, 2), (head, tail)], mode)
    check(one_node("Pad", [x, pads], mode=mode), [x, pads], [wanted])


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_long_rows_with_ties_and_nan(largest):
    x = np.round(4 * sample(np.float32, 5, 333))
    x[1, 200], x[2, 0], x[3, 332], x[4, 100] = np.nan, np.nan, 99, -np.inf
    keys = np.where(np.isnan(x), np.inf, x)
    order = np.argsort(-keys if largest else keys, 1, kind="stable")[:, :4]
    model = parse(
        "g (float[5,333] x) => (v, i) <int64[1] k = {4}>"
        f"{{ v, i = TopK<largest = {largest}>(x, k) }}"
    )
    check(model, [x], [np.take_along_axis(x, order, 1), order])


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize(
    ("sizes", "strides", "offset"),
    [([6, 4], [1, 6], 0), ([3, 20], [1, 1], 2), ([2, 3], [0, 7], 9), ([0, 9], [9, 9], 0)],
)
def test_as_strided(sizes: Any, strides: Any, offset: int, dtype: Any, symbolic: bool) -> None:
    x = sample(dtype, 4, 6)
    steps = [stride * x.itemsize for stride in strides]
    expected = np.lib.stride_tricks.as_strided(x.ravel()[offset:], sizes, steps)
    inputs = [x, Fixed(sizes), Fixed(strides), np.array(offset) if offset else None]
    check(one_node("frit.AsStrided", inputs, symbolic=symbolic), inputs, [expected])


@pytest.mark.parametrize(
    ("strides", "offset", "message"),
    [
        ([6, 1], 1, "reaches element 24 of 24"),
        ([6], 0, "2 sizes and 1 strides"),
        ([-6, 1], 18, "negative"),
        ([1, 1], -1, "offset"),
    ],
)
def test_as_strided_stays_inside(strides: list[int], offset: int, message: str) -> None:
    inputs = [sample(np.float32, 4, 6), Fixed([4, 6]), Fixed(strides), np.array(offset)]
    check_refused(one_node("frit.AsStrided", inputs), inputs, message)
