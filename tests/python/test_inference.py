"""Verifying nodes, and inferring dtypes, shapes and ranges."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit
from graphs import F32, branch, normal, repeat, run, with_input


def test_sizes_are_formulas_with_ranges():
    g, x = with_input(["batch=1..8", "2..", 6])
    twice = g.op("Concat", x, x, axis=0)
    first = g.op("Gather", g.op("Shape", twice), [0])
    flat = g.op("Reshape", g.op("ReduceSum", twice, [1]), g.op("Concat", first * 2, [3], axis=0))
    assert x.ranges == ((1, 8), (2, None), (6, 6))
    assert (flat.shape[0].replace(" ", ""), flat.shape[1]) in {("batch*4", 3), ("4*batch", 3)}
    assert flat.ranges == ((4, 32), (3, 3))
    assert (g.op("ArgMax", flat).dtype, (flat > 0).dtype) == (np.int64, np.bool_)


def test_runs_are_held_to_ranges():
    g, x = with_input(["n=2..6"])
    g.output("y", x + g.input("w", F32, ["n=4.."]))
    session = frit.InferenceSession(g)
    for n in (4, 6):
        assert_array_equal(session.run(None, {"x": normal(n), "w": normal(n)})[0], 2 * normal(n))
    for n in (3, 7):
        with pytest.raises(frit.Error, match=r"n=4\.\.6"):
            session.run(None, {"x": normal(n), "w": normal(n)})


def test_unknown_ranks():
    g, x = with_input(None)
    assert ((x + 1).dtype, (x + 1).shape) == (F32, None)
    assert (x > x).dtype == np.bool_
    assert len(g.op("Shape", x).shape) == 1
    assert g.op("Reshape", x, [2, 3]).shape == (2, 3)
    assert g.op("ReduceSum", x, keepdims=0).shape == ()
    convolved = g.op("Conv", x, normal(5, 3, 1, 1))
    assert (len(convolved.shape), convolved.shape[1]) == (4, 5)
    squeezed = g.op("Squeeze", g.input("w", F32, [1, 3]), g.input("axes", np.int64, [1]))
    assert (squeezed.dtype, squeezed.shape) == (F32, None)
    g.infer()


def test_through_subgraphs():
    g, x = with_input(["n", 3])
    c = g.input("c", bool, [])
    inside = []

    def grow(_, value):
        inside.append(value)
        return frit.op("Concat", value, x, axis=0)

    assert branch(c, lambda: -x, lambda: x).shape == ("n", 3)
    assert branch(c, lambda: frit.op("Transpose", x), lambda: x).shape[0] not in ("n", 3)
    assert branch(c, lambda: frit.op("ReduceSum", x, keepdims=0), lambda: x).shape is None
    assert repeat(5, x, lambda _, v: v * 2).shape == ("n", 3)
    grown = repeat(5, x, grow)
    assert grown.shape[0] != "n"
    assert (inside[0].dtype, inside[0].shape) == (F32, grown.shape)
    assert grown.shape[1] == 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: frit.op("Add", x, normal(2, 5), name="n"), r"cannot broadcast f32\[2,4\] with"),
        (lambda x: frit.op("Add", x, [1], name="n"), 'input "B" is i64, but "A" is f32'),
        (lambda x: frit.op("Add", x, name="n"), 'input "B" is not connected'),
        (lambda x: frit.op("Elu", x, alpha="1", name="n"), "is a string; expected a float"),
        (lambda x: frit.op("Softmax", x, axis=2, name="n"), "axis 2 is out of range"),
    ],
)
@pytest.mark.parametrize("nested", [False, True])
def test_a_node_that_is_not_valid_is_named(build, message, nested):
    g, x = with_input([2, 4])
    fine = -x
    branch(g.input("c", bool, []), lambda: build(x), lambda: x) if nested else build(x)
    for _ in range(2):
        with pytest.raises(frit.Error, match=f'^node "n" .*{message}'):
            g.infer()
    assert fine.shape == (2, 4)
    node = g.find("n")
    node.replace_with(node.graph.node("Neg", x))
    g.infer()


def test_only_what_an_edit_reaches_is_inferred_again():
    g, x = with_input([4, 6])
    side = x
    for _ in range(50):
        side = g.op("Sin", side)
    first = g.node("Relu", x)
    mean = g.node("ReduceMean", g.op("Exp", first.output()), [1])
    tail = g.op("Neg", g.op("ReduceSum", g.op("Abs", mean.output()), keepdims=0))
    assert (g.infer(), g.infer()) == (56, 0)
    mean.mark()
    assert g.infer() == 1
    first.replace_with(g.node("Tanh", x))
    assert g.infer() == 2
    mean.attributes["keepdims"] = 0
    assert g.infer() == 3
    assert (mean.output().shape, tail.shape) == ((4,), ())


def test_an_edit_reaches_into_and_out_of_subgraphs():
    g, x = with_input([4, 6])
    mean = g.node("ReduceMean", x, [1])
    y = -branch(g.input("c", bool, []), lambda: abs(mean.output()), lambda: -mean.output())
    assert y.shape == (4, 1)
    mean.connect("axes", [0])
    assert g.infer() == 5
    assert y.shape == (1, 6)
    next(node for node in g.walk() if node.type == "Abs").mark()
    assert g.infer() == 2


@pytest.mark.parametrize(
    ("dtype", "shape"), [(np.float64, None), (None, ["n"]), (F32, ["n", 4]), (F32, ["n", "5..9"])]
)
def test_the_description_of_an_output_is_checked(dtype, shape):
    g, x = with_input(["n", 3])
    g.output("y", -x, dtype, shape)
    for graph in (g, frit.Graph.load(g.to_bytes())):
        for check in (frit.Graph.infer, frit.InferenceSession):
            with pytest.raises(frit.Error, match=r'output "y" .* is given f32\[n,3\]'):
                check(graph)


def test_what_only_a_run_can_check_is_checked_there():
    g, x = with_input()
    g.input("w", F32, ["m"])
    g.output("y", -x, F32, ["m"])
    assert_array_equal(run(g, x=normal(2), w=normal(2)), -normal(2))
    with pytest.raises(frit.Error, match=r'output "y" f32\[m\] is given f32\[n\]'):
        run(g, x=normal(2), w=normal(3))


def test_a_range_on_a_declared_output():
    g, x = with_input([2])
    assert g.node("my.Op", x).declare_output("y", F32, ["k=1..5"]).ranges == ((1, 5),)


def test_only_a_narrower_range_starts_inference_again():
    g, x = with_input(["n=1..64"])
    negated = -x
    g.infer()
    g.input("same", F32, ["n=1..64", "other=2..3"])
    assert g.infer() == 0
    g.input("narrower", F32, ["n=1..8"])
    assert negated.ranges == ((1, 8),)


def test_inference_starts_again_before_its_memory_grows_far():
    g, x = with_input()
    other, first = g.constant(normal(3)), -x
    value = first
    for _ in range(499):
        value = frit.op("Tanh", value)
    frit.op("Sin", x)
    g.infer()
    counts = []
    for turn in range(60):
        first.node.connect(0, x if turn % 2 else other)
        counts.append(g.infer())
    assert value.shape == ("n",)
    assert (counts.count(500), counts.count(501)) == (59, 1)
