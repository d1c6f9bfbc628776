"""Each schedule at sizes that reach it, with remainders: right on every target, within its inputs,
and the same bits for any number of threads."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import frit
from onnx_models import BF16, Array, assert_agrees, exact, sample
from text_graphs import Graph

any_sizes = pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])


def whole(*shape: int, dtype: Any = np.float32, seed: int = 0) -> Array:
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


Case = tuple[Graph, Callable[..., list[Array]]]


def reductions(axes: tuple[int, ...], *shape: int) -> Case:
    nodes = f"a = ReduceSum(x, axes) b = ReduceMax(x, axes) c = ArgMin<axis={axes[-1]}>(x)"
    return Graph(nodes, {"x": whole(*shape)}, "a, b, c", {"axes": axes}), lambda x: [
        x.sum(axes, keepdims=True),
        x.max(axes, keepdims=True),
        x.argmin(axes[-1], keepdims=True),
    ]


def transpose(order: list[int], *shape: int, dtype: Any = np.float32) -> Case:
    graph = Graph(f"y = Transpose<perm={order}>(x)", {"x": sample(dtype, *shape)})
    return graph, lambda x: [x.transpose(order)]


def strided(step: int, length: int) -> Case:
    """The last element read is at one end of the input."""
    weights = {"start": [0 if step > 0 else -1], "end": [step * 2**40], "step": [step]}
    x = sample(np.float32, abs(step) * length + 1)
    graph = Graph("y = Slice(x, start, end, last, step)", {"x": x}, weights=weights)
    return graph, lambda x: [x[::step]]


def product(rows: int, depth: int, columns: int, *, fixed: bool, flipped: bool = False) -> Case:
    x, w = whole(rows, depth), whole(depth, columns, seed=1)
    right = {"w": w.T if flipped else w}
    graph = Graph(
        f"p = Gemm<transB={int(flipped)}>(x, w) y = Relu(p)",
        {"x": x} if fixed else {"x": x, **right},
        weights=right if fixed else {},
    )
    return graph, lambda *_: [np.maximum(x @ w, 0)]


def transposed_product(rows: int, depth: int, columns: int) -> Case:
    inputs = {"x": whole(depth, rows), "w": whole(depth, columns, seed=1)}
    return Graph("y = Gemm<transA=1>(x, w)", inputs), lambda x, w: [x.T @ w]


CASES: dict[str, Case] = {
    "merged_axes": (
        Graph("y = Add(x, w)", {"x": whole(701, 3, 5, 7), "w": whole(5, 7)}),
        lambda x, w: [x + w],
    ),
    "outer_vector_axis": reductions((1,), 9001, 5),
    "short_rows": reductions((1,), 1003, 37),
    "long_rows": reductions((1,), 7, 70001),
    "split_rows": reductions((1,), 3, 70001),
    "split_whole": reductions((0,), 200003),
    "few_columns": reductions((0,), 70001, 3),
    "banded_columns": reductions((0,), 3001, 67),
    "many_columns": reductions((0,), 37, 4099),
    "middle_axis": reductions((1,), 7, 503, 41),
    "outer_axes": reductions((0, 2), 41, 3, 1103),
    **{f"woven_{rows}_rows": transpose([1, 0], rows, 20011) for rows in (2, 3, 4)},
    "woven_bytes": transpose([0, 2, 1], 5, 3, 1003, dtype=np.uint8),
    "woven_constants": (
        Graph("y = Pad(x, pads)", {"x": whole(2003, 1)}, weights={"pads": [0, 2, 0, 1]}),
        lambda x: [np.pad(x, [(0, 0), (2, 1)])],
    ),
    "rows_in_scratch": (
        Graph("m = ReduceMax(x, last) d = Sub(x, m) y = ReduceMin(d, last)", {"x": whole(999, 83)}),
        lambda x: [(x - x.max(1, keepdims=True)).min(1, keepdims=True)],
    ),
    "scan": (
        Graph("y = CumSum(x, axis)", {"x": whole(301, 203)}, weights={"axis": 0}),
        lambda x: [x.cumsum(0)],
    ),
    "gathered_rows": (
        Graph("y = Gather(x, rows)", {"x": whole(50, 67), "rows": np.arange(1501) * 7 % 50}),
        lambda x, rows: [x[rows]],
    ),
    "tiled_transpose": transpose([1, 0], 331, 203),
    "batched_transpose": transpose([0, 2, 1], 9, 67, 131, dtype=np.float64),
    "narrow_transpose": transpose([1, 0], 331, 203, dtype=BF16),
    "byte_transpose": transpose([1, 0], 331, 203, dtype=np.uint8),
    "channels_first": transpose([1, 0], 20011, 3),
    "shuffled_stride": strided(3, 20015),
    "gathered_stride": strided(7, 20015),
    "reversed": strided(-1, 50021),
    "packed_weights": product(201, 67, 131, fixed=True),
    "packed_input": product(37, 301, 1031, fixed=False),
    "packed_transpose": product(37, 131, 203, fixed=False, flipped=True),
    "operand_in_place": product(203, 31, 67, fixed=False),
    "one_row": product(1, 503, 203, fixed=True, flipped=True),
    "three_columns": product(203, 301, 3, fixed=False),
    "vectors_along_the_sum": product(203, 301, 7, fixed=True),
    "packed_in_scratch": (
        Graph(
            "t = Transpose<perm=[0,2,1]>(w) y = MatMul(x, t)",
            {"x": whole(37, 9, 23), "w": whole(37, 131, 23)},
        ),
        lambda x, w: [x @ w.swapaxes(1, 2)],
    ),
    "blocked_sum": product(67, 4099, 131, fixed=True),
    "blocked_for_few_rows": product(13, 1031, 131, fixed=True),
    "far_rows_in_place": product(23, 301, 1031, fixed=False),
    "three_vectors_wide": product(67, 131, 141, fixed=True),
    "rows_in_order": product(203, 3, 331, fixed=False, flipped=True),
    "even_parts": product(13, 4098, 53, fixed=True),
    "padded_parts": product(13, 4099, 53, fixed=False),
    "sides_exchanged": transposed_product(131, 1031, 21),
    "rows_copied": transposed_product(67, 131, 203),
    "distances": (
        Graph(
            "d = Sub(x, w) y = ReduceSumSquare<keepdims=0>(d, last)",
            {"x": whole(101, 1, 19), "w": whole(77, 19)},
        ),
        lambda x, w: [np.square(x - w).sum(-1)],
    ),
}


@any_sizes
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_schedules_are_exact(case: Case, symbolic: bool, target: str) -> None:
    graph, reference = case
    session = graph.load(symbolic, target=target, threads=2)
    expected = reference(*graph.inputs.values())
    for at_end in (False, True):
        for actual, wanted in zip(graph.run(session, at_end), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@any_sizes
@pytest.mark.parametrize(
    "name",
    [
        "short_rows",
        "split_whole",
        "banded_columns",
        "packed_input",
        "blocked_sum",
        "padded_parts",
        "distances",
    ],
)
def test_the_bits_do_not_depend_on_threads(name: str, symbolic: bool) -> None:
    graph, _ = CASES[name]
    inputs = {key: sample(x.dtype, *x.shape) for key, x in graph.inputs.items()}
    outcomes = set()
    for threads in (1, 2, 3):
        session = graph.load(symbolic, threads=threads)
        outcomes |= {b"".join(y.tobytes() for y in session.run(None, inputs)) for _ in range(3)}
    assert len(outcomes) == 1


@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        ((0,), (1 << 24,)),
        ((1,), (5, 1 << 21)),
        ((0,), (1 << 21, 3)),
        ((0,), (1 << 16, 100)),
        ((1,), (5, 1 << 17, 17)),
        ((0, 2), (2, 4, 1 << 20)),
    ],
    ids=str,
)
@any_sizes
def test_long_sums_stay_accurate(
    axes: tuple[int, ...], shape: tuple[int, ...], symbolic: bool, target: str
) -> None:
    """Equal terms are the worst case, since their rounding errors all lean one way."""
    x = np.full(shape, 0.1, np.float32)
    graph = Graph("y = ReduceMean<keepdims=0>(x, axes)", {"x": x}, weights={"axes": axes})
    (y,) = graph.load(symbolic, target=target).run(None, {"x": x})
    # 512 additions in a row, twice over, each off by at most half a step of 2**-23.
    np.testing.assert_allclose(y, 0.1, rtol=2**-15)


@pytest.mark.parametrize("symbolic", [False, True])
def test_a_long_product_stays_accurate(symbolic: bool, target: str) -> None:
    depth = 100_003
    inputs = {"x": np.full((9, depth), 0.1, np.float32), "w": np.ones((depth, 17), np.float32)}
    (y,) = Graph("y = MatMul(x, w)", inputs).load(symbolic, target=target).run(None, inputs)
    np.testing.assert_allclose(y, 0.1 * depth, rtol=2**-15)


def test_symbolic_sizes_may_be_zero_one_or_broadcast(target: str) -> None:
    example = {"x": whole(2, 3), "w": whole(4, 5)}
    graph = Graph("a = Add(x, w) y = ReduceSum(a, last) z = ReduceSum(a, first)", example, "y, z")
    session = graph.load(True, target=target, threads=2)
    for rows, columns in [(0, 0), (0, 9), (9, 0), (1, 1), (301, 203)]:
        for shape in [(rows, columns), (1, columns), (rows, 1), (1, 1)]:
            for x, w in [(whole(rows, columns), whole(*shape)), (whole(*shape), whole(rows, 1))]:
                y, z = Graph(graph.nodes, {"x": x, "w": w}).run(session)
                assert_agrees(y, exact(x + w).sum(1, keepdims=True), np.float32)
                assert_agrees(z, exact(x + w).sum(0, keepdims=True), np.float32)


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_failure_in_any_tile_is_reported_and_then_forgotten(threads: int) -> None:
    x, rows = whole(50, 67), np.arange(4001) % 50
    graph = Graph("g = Gather(x, rows) y = ReduceSum(g, first)", {"x": x, "rows": rows})
    session = graph.load(True, threads=threads)
    for position in (0, 2000, 4000):
        wrong = rows.copy()
        wrong[position] = 777
        with pytest.raises(frit.Error, match=r'"g".*777'):
            session.run(None, {"x": x, "rows": wrong})
        np.testing.assert_array_equal(graph.run(session)[0], x[rows].sum(0, keepdims=True))


def test_a_sum_in_blocks_may_be_empty(target: str) -> None:
    nodes = 'y = Einsum<equation="iaj,ijk->ak">(x, w)'
    model = Graph(nodes, {"x": whole(2, 40, 4100), "w": whole(2, 4100, 67)})
    session = model.load({0}, target=target)
    for count in (0, 3):
        x, w = whole(count, 40, 4100), whole(count, 4100, 67)
        (y,) = Graph(nodes, {"x": x, "w": w}).run(session)
        np.testing.assert_array_equal(y, np.einsum("iaj,ijk->ak", x, w))


@pytest.mark.parametrize("equation", ["bij,bjk", "bij,bkj", "bji,bjk", "ibj,bjk"])
def test_each_symbolic_size_of_a_product_may_be_small(equation: str, target: str) -> None:
    sides = equation.split(",")
    nodes = f'y = Einsum<equation="{equation}->bik">(x, w)'

    def operands(sizes: tuple[int, ...]) -> dict[str, Array]:
        shapes = [[sizes["bijk".index(axis)] for axis in side] for side in sides]
        return {"x": whole(*shapes[0]), "w": whole(*shapes[1], seed=1)}

    session = Graph(nodes, operands((2, 3, 4, 5))).load(True, target=target)
    for sizes in itertools.product((0, 1, 3), (0, 1, 5, 35), (0, 1, 67), (0, 1, 67)):
        inputs = operands(sizes)
        (y,) = Graph(nodes, inputs).run(session)
        np.testing.assert_array_equal(y, np.einsum(f"{equation}->bik", *inputs.values()))
