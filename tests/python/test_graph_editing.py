"""Building graphs in Python, looking into them, and changing them."""

import copy
import gc
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from graphs import F32, branch, normal, run, types, with_input

X = np.array([-2, -0.5, 1, 3], F32)


def test_ports_connect_by_name_or_position_and_are_replaced():
    g, x = with_input()
    node = g.node("Sub")
    node.connect("B", x)
    node.connect(0, x)
    node.connect("A", x * 3)
    assert node.input_ports == ["A", "B"]
    assert node.input("B") == x
    assert node.output("C") == node.output(0)
    g.output("y", node.output())
    assert_array_equal(run(g, x=X), 2 * X)


def test_optional_and_variadic_ports():
    g, x = with_input()
    total = g.node("Sum")
    for _ in range(3):
        total.connect("data_0", x)
    clip = g.node("Clip", total.output())
    clip.connect("max", 4.0)
    assert total.input_ports == ["data_0"] * 3
    assert clip.input("min") is None
    g.output("y", clip.output())
    assert_array_equal(run(g, x=X), np.minimum(3 * X, 4))


def test_attributes_keep_their_types():
    values = {"i": -(2**63), "f": 0.1, "s": "né", "is": [1, 2], "fs": [0.5, 2.0], "ss": ["a", ""]}
    node = frit.Graph().node("vendor.Thing", **values, t=X)
    assert_array_equal(node.attributes.pop("t"), X)
    assert dict(node.attributes) == values
    node.attributes["i"] = "now text"
    assert node.attributes["i"] == "now text"
    with pytest.raises(KeyError):
        del node.attributes["t"]


@pytest.mark.parametrize(
    "apply",
    [
        *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv),
        *(operator.mod, operator.pow, operator.lt, operator.le, operator.gt, operator.ge),
    ],
)
@pytest.mark.parametrize("other", [3, 1.5, np.full(4, 2, F32), F32(2)], ids=repr)
def test_arithmetic_follows_numpy(apply, other):
    data = np.abs(X) if apply is operator.pow else X
    g, x = with_input()
    g.output("left", apply(x, other))
    g.output("right", apply(other, x))
    for actual, wanted in zip(
        run(g, x=data), [apply(data, other), apply(other, data)], strict=True
    ):
        assert actual.dtype == wanted.dtype
        assert_allclose(actual, wanted, 1e-6)


