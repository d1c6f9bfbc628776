"""Engines, and where the plan puts each tensor."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit
from graphs import normal, run, with_input
from onnx_models import ALL_DTYPES, exact, sample


def in_arena(task):
    return [tensor for tensor in task["inputs"] + task["outputs"] if tensor["place"] == "arena"]


def peak_of_live_bytes(tasks):
    uses = {}
    for index, task in enumerate(tasks):
        for tensor in in_arena(task):
            uses.setdefault((tensor["tensor"], tensor["bytes"]), []).append(index)
    return max(
        sum(size for (_, size), at in uses.items() if at[0] <= now <= at[-1])
        for now in range(len(tasks))
    )


def scans(value, count):
    """Each is a task of its own, since it crosses the one before."""
    for turn in range(count):
        value = frit.op("CumSum", frit.op("Sin", value), turn % 2)
    return value


@pytest.mark.parametrize("rows", [300, 1])
def test_tasks_that_may_overlap_share_no_bytes(rows):
    g, x = with_input(["n", 200])
    g.output("y", g.op("Sum", *(scans(x @ normal(200, 200, seed=i), 4 + i) for i in range(4))))
    session = frit.InferenceSession(g)
    session.run(None, {"x": normal(rows, 200)})
    session.verify()
    plan = session.plan()
    tasks, ancestors = plan["tasks"], []
    for task in tasks:
        ancestors.append(set(task["after"]).union(*(ancestors[i] for i in task["after"])))
    unordered = [
        (a, b) for a, b in itertools.combinations(range(len(tasks)), 2) if a not in ancestors[b]
    ]
    assert len(unordered) > 20
    for a, b in unordered:
        for one, other in itertools.product(in_arena(tasks[a]), in_arena(tasks[b])):
            apart = max(one["offset"], other["offset"]) >= min(
                t["offset"] + t["bytes"] for t in (one, other)
            )
            assert apart or one["tensor"] == other["tensor"]
    ends = {"arena": 0, "weights": 0}
    for tensor in (t for task in tasks for t in task["inputs"] + task["outputs"] if "offset" in t):
        ends[tensor["place"]] = max(ends[tensor["place"]], tensor["offset"] + tensor["bytes"])
    assert ends == {"arena": plan["arena_bytes"], "weights": plan["weight_bytes"]}


def test_small_tensors_stay_apart_from_those_that_are_typically_vast():
    g, x = with_input(list("abcdefg"))
    g.output("vast", scans(x, 5))
    small = g.input("y", np.float32, [3, 4])
    for _ in range(3):
        small = g.node("TopK", g.op("Neg", small), np.array([4])).output(0)
    g.output("small", small)
    session = frit.InferenceSession(g)
    y = normal(3, 4)
    outputs = session.run(["small"], {"x": normal(3, 4, 1, 2, 1, 1, 5), "y": y})
    session.verify()
    assert_array_equal(outputs[0], -np.sort(y))


def test_the_arena_is_near_the_peak_of_live_bytes():
    g, value = with_input([256, 512])
    for index, width in enumerate([2048, 768, 1280, 512, 3072, 1024, 640, 1536, 512]):
        value = g.op("Tanh", value @ normal(value.shape[1], width, seed=index))
    g.output("y", value)
    plan = frit.InferenceSession(g).plan()
    assert 0 < plan["arena_bytes"] <= 1.1 * peak_of_live_bytes(plan["tasks"])


@pytest.mark.parametrize("branches", [1, 8, 2500])
def test_thousands_of_small_tasks(branches):
    g, x = with_input([6, 40])
    ends = []
    for index in range(branches):
        value = x + index
        for _ in range(2500 // branches):
            value = g.op("TopK", -value, [40])
        ends.append(value)
    g.output("y", g.op("Concat", *ends, axis=0))
    data = normal(6, 40)
    sign = -1 if 2500 // branches % 2 else 1
    wanted = np.vstack([-np.sort(-sign * (data + index)) for index in range(branches)])
    assert_array_equal(run(g, {"threads": 3}, x=data), wanted)


def test_each_node_has_an_engine_and_can_be_pinned():
    g, x = with_input([4, 9])
    g.output("y", g.op("Neg", g.op("TopK", x, [2], name="top"), name="flip"))
    g.find("flip").engine = "generated"
    plan = frit.InferenceSession(g, engines={"top": "library"}).plan()
    assert plan["engines"] == {"top": "library", "flip": "generated"}
    assert [(task["engine"], task["nodes"]) for task in plan["tasks"]] == [
        ("library", ["top"]),
        ("generated", ["flip"]),
    ]
    with pytest.raises(
        frit.Error,
        match=r'"top" .*pinned to "generated", but the operator comes only from: library',
    ):
        frit.InferenceSession(g, engines={"top": "generated"})
    with pytest.raises(frit.Error, match='no node "bottom" to pin'):
        frit.InferenceSession(g, engines={"bottom": "library"})


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("axis", "k"), [(0, 2), (1, 0), (1, 70), (-1, 3)])
@pytest.mark.parametrize(
    "dtype", [dtype for dtype in ALL_DTYPES if np.dtype(dtype) != bool], ids=str
)
def test_top_k(dtype, axis, k, largest):
    data = sample(dtype, 3, 70, 5)
    data[:, ::3] = data[:, :1]
    g, x = with_input(["a", "b", "c"], dtype)
    node = g.node("TopK", x, g.input("k", np.int64, [1]), axis=axis, largest=largest)
    g.output("values", node.output(0))
    g.output("indices", node.output(1))
    ranks = np.unique(exact(data), return_inverse=True)[1].reshape(data.shape)
    wanted = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    values, indices = run(g, x=data, k=[k])
    assert_array_equal(indices, wanted)
    assert_array_equal(values, np.take_along_axis(data, wanted, axis))
