"""Variables, the operators that update them, and the gradients that training needs."""

import itertools
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import op
from graphs import F32, branch, normal, repeat, run, with_input


def counter(step):
    g = frit.Graph()
    g.output("now", g.op("AssignAdd", g.variable("count", np.zeros(2, np.int64)), step))
    return g


def test_graphs_share_variables_that_outlast_them():
    session = frit.Session()
    session.add("ones", counter(1))
    session.add("tens", counter(10))
    assert [session.run(name, {})[0][0] for name in ("ones", "tens", "ones")] == [1, 11, 12]
    session.variables["count"] = [5, 6]
    session.remove("ones")
    assert session.run("tens", {})[0].tolist() == session.variables["count"].tolist() == [15, 16]
    assert (list(session.variables), session.variables.get("other")) == (["count"], None)
    with pytest.raises(frit.Error, match=r"is i64\[2\] in the session, not f32\[2\]"):
        session.variables["count"] = normal(2)


@pytest.mark.parametrize(
    ("order", "seen", "left"),
    [
        ("read add double", 1, 8),
        ("add read double", 4, 8),
        ("double add read", 5, 5),
        ("double read add", 2, 5),
    ],
)
def test_control_edges_order_reads_and_updates(order, seen, left):
    g = frit.Graph()
    v = g.variable("v", 1.0)
    g.output("seen", g.op("ReadVariable", v, name="read"))
    g.output("first", v)
    g.node("AssignAdd", v, 3.0, name="add")
    g.node("Assign", v, g.op("ReadVariable", v, name="double") * 2, name="double!")
    names = order.split()
    for earlier, later in itertools.pairwise(names):
        g.find(later).wait_for(g.find(earlier.replace("double", "double!")))
    for source in (g, g.to_bytes()):
        session = frit.InferenceSession(source)
        assert session.run(None, {}) == [seen, 1]
        assert session.variables["v"] == left


def test_an_update_is_made_in_place():
    g, gradient = with_input([1000])
    state = [g.variable(name, normal(1000) ** 2) for name in "wmv"]
    g.node("ApplyAdam", *state, 0.9, 0.999, 0.01, 0.9, 0.999, 1e-8, gradient)
    plan = frit.InferenceSession(g).plan()
    (task,) = plan["tasks"]
    assert [tensor["place"] for tensor in task["outputs"]] == ["variable"] * 3
    assert plan["arena_bytes"] == 0


def test_updates_in_branches_and_loops():
    g = frit.Graph()
    evens, odds = g.variable("evens", 0), g.variable("odds", 0)

    def step(i, value):
        return value + branch(
            op("Equal", i % 2, 0),
            lambda: op("AssignAdd", evens, i),
            lambda: op("AssignSub", odds, i),
        )

    g.output("y", repeat(g.input("trips", np.int64, []), g.constant(0), step))
    g.output("evens", g.op("ReadVariable", evens))
    session = frit.InferenceSession(g)
    assert session.run(None, {"trips": 5}) == [0 - 1 + 2 - 4 + 6, 6]
    assert session.run(None, {"trips": 0}) == [0, 6]
    assert dict(session.variables) == {"evens": 6, "odds": -4}


def test_no_pass_turns_a_value_into_its_variable():
    g = frit.Graph()
    v = g.variable("v", 1.0)
    g.output("y", g.op("AssignAdd", g.op("Identity", v), 1.0))
    g.output("z", g.op("AssignAdd", branch(g.constant(True), lambda: v, lambda: -v), 2.0))
    session = frit.InferenceSession(g)
    assert session.run(None, {}) == [2, 3]
    assert session.variables["v"] == 1


def test_saving_and_restoring(tmp_path):
    session, path = frit.Session(), tmp_path / "variables.onnx"
    session.add("ones", counter(1))
    g = frit.Graph()
    g.output("y", g.variable("wide é", normal(300, 300)))
    session.add("other", g)
    session.run("ones", {})
    session.variables.save(path)
    session.run("ones", {})
    session.variables.restore(path)
    assert session.run("ones", {})[0][0] == 2

    fresh = frit.Session()
    fresh.variables.restore(path)
    assert fresh.add("ones", counter(1)).run(None, {})[0][0] == 2
    assert_array_equal(fresh.variables["wide é"], normal(300, 300))

    misfit = counter(7)
    misfit.variable("wide é", normal(3))
    model = frit.InferenceSession(misfit)
    with pytest.raises(frit.Error, match=r'"wide é" is f32.3. in the session'):
        model.variables.restore(path)
    assert model.variables["count"][0] == 0
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(frit.Error, match="truncated"):
        fresh.variables.restore(path)