def test_integers_bools_and_matrices():
    data = np.array([[-7, 7], [2, 0]], np.int32)

    def formulas(x):
        return [x // 2, x % -3, ~x & 5, -abs(x) ^ x, ~(x > 0) | (x < -5), x @ x]

    g, x = with_input([2, 2], np.int32)
    for index, value in enumerate(formulas(x)):
        g.output(f"y{index}", value)
    for actual, wanted in zip(run(g, x=data), formulas(data), strict=True):
        assert_array_equal(actual, wanted, strict=True)
    with pytest.raises(frit.Error, match=r"0\.5 cannot be an operand beside int32"):
        x * 0.5
    with pytest.raises(frit.Error, match="no truth"):
        bool(x > 0)


def test_finding_replacing_and_removing():
    g, x = with_input()
    first = g.node("Relu", x, name="act")
    after = g.node("Neg", first.output(), name="flip")
    g.output("y", after.output())
    assert g.find("act") == first
    assert g.find("nothing") is None
    assert first.output().readers == [after]
    with pytest.raises(frit.Error, match='cannot be removed: its output 0 is read by node "flip"'):
        first.remove()
    first.replace_with(g.node("Abs", x, name="size"))
    assert first.is_removed
    assert g.find("act") is None
    assert [node.name for node in g.nodes] == ["size", "flip"]
    assert_array_equal(run(g, x=X), -np.abs(X))
    with pytest.raises(frit.Error, match="removed"):
        first.connect(0, x)
    g.set_output("y", g.find("size").output())
    after.remove()
    assert_array_equal(run(g, x=X), np.abs(X))


def test_a_node_can_be_put_after_a_value_that_a_subgraph_uses():
    g, x = with_input()
    g.output("y", branch(g.input("c", bool, []), lambda: x + 1, lambda: x))
    g.output("z", x)
    x.replace_with(x * 2)
    y, z = run(g, x=X, c=True)
    assert_array_equal([y, z], [2 * X + 1, 2 * X])
    g.remove_output("z")
    assert_array_equal(run(g, x=X, c=False), 2 * X)


def test_order_follows_data_and_control_edges():
    g, x = with_input()
    last, middle, first = (g.node("Neg", name=name) for name in ("last", "middle", "first"))
    last.connect(0, middle.output())
    middle.connect(0, x)
    first.connect(0, x)
    middle.wait_for(first)
    assert g.sort() == [first, middle, last]
    first.wait_for(last)
    for notice in (g.sort, g.infer, g.to_bytes):
        with pytest.raises(frit.Error, match='cycle: "first" -> "middle" -> "last" -> "first"'):
            notice()
    first.stop_waiting(last)
    middle.connect(0, last.output())
    with pytest.raises(frit.Error, match='cycle: "middle" -> "last" -> "middle"'):
        g.infer()
    middle.connect(0, x)
    g.infer()
    assert last.output().shape == ("n",)


def test_removal_keeps_the_order_of_its_neighbours():
    g, x = with_input()
    a, b, c = (g.node("Neg", x) for _ in range(3))
    b.wait_for(a)
    c.wait_for(b)
    b.remove()
    assert c.waits_for == [a]


@pytest.mark.parametrize(
    "duplicate", [frit.Graph.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_a_copy_shares_nothing(duplicate):
    g, x = with_input()
    g.output("y", branch(g.input("c", bool, []), lambda: frit.op("Elu", x, name="in"), lambda: x))
    g.find("in").annotations["by"] = "first"
    twin = duplicate(g)
    inner = twin.find("in")
    inner.attributes["alpha"] = 0.0
    inner.annotations["by"] = "second"
    assert inner.input(0) == twin.inputs[0]
    assert dict(g.find("in").attributes) == {}
    assert g.find("in").annotations["by"] == "first"
    assert_allclose(run(g, x=X, c=True), np.where(X < 0, np.expm1(X), X), 1e-6)
    with pytest.raises(frit.Error, match="cannot be copied alone"):
        inner.graph.copy()
    g = x = None
    gc.collect()
    assert_array_equal(run(twin, x=X, c=True), np.maximum(X, 0))


def test_only_compiling_refuses_an_unregistered_node():
    g, x = with_input()
    node = g.node("vendor.Mystery", name="odd", level=2)
    node.declare_input("data")
    node.declare_input("rest", variadic=True)
    node.connect("rest", x)
    node.connect("rest", x)
    node.connect("data", -x)
    g.output("y", node.declare_output("result", F32, ["n", 2]) * 2)
    for graph in (g, g.copy(), frit.Graph.load(g.to_bytes())):
        graph.infer()
        found = graph.find("odd")
        assert not found.is_registered
        assert (found.input_ports, found.output_ports) == (["data", "rest", "rest"], ["result"])
        assert graph.outputs["y"].shape == ("n", 2)
        with pytest.raises(frit.Error, match=r"unsupported operators: vendor.Mystery \(1 node\)"):
            frit.InferenceSession(graph)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda g, x: g.node("Add").connect("Z", x), 'there is no input "Z"; Frit knows: A, B'),
        (lambda g, x: g.node("Add").input("Z"), 'has no input "Z"'),
        (lambda g, x: g.node("Add").declare_input("Z"), "its type is registered"),
        (lambda g, x: g.node("Add").output(-1), "position"),
        (lambda g, x: g.op("Add", x, with_input()[1]), "belongs to another graph"),
        (lambda g, x: g.op("Elu", x, alpha={}), "must be a number"),
        (lambda g, x: g.op("Elu", x, alpha=1 << 70), "64 bits"),
        (lambda g, x: g.op("", x), "needs a type"),
        (lambda g, x: g.op("Neg", x, name="a\0b"), "null character"),
        (lambda g, x: g.node("Neg").wait_for(frit.Graph().node("Neg")), "not in its graph"),
        (lambda g, x: g.node("Neg").annotations.update({"frit.id": "1"}), "reserved"),
        (lambda g, x: g.constant(np.array(["text"])), "which Frit lacks"),
        (lambda g, x: g.constant(normal(4, 4).T, borrow=True), "cannot be borrowed"),
        (lambda g, x: g.input("z", F32, [2.5]), "a size is"),
        (lambda g, x: g.input("z", F32, [2], "NHWC"), "has 4 axes"),
        (lambda g, x: g.set_output("z", x), 'no output "z"'),
    ],
)
def test_a_failed_edit_leaves_a_graph_that_works(edit, message):
    g, x = with_input()
    g.output("y", -x)
    with pytest.raises(frit.Error, match=message):
        edit(g, x)
    assert_array_equal(run(g, x=X), -X)


def test_a_replaced_subgraph_no_longer_counts():
    g, x = with_input()
    doubled = x * 2
    y = branch(g.input("c", bool, []), lambda: -doubled, lambda: x)
    g.output("y", y)
    old = y.node.attributes["then_branch"]
    y.node.subgraph("then_branch").output("a", x)
    assert doubled.readers == []
    assert types(g) == ["Mul", "If"]
    with pytest.raises(frit.Error, match="was removed"):
        old.op("Neg", x)


def test_long_chains_and_wide_graphs_need_no_deep_stack():
    g, value = with_input([4])
    ends = [g.op("Sin", value) for _ in range(3000)]
    for _ in range(20000):
        value = g.op("Neg", value)
    g.output("y", g.op("Sum", value, *ends))
    assert g.infer() == 23001
    assert_allclose(run(frit.Graph.load(g.to_bytes()), x=X), X + 3000 * np.sin(X), 1e-3)


def test_sizes_that_each_node_changes_do_not_nest_without_end():
    g, value = with_input()
    for _ in range(2000):
        value = g.op("Pad", g.op("Slice", value, [1], [1 << 60]), [0, 1])
    g.output("y", value)
    assert len(value.shape[0]) < 10000
    assert_array_equal(run(g, x=normal(2003)), [*normal(2003)[2000:], *[0] * 2000])
