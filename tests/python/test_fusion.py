"""What fuses, what is stored, and the reasons that a plan gives."""

from typing import Any

import numpy as np
import pytest

from onnx_models import Array, assert_agrees, exact, sample
from text_graphs import Graph

X, W = sample(np.float32, 64, 200), sample(np.float32, 64, 30)
GAIN, BIAS = sample(np.float32, 200), sample(np.float32, 200, seed=1)
ROWS = np.arange(90) * 7 % 64

any_sizes = pytest.mark.parametrize("symbolic", [False, True], ids=["static", "symbolic"])


def each(cases: dict[str, Any]) -> Any:
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


def plan_of(graph: Graph, symbolic: bool, *expected: Array, scale: float = 8) -> dict[str, Any]:
    """The plan of a run that gave what is `expected`, by default what the interpreter gives."""
    session = graph.load(symbolic)
    wanted = expected or graph.interpret()
    for actual, reference in zip(graph.run(session), wanted, strict=True):
        assert_agrees(actual, reference, np.float32 if expected else None, scale)
    return session.plan()


def nodes_of(plan: dict[str, Any]) -> list[set[str]]:
    return [set(task["nodes"]) for task in plan["tasks"]]


def borders_of(plan: dict[str, Any]) -> list[str | None]:
    return [task["border"] for task in plan["tasks"]]


def assert_one_kernel(plan: dict[str, Any]) -> None:
    assert (borders_of(plan), plan["arena_bytes"]) == ([None], 0)


@any_sizes
@each(
    {
        "operator": "y = Softmax(x)",
        "primitives": """m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d)
            s = ReduceSum(e, last) y = Div(e, s)""",
        "log_sum_exp": "m = ReduceLogSumExp(x, last) d = Sub(x, m) y = Exp(d)",
        "log_softmax": "l = LogSoftmax(x) y = Exp(l)",
        "expanded": """m = ReduceMax<keepdims=0>(x, last) u = Unsqueeze(m, last) shape = Shape(x)
            w = Expand(u, shape) d = Sub(x, w) e = Exp(d) s = ReduceSum(e, last)
            r = Reciprocal(s) y = Mul(e, r)""",
        "flattened": "f = Flatten<axis=2>(x) s = Softmax(f) shape = Shape(x) y = Reshape(s, shape)",
        "transposed": """t = Transpose<perm=[0,2,1]>(x) s = Softmax<axis=1>(t)
            y = Transpose<perm=[0,2,1]>(s)""",
    }
)
def test_softmax_is_one_kernel(case: str, symbolic: bool) -> None:
    x = sample(np.float32, 6, 11, 200)
    powers = np.exp(exact(x))
    expected = powers / powers.sum(-1, keepdims=True)
    assert_one_kernel(plan_of(Graph(case, {"x": x}), symbolic, expected, scale=1e-3))


@any_sizes
@each(
    {
        "operator": "y = LayerNormalization(x, gain, bias)",
        "centred": """m = ReduceMean(x, last) d = Sub(x, m) q = Pow(d, two) v = ReduceMean(q, last)
            e = Add(v, epsilon) s = Sqrt(e) n = Div(d, s) g = Mul(n, gain) y = Add(g, bias)""",
        "moments": """m = ReduceMean(x, last) q = Mul(x, x) a = ReduceMean(q, last) b = Mul(m, m)
            v = Sub(a, b) e = Add(v, epsilon) s = Sqrt(e) r = Reciprocal(s) k = Mul(r, gain)
            p = Mul(x, k) c = Mul(m, k) o = Sub(bias, c) y = Add(p, o)""",
        "root_mean_square": """m = ReduceMean(x, last) d = Sub(x, m)
            n = RMSNormalization(d, gain) y = Add(n, bias)""",
    }
)
def test_layer_norm_is_one_kernel(case: str, symbolic: bool) -> None:
    x = exact(X)
    normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    graph = Graph(case, {"x": X, "gain": GAIN, "bias": BIAS})
    assert_one_kernel(plan_of(graph, symbolic, normal * GAIN + BIAS))