def test_the_optimisers_follow_their_definitions():
    w, m, v, gradient = normal(4, 33).astype(np.float64) ** [[1], [1], [2], [1]]
    moved = 0.9 * m + gradient
    first, second = 0.9 * m + 0.1 * gradient, 0.99 * v + 0.01 * gradient**2
    adam = w - 0.1 * np.sqrt(1 - 0.3) / (1 - 0.5) * first / (np.sqrt(second) + 1e-3)
    for kind, inputs, attributes, wanted in [
        ("ApplyGradientDescent", [w, 0.1, gradient], {}, [w - 0.1 * gradient]),
        ("ApplyMomentum", [w, m, 0.1, gradient, 0.9], {}, [w - 0.1 * moved, moved]),
        (
            "ApplyMomentum",
            [w, m, 0.1, gradient, 0.9],
            {"use_nesterov": 1},
            [w - 0.1 * (gradient + 0.9 * moved), moved],
        ),
        (
            "ApplyAdam",
            [w, m, v, 0.5, 0.3, 0.1, 0.9, 0.99, 1e-3, gradient],
            {},
            [adam, first, second],
        ),
    ]:
        g = frit.Graph()
        variables = [g.variable(str(i), value) for i, value in enumerate(inputs[: len(wanted)])]
        g.node(kind, *variables, *inputs[len(wanted) :], **attributes)
        session = frit.InferenceSession(g)
        session.run(None, {})
        assert_allclose(list(session.variables.values()), wanted, 1e-12)


def test_cross_entropy_and_its_gradient():
    g, logits = with_input(["n", 19])
    node = g.node("SparseSoftmaxCrossEntropyWithLogits", logits, g.input("labels", np.int32, ["n"]))
    g.output("loss", node.output("loss"))
    g.output("gradient", g.op("ReluGrad", node.output("backprop"), logits))
    x, labels = 50 * normal(5, 19), [0, 18, 3, 3, 7]
    logs = x - np.logaddexp.reduce(x.astype(np.float64), 1, keepdims=True)
    loss, gradient = run(g, x=x, labels=labels)
    assert_allclose(loss, -logs[range(5), labels], 1e-5, 1e-6)
    assert_allclose(gradient, (np.exp(logs) - np.eye(19)[labels]) * (x > 0), 1e-4, 1e-6)
    for name in ("loss", "gradient"):
        g = g.copy()
        with pytest.raises(frit.Error, match="the label of row 1 is -1, but there are 19 classes"):
            frit.InferenceSession(g).run([name], {"x": x[:2], "labels": [0, -1]})


def test_a_graph_that_cannot_be_added_leaves_no_variable():
    def pairs(initial):
        g, x = with_input()
        total = g.op("ReduceSum", g.op("Reshape", x, [-1, 2]))
        g.output("y", total + g.variable("shared", 0.0) + g.variable("own", initial))
        return g

    session, first = frit.Session(), frit.Graph()
    first.output("y", first.variable("shared", 5.0))
    session.add("first", first)
    with pytest.raises(frit.Error, match="with n=3"):
        session.add("pairs", pairs(1.0), gears={"n": [3]})
    assert list(session.variables) == ["shared"]
    assert session.add("pairs", pairs(100.0)).run(None, {"x": [0, 0]})[0] == 105


def test_a_run_that_fails_among_its_updates_says_so():
    g, rows = with_input([4], np.int64)
    g.node("AssignAdd", g.variable("v", np.zeros(4, F32)), g.op("Gather", np.ones(3, F32), rows))
    session = frit.InferenceSession(g)
    with pytest.raises(frit.Error, match="may have changed some of its variables"):
        session.run(None, {"x": [0, 1, 9, 2]})
    with pytest.raises(frit.Error) as caught:
        session.run(None, {"x": [0]})
    assert "variables" not in str(caught.value)


def test_a_cancelled_run_changes_no_variable():
    g = frit.Graph()
    value = held = g.variable("v", np.zeros(1 << 22, F32))
    for _ in range(10):
        value = g.op("Sin", value) + 1
    g.node("Assign", held, value)
    session = frit.InferenceSession(g, threads=1)
    for pause in (0, 0.002, 0.01):
        session.variables["v"] = np.zeros(1 << 22, F32)
        job = session.submit(None, {})
        time.sleep(pause)
        cancelled = job.cancel()
        assert np.all((session.variables["v"] == 0) == cancelled)
