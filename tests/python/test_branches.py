"""Case, Scan, ranks that a run decides, and errors in branches that it does not take."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import op
from graphs import F32, branch, normal, repeat, run, with_input
from onnx_models import check, check_refused, check_with_peer, parse

X = normal(4, 6)
both_engines = pytest.mark.parametrize("interpret", [False, True], ids=["compiled", "interpreted"])


def total(x):
    return op("ReduceSum", x, keepdims=0)


@both_engines
def test_case_takes_the_last_branch_for_any_other_index(interpret):
    g, x = with_input(["n", 6])
    index = g.input("i", np.int32, [])
    g.output("y", branch(index, lambda: -x, lambda: total(x), lambda: op("Concat", x, x, axis=1)))
    session = frit.InferenceSession(g.to_bytes(), interpret=interpret)
    for i in (0, 1, 2, 3, -1, 0):
        (y,) = session.run(None, {"x": X, "i": i})
        assert_allclose(y, {0: -X, 1: X.sum()}.get(i, np.hstack([X, X])), 1e-5, strict=True)


@both_engines
def test_what_follows_a_choice_of_rank_is_compiled_once_for_all_runs(interpret):
    g, x = with_input(["n", 6])
    some = branch(total(x) > 0, lambda: x, lambda: op("ReduceMax", x, [0], keepdims=0))
    more = branch(op("Size", x) > 6, lambda: op("Unsqueeze", x, [0]), lambda: total(x))
    g.output("sum", some * 2 + more)
    g.output("rank", op("Size", op("Shape", some)))
    g.output("flat", op("Reshape", some, [-1]))
    session = frit.InferenceSession(g, interpret=interpret)
    compiled = session.plan()["kernels_compiled"]
    for data in (abs(X), -abs(X), abs(X[:1]), -abs(X[:1])):
        chosen = data if data.sum() > 0 else data.max(0)
        added = chosen * 2 + (data[None] if data.size > 6 else data.sum())
        for actual, wanted in zip(
            session.run(None, {"x": data}), [added, chosen.ndim, chosen.ravel()], strict=True
        ):
            assert actual.shape == np.shape(wanted)
            assert_allclose(actual, wanted, 1e-5)
        session.verify()
    assert session.plan()["kernels_compiled"] == compiled


def test_many_choices_of_rank_in_a_row_do_not_multiply():
    g, value = with_input([6])
    for turn in range(40):
        tall = branch(
            total(value) > turn, lambda v=value: op("Unsqueeze", v, [0]), lambda v=value: v
        )
        value = op("Reshape", tall + 1, [6])
    g.output("y", value)
    assert_allclose(run(g, x=X[0]), X[0] + 40, 1e-6)


@pytest.mark.parametrize("trips", range(4))
def test_a_rank_may_change_from_turn_to_turn(trips):
    def step(i, value):
        return branch(
            op("Equal", i % 2, 0), lambda: total(value), lambda: op("Expand", value, [2, 3])
        )

    g, x = with_input(["n"])
    g.output("y", repeat(g.input("trips", np.int64, []), x, step))
    wanted = [X[0], X[0].sum(), np.full((2, 3), X[0].sum()), 6 * X[0].sum()][trips]
    assert_allclose(run(g, x=X[0], trips=trips), wanted, 1e-5, strict=True)


FAULTS = {
    "cannot broadcast": lambda x: x + normal(5),
    "axis 7 is out of range": lambda x: op("Softmax", x, axis=7),
    "Cast one of them": lambda x: op("Add", x, [1]),
    "out of range for an axis": lambda x: op("Gather", x, [9]),
    "division by zero": lambda x: x + op("CastLike", op("Div", 1, 0), x),
    "unsupported type": lambda x: op("Cast", x, to=8),
    "2\\^47|memory_limit": lambda x: op("Expand", x, [1 << 30, 1 << 30, 1, 1]),
    "memory_limit": lambda x: op(
        "ReduceMax",
        op("CumSum", op("CumSum", op("Expand", x, [1 << 36, 1, 1]), 0), 2),
        [0],
        keepdims=0,
    ),
}


@pytest.mark.parametrize("shape", [[4, 6], ["n", "m"]], ids=["static", "symbolic"])
@pytest.mark.parametrize("message", FAULTS)
def test_an_error_is_raised_only_by_a_run_that_takes_its_branch(message, shape):
    g, x = with_input(shape)
    g.output("y", branch(total(x) > 100, lambda: FAULTS[message](x), lambda: -x) * 2)
    session = frit.InferenceSession(g)
    for _ in range(2):
        assert_array_equal(session.run(None, {"x": X})[0], -2 * X)
        with pytest.raises(frit.Error, match=message):
            session.run(None, {"x": X + 100})


def test_a_node_that_suits_only_some_ranks_fails_only_at_the_others():
    g, x = with_input([4, 6])
    some = branch(g.input("c", bool, []), lambda: x, lambda: total(x))
    g.output("y", op("Transpose", some, perm=[1, 0], name="turn"))
    assert_array_equal(run(g, x=X, c=True), X.T)
    with pytest.raises(frit.Error, match='node "turn"'):
        run(g, x=X, c=False)


def test_if_no_branch_can_run_compiling_says_so():
    g, x = with_input([4, 6])
    g.output("y", branch(total(x) > 0, lambda: op("Softmax", x, axis=7), lambda: op("Add", x, [1])))
    with pytest.raises(frit.Error, match="axis 7"):
        frit.InferenceSession(g)


def scan(attributes):
    return parse(f"""g (float[3] start, float[a,b] x, float[c,3] w)
        => (float[3] end, float[?,?] rows, float[?] sums) {{
        end, rows, sums = Scan(start, x, w) <num_scan_inputs = 2, {attributes}
            body = step (float[3] s, float[3] u, float[3] v)
            => (float[3] next, float[3] row, float t) {{
                p = Mul(s, u)
                next = Add(p, v)
                row = Neg(next)
                t = ReduceSum<keepdims=0>(p)
            }}>
    }}""")


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        "scan_input_directions = [1, 0],",
        "scan_output_directions = [1, 0], scan_output_axes = [-1, 0],",
        "scan_input_axes = [1, 0], scan_input_directions = [1, 1],",
    ],
)
def test_scan(attributes):
    x = normal(3, 5) if "input_axes" in attributes else normal(5, 3)
    check_with_peer(scan(attributes), [normal(3), x, normal(5, 3, seed=1)])


def test_an_empty_or_uneven_scan():
    empty = np.zeros((0, 3), F32)
    check(scan(""), [normal(3), empty, empty], [normal(3), empty, empty[:, 0]])
    check_refused(
        scan(""), [normal(3), normal(4, 3), normal(5, 3)], "must be equal, but are 4 and 5"
    )


def test_too_many_combinations_of_ranks_are_refused():
    g, x = with_input([2])
    total = g.op("ReduceSum", x, keepdims=0)
    choices = [branch(g.input(f"c{i}", bool, []), lambda: x, lambda: total) for i in range(20)]
    g.output("y", g.op("Sum", *choices))
    with pytest.raises(frit.Error, match="more than 256 combinations"):
        frit.InferenceSession(g)