@any_sizes
@each(
    {
        "broadcast_chain": Graph(
            "a = Mul(x, gain) b = Add(a, column) c = Tanh(b) d = Less(c, x) y = Where(d, a, c)",
            {"x": X, "gain": GAIN, "column": X[:, :1]},
        ),
        "many_outputs": Graph(
            "a = Erf(x) b = Mul(a, x) c = Sigmoid(b) d = Less(a, c)", {"x": X}, "a, b, c, d"
        ),
        "outer_axes_reduced": Graph(
            "a = Sigmoid(x) m = ReduceMean(a, outer) y = Log(m)",
            {"x": sample(np.float32, 5, 40, 33)},
        ),
        "middle_axis_reduced": Graph(
            "a = Sigmoid(x) m = ReduceMax(a, second) y = Sub(a, m)",
            {"x": sample(np.float32, 8, 50, 40)},
        ),
        "softmax_gradient": Graph(
            "p = Mul(x, grad) s = ReduceMean(p, last) c = Sub(grad, s) y = Mul(x, c)",
            {"x": X, "grad": X[::-1]},
        ),
        "siblings": Graph(
            "a = ReduceMean(x, last) b = ReduceMax(x, last) c = ArgMin<axis=1>(x) d = Tanh(x)",
            {"x": X},
            "a, b, c, d",
        ),
        "exported_steps": Graph(
            "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
            {"x": X},
            "m, e, s, y",
        ),
        "scan": Graph(
            "a = Sigmoid(x) c = CumSum(a, axis) y = Log(c)", {"x": X}, weights={"axis": 1}
        ),
        "views": Graph(
            "t = Transpose(x) s = Slice(t, starts, ends) p = Pad(s, pads) y = Tanh(p)",
            {"x": X},
            weights={"starts": [1, 2], "ends": [-1, -3], "pads": [1, 2, 3, 4]},
        ),
        "split_and_concat": Graph(
            """a, b = Split<axis=1, num_outputs=2>(x) n = Neg(b) r = Concat<axis=1>(n, a)
            p = Mul(r, gain) y = Add(p, x)""",
            {"x": X, "gain": GAIN},
        ),
        "reshape_between_reductions": Graph(
            "s = Softmax(x) r = Reshape(s, groups) y = ReduceMax(r, last)",
            {"x": X},
            weights={"groups": [0, 4, -1]},
        ),
        "group_norm": Graph(
            """shape = Shape(x) g = Reshape(x, groups) n = LayerNormalization(g, gain)
            r = Reshape(n, shape) y = Relu(r)""",
            {"x": sample(np.float32, 6, 8, 25)},
            weights={"groups": [0, 4, -1], "gain": GAIN[:1]},
        ),
        "gather_then_norm": Graph(
            "i = Abs(rows) g = Gather(x, i) y = LayerNormalization(g, gain)",
            {"x": X, "rows": -ROWS, "gain": GAIN},
        ),
        "bag": Graph(
            "g = Gather(x, rows) s = ReduceSum(g, second) y = Relu(s)",
            {"x": X, "rows": ROWS.reshape(9, 10)},
        ),
        "few_rows_gathered": Graph("t = Tanh(x) y = Gather(t, rows)", {"x": X, "rows": ROWS[:5]}),
    }
)
def test_neighbours_are_one_kernel(case: Graph, symbolic: bool) -> None:
    plan = plan_of(case, symbolic)
    assert_one_kernel(plan)
    assert nodes_of(plan)[0] >= set(case.outputs.split(", "))


@pytest.mark.parametrize("length", [0, 5, 100])
def test_repeated_differences_need_no_broadcasts(length: int) -> None:
    nodes = " ".join(
        f"a{i} = Slice(x{i}, second, end) b{i} = Slice(x{i}, first, last) "
        f"x{i + 1} = Sub(a{i}, b{i})"
        for i in range(12)
    )
    x = np.arange(length) ** 2 % 7
    graph = Graph(nodes, {"x0": x}, "x12", {"end": [2**62]})
    session = graph.load(symbolic=True)
    assert_agrees(graph.run(session)[0], np.diff(x, 12))
    assert session.plan()["kernels_compiled"] == 1


def test_a_chain_of_undecided_broadcasts_is_one_kernel() -> None:
    """Each size uses the one before twice, so as a tree the last has a billion leaves."""
    nodes = " ".join(f"s{i + 1} = Add(s{i}, x{i})" for i in range(30))
    names = ["s0", *(f"x{i}" for i in range(30))]
    session = Graph(nodes, {name: GAIN[: 2 + i] for i, name in enumerate(names)}, "s30").load(True)
    inputs = {name: GAIN[: 1 if i % 3 == 0 else 37] for i, name in enumerate(names)}
    assert_agrees(session.run(None, inputs)[0], sum(inputs.values()))
    assert_one_kernel(session.plan())


def test_a_product_takes_in_its_epilogue() -> None:
    weights = {"w": sample(np.float32, 200, 200) / 64, "bias": BIAS}
    graph = Graph("m = MatMul(x, w) a = Add(m, bias) y = Gelu(a)", {"x": X}, weights=weights)
    plan = plan_of(graph, False)
    assert_one_kernel(plan)
    assert nodes_of(plan) == [{"m", "a", "y"}]


@any_sizes
def test_long_sibling_reductions_read_their_input_once(symbolic: bool) -> None:
    nodes = "a = ReduceMean(x, first) b = ReduceMax(x, first)"
    plan = plan_of(Graph(nodes, {"x": sample(np.float32, 3000, 50)}, "a, b"), symbolic)
    assert nodes_of(plan) == [{"a", "b"}, {"a"}, {"b"}]
    assert all("split among threads" in str(border) for border in borders_of(plan)[1:])


