"""Reductions, norms, products and segments against NumPy."""

from typing import Any

import numpy as np
import pytest

from onnx_models import (
    ALL_DTYPES,
    FLOATS,
    LENGTHS,
    NUMBERS,
    WIDE_NUMBERS,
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


def grid(dtype: Any, length: int, axis: int) -> Array:
    """`length` along the axis, and across it enough for a vector and a tail."""
    return sample(dtype, *((length, 19) if axis == 0 else (3, length)))


def extreme(x: Array, axis: int, largest: bool) -> Any:
    if x.dtype == np.bool_:
        return x.any(axis) if largest else x.all(axis)
    low, high = (
        (-np.inf, np.inf) if is_float(x.dtype) else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    return x.max(axis, initial=low) if largest else x.min(axis, initial=high)


def softmax(x: Array, axis: int) -> Any:
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


REDUCTIONS = [
    ("ReduceSum", WIDE_NUMBERS, np.sum),
    ("ReduceProd", [np.float64, np.int32, np.uint64], np.prod),
    ("ReduceMax", ALL_DTYPES, lambda x, axis: extreme(x, axis, largest=True)),
    ("ReduceMin", ALL_DTYPES, lambda x, axis: extreme(x, axis, largest=False)),
    ("ReduceMean", FLOATS, lambda x, axis: x.sum(axis) / x.shape[axis]),
    ("ReduceL1", [np.float16, np.int32], lambda x, axis: abs(x).sum(axis)),
    ("ReduceL2", [np.float16, np.float64], lambda x, axis: np.sqrt((x * x).sum(axis))),
    ("ReduceSumSquare", [np.float32, np.int64], lambda x, axis: (x * x).sum(axis)),
    ("ReduceLogSumExp", FLOATS, lambda x, axis: np.log(np.exp(x).sum(axis))),
]

both_axes = pytest.mark.parametrize("axis", [0, 1])


@both_axes
@pytest.mark.parametrize(("op", "dtype", "reference"), over_dtypes(REDUCTIONS))
def test_reduction(op: str, dtype: Any, reference: Any, axis: int) -> None:
    check_lengths(
        op,
        lambda n: [grid(dtype, n, axis), Fixed([axis])],
        lambda x: reference(x, axis),
        keepdims=0,
        scale=8,
    )


@pytest.mark.parametrize("axes", [(0, 2), (1,), (-1, 1), (0, 1, 2)])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_several_axes(axes: tuple[int, ...], keepdims: int) -> None:
    inputs = [sample(np.int32, 3, 5, 18), np.array(axes)]
    expected = inputs[0].sum(axes, np.int32, keepdims=bool(keepdims))
    check(one_node("ReduceSum", inputs, symbolic=True, keepdims=keepdims), inputs, [expected])


def test_log_sum_exp_of_infinities() -> None:
    x = np.array([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [-np.inf, 2]], np.float32)
    expected = np.array([-np.inf, np.inf, np.nan, 2], np.float32)
    check(one_node("ReduceLogSumExp", [x, Fixed([1])], keepdims=0), [x], [expected])


@both_axes
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize(
    ("op", "dtype", "reference"),
    over_dtypes([("ArgMax", NUMBERS, np.argmax), ("ArgMin", [np.float32, np.uint8], np.argmin)]),
)
def test_position_among_ties(op: str, dtype: Any, reference: Any, last: int, axis: int) -> None:
    def inputs_of(length: int) -> list[Array]:
        x = (grid(np.uint8, length, axis) % 5).astype(dtype)
        lines = x.T if axis == 0 else x
        if is_float(dtype):
            lines[0, 3::9] = np.nan
            lines[1] = -np.inf if op == "ArgMax" else np.inf
        return [x]

    def expected(x: Array) -> Any:
        return x.shape[axis] - 1 - reference(np.flip(x, axis), axis) if last else reference(x, axis)

    options = {"axis": axis, "keepdims": 0, "select_last_index": last}
    check_lengths(op, inputs_of, expected, dtype=np.int64, lengths=LENGTHS[1:], **options)


@pytest.mark.parametrize("symbolic", [False, True])
def test_no_position_in_an_empty_axis(symbolic: bool) -> None:
    x = sample(np.float32, 0, 2)
    check_refused(one_node("ArgMax", [x], symbolic=symbolic), [x], "axis 0 is empty")


@both_axes
@pytest.mark.parametrize(
    ("dtype", "exclusive", "reverse"),
    [(np.float32, 0, 0), (np.float16, 1, 0), (np.int32, 0, 1), (np.int64, 1, 1)],
)
def test_cumulative_sum(dtype: Any, exclusive: int, reverse: int, axis: int) -> None:
    def expected(x: Array) -> Any:
        sums = np.flip(np.flip(x, axis).cumsum(axis), axis) if reverse else x.cumsum(axis)
        return sums - x if exclusive else sums

    options = {"exclusive": exclusive, "reverse": reverse}
    check_lengths(
        "CumSum", lambda n: [grid(dtype, n, axis), Fixed(axis)], expected, scale=8, **options
    )


@both_axes
@pytest.mark.parametrize(
    ("op", "dtype", "reference"),
    over_dtypes(
        [
            ("Softmax", FLOATS, softmax),
            ("LogSoftmax", FLOATS, lambda x, axis: np.log(softmax(x, axis))),
        ]
    ),
)
def test_softmax(op: str, dtype: Any, reference: Any, axis: int) -> None:
    check_lengths(op, lambda n: [grid(dtype, n, axis)], lambda x: reference(x, axis), axis=axis)


def root_mean_square_norm(x: Array, scale: Array) -> Any:
    return x / np.sqrt((x * x).sum(-1, keepdims=True) / x.shape[-1] + 0.25) * scale


def layer_norm(x: Array, scale: Array, bias: Array) -> Any:
    return root_mean_square_norm(x - x.sum(-1, keepdims=True) / x.shape[-1], scale) + bias


@pytest.mark.parametrize(
    ("op", "dtype", "reference", "weights"),
    over_dtypes(
        [
            ("LayerNormalization", FLOATS, layer_norm, 2),
            ("RMSNormalization", FLOATS, root_mean_square_norm, 1),
        ]
    ),
)
def test_norm(op: str, dtype: Any, reference: Any, weights: int) -> None:
    def inputs_of(length: int) -> list[Array]:
        return [sample(dtype, 3, length), *(sample(dtype, length, seed=i) for i in range(weights))]

    check_lengths(op, inputs_of, reference, epsilon=0.25, scale=2)


@pytest.mark.parametrize("long_axis", ["rows", "depth", "columns"])
@pytest.mark.parametrize("dtype", WIDE_NUMBERS, ids=name_of)
def test_matmul(dtype: Any, long_axis: str) -> None:
    def inputs_of(length: int) -> list[Array]:
        sizes = {"rows": 5, "depth": 6, "columns": 18, long_axis: length}
        rows, depth, columns = sizes.values()
        return [sample(dtype, rows, depth), sample(dtype, depth, columns, seed=1)]

    check_lengths("MatMul", inputs_of, np.matmul, scale=16)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("left", "right"),
    [((9,), (9,)), ((9,), (2, 9, 17)), ((2, 3, 9), (9,)), ((2, 1, 3, 9), (4, 9, 17))],
)
def test_matmul_ranks(left: tuple[int, ...], right: tuple[int, ...], symbolic: bool) -> None:
    a, b = sample(np.float64, *left), sample(np.float64, *right, seed=1)
    check(one_node("MatMul", [a, b], symbolic=symbolic), [a, b], [a @ b])


@pytest.mark.parametrize("symbolic", [False, True])
def test_matmul_of_unequal_depths(symbolic: bool) -> None:
    inputs = [sample(np.float32, 2, 3), sample(np.float32, 4, 5)]
    check_refused(one_node("MatMul", inputs, symbolic=symbolic), inputs, "but are 3 and 4")


SEGMENT_MEAN = "frit.SparseSegmentMean"


def segment_mean(x: Array, indices: Array, ids: Array) -> Array:
    y = np.zeros((ids[-1] + 1 if ids.size else 0, *x.shape[1:]))
    for segment in np.unique(ids):
        y[segment] = x[indices[ids == segment]].mean(0)
    return y


@pytest.mark.parametrize(
    ("dtype", "index_type", "id_type"),
    list(zip(FLOATS, [np.int32, np.int64] * 2, [np.int32] * 2 + [np.int64] * 2, strict=True)),
)
def test_segment_mean(dtype: Any, index_type: Any, id_type: Any) -> None:
    def inputs_of(length: int) -> list[Array]:
        ids = np.sort(sample(np.uint8, length) % 13).astype(id_type)
        return [sample(dtype, 11, 19), (sample(np.uint8, length) % 11).astype(index_type), ids]

    check_lengths(SEGMENT_MEAN, inputs_of, segment_mean)


@pytest.mark.parametrize("shape", [(3,), (3, 2), (3, 2, 9)])
def test_segment_mean_with_empty_segments(shape: tuple[int, ...]) -> None:
    inputs = [sample(np.float32, *shape), np.array([0, 2, 1, 0]), np.array([2, 2, 5, 6])]
    for session in sessions(one_node(SEGMENT_MEAN, inputs)):
        assert_agrees(run(session, inputs)[0], segment_mean(*map(exact, inputs)), np.float32)


@pytest.mark.parametrize(
    ("indices", "ids", "message"),
    [
        ([0, 1, 2], [-1, 0, 0], "segment id at position 0 is -1; it cannot be negative"),
        ([0, 1, 2], [0, 1, -4], "segment id at position 2 is -4; it cannot be negative"),
        ([0, 1, 2], [0, 2, 1], "segment id at position 2 is 1, after 2; the ids must be sorted"),
        ([0, 3, 2], [0, 0, 1], "index at position 1 is 3, out of range for 3 rows"),
        ([0, 1, -1], [0, 0, 1], "index at position 2 is -1, out of range for 3 rows"),
        ([0, 1], [0, 0, 1], "must be equal, but are 2 and 3"),
    ],
)
def test_segment_mean_errors(indices: list[int], ids: list[int], message: str) -> None:
    inputs = [sample(np.float32, 3, 2), np.array(indices), np.array(ids)]
    check_refused(one_node(SEGMENT_MEAN, inputs, symbolic=True), inputs, message)