@any_sizes
@pytest.mark.parametrize(("axis", "w"), [(1, W), (0, X[:30])], ids=["columns", "rows"])
def test_producers_write_straight_into_a_concat(axis: int, w: Array, symbolic: bool) -> None:
    graph = Graph(f"a = Tanh(x) b = Softmax(w) y = Concat<axis={axis}>(a, b)", {"x": X, "w": w})
    plan = plan_of(graph, symbolic)
    assert (nodes_of(plan), plan["arena_bytes"]) == ([{"a", "y"}, {"b", "y"}], 0)


@any_sizes
def test_of_a_concat_only_the_whole_is_stored(symbolic: bool) -> None:
    nodes = "a = Erf(x) b = Tanh(w) c = Concat<axis=1>(a, b) y = Softmax(c)"
    plan = plan_of(Graph(nodes, {"x": X, "w": W}), symbolic)
    assert nodes_of(plan) == [{"a", "c"}, {"b", "c"}, {"y"}]
    assert plan["arena_bytes"] == X.nbytes + W.nbytes
    assert "piece by piece" in str(borders_of(plan)[-1])


@any_sizes
def test_a_wide_concat_copies_each_part_once(symbolic: bool) -> None:
    parts = {f"x{i}": sample(np.float32, 2 + i % 3, 5, seed=i) for i in range(20)}
    graph = Graph(f"y = Concat<axis=0>({', '.join(parts)})", parts)
    plan = plan_of(graph, symbolic, np.concatenate(list(parts.values())))
    assert plan["arena_bytes"] == 0
    assert not any("select" in task["loops"] for task in graph.load(symbolic).plan(True)["tasks"])


@any_sizes
def test_a_scatter_takes_in_its_base_and_its_updates(symbolic: bool) -> None:
    graph = Graph(
        'b = Erf(x) u = Tanh(w) y = ScatterND<reduction="add">(b, rows, u)',
        {"x": X, "rows": ROWS[:, None], "w": sample(np.float32, 90, 200)},
    )
    plan = plan_of(graph, symbolic)
    assert (nodes_of(plan), plan["arena_bytes"]) == ([{"b", "y"}, {"u", "y"}], 0)
    assert "scatter" in str(borders_of(plan)[1])


@any_sizes
def test_a_segment_mean_takes_in_its_neighbours(symbolic: bool) -> None:
    graph = Graph(
        "t = Transpose(x) m = frit.SparseSegmentMean(t, rows, ids) y = Tanh(m)",
        {"x": X.T, "rows": ROWS, "ids": np.arange(90) // 7},
    )
    plan = plan_of(graph, symbolic)
    assert nodes_of(plan)[-1] == {"t", "m", "y"}
    assert plan["arena_bytes"] < X[0].nbytes


@any_sizes
def test_what_is_cheap_is_computed_again(symbolic: bool) -> None:
    graph = Graph("a = Neg(x) t = Transpose(a) y = Add(a, t)", {"x": sample(np.float32, 300, 300)})
    assert_one_kernel(plan_of(graph, symbolic))


@any_sizes
def test_what_is_costly_is_stored(symbolic: bool) -> None:
    x = sample(np.float32, 300, 300)
    plan = plan_of(Graph("a = Erf(x) t = Transpose(a) y = Add(a, t)", {"x": x}), symbolic)
    assert (nodes_of(plan), plan["arena_bytes"]) == ([{"a"}, {"t", "y"}], x.nbytes)
    assert borders_of(plan)[1]


@any_sizes
def test_a_broadcast_operand_is_computed_once(symbolic: bool) -> None:
    graph = Graph("a = Erf(gain) y = Add(x, a)", {"x": sample(np.float32, 500, 200), "gain": GAIN})
    assert nodes_of(plan_of(graph, symbolic)) == [{"a"}, {"y"}]


def test_work_on_weights_alone_is_no_task() -> None:
    graph = Graph("s = Softmax(w) t = Transpose(s) y = Add(x, t)", {"x": X}, weights={"w": X.T})
    plan = plan_of(graph, False)
    assert_one_kernel(plan)
    assert "s" not in nodes_of(plan)[0]


def test_a_long_chain_takes_turns_in_two_slots() -> None:
    nodes = " ".join(f"x{i + 1} = Softmax(x{i})" for i in range(60))
    plan = plan_of(Graph(nodes, {"x0": X}, "x60"), False, scale=1e-3)
    assert plan["arena_bytes"] == 2 * X.nbytes
    assert set(borders_of(plan)[1:]) == {"the kernel is long enough"}
    assert plan["kernels_compiled"] < len(plan["tasks"])
