"""The built-in passes, and those of users."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from frit import op
from graphs import F32, branch, normal, planned_nodes, run, types, with_input

X = np.array([[-0.0, 0, np.nan], [-np.inf, 2049.5, -1.5]], F32)
SWISH = frit.Pattern("swish", lambda x: x * op("Sigmoid", x), lambda x: op("Swish", x))


def built(formula):
    g, x = with_input([2, 3])
    with g:
        g.output("y", formula(x))
    return g


def every_pass():
    return [entry["name"] for entry in frit.registry()["passes"]]


# By the pass that does it: what is built, and the types of the nodes that are left.
REWRITES = {
    "fold_constants": [
        (lambda x: x + op("Sqrt", op("Add", 7.0, 9.0)), ["Add"]),
        (lambda x: x @ op("Transpose", op("Neg", normal(100, 3))), ["MatMul"]),
    ],
    "fold_shapes": [
        (lambda x: op("Reshape", x, op("Gather", op("Shape", x), [1, 0])), ["Reshape"])
    ],
    "dead_branches": [(lambda x: branch(op("Size", x) > 5, lambda: abs(x), lambda: -x), ["Abs"])],
    "dead_code": [(lambda x: [op("Exp", op("Sin", x)), -x][1], ["Neg"])],
    "common_subexpressions": [
        (
            lambda x: op("Elu", x * 3, alpha=2.0) - op("Elu", x * 3, alpha=2.0),
            ["Mul", "Elu", "Sub"],
        ),
    ],
    "no_ops": [
        (lambda x: -(op("Dropout", op("Identity", x)) * 1 - 0), ["Neg"]),
        (lambda x: -op("Slice", op("Pad", op("Expand", x, [1]), [0] * 4), [0], [9]), ["Neg"]),
    ],
    "algebra": [
        (lambda x: abs(op("Neg", -x)), ["Abs"]),
        (lambda x: x - -abs(x), ["Abs", "Add"]),
        (lambda x: -op("Transpose", op("Transpose", x)), ["Neg"]),
        (lambda x: op("Reshape", op("Reshape", x, [6]), [3, 2]), ["Reshape"]),
        (lambda x: -op("Cast", op("Cast", x, to=np.float64), to=F32), ["Neg"]),
        (lambda x: op("Where", ~(x > 0), x, abs(x)), ["Greater", "Abs", "Where"]),
    ],
}


@pytest.mark.parametrize(
    ("name", "formula", "left"), [(name, *case) for name, all in REWRITES.items() for case in all]
)
def test_each_pass_keeps_the_result_and_can_be_switched_off(name, formula, left):
    g, spared = built(formula), built(formula)
    wanted = run(g, {"disabled_passes": every_pass()}, x=X)
    g.optimize()
    assert types(g) == left
    assert_array_equal(run(g, x=X), wanted)
    spared.optimize(disabled_passes=[name])
    assert types(spared) != left


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x + 0,
        lambda x: x * 0,
        lambda x: x - x,
        lambda x: x * np.ones((4, 1, 1), F32),
        lambda x: op("Cast", op("Cast", x, to=np.float16), to=F32),
        lambda x: op("Elu", x, alpha=2.0) - op("Elu", x, alpha=3.0),
        lambda x: op("Reshape", op("Reshape", x, [3, 2]), [0, 1, -1]),
        lambda x: op("Transpose", op("Transpose", op("Reshape", x, [1, 2, 3]), perm=[1, 0, 2])),
    ],
)
def test_a_look_alike_keeps_its_bits(formula):
    g = built(formula)
    wanted = run(g, {"disabled_passes": every_pass()}, x=X)
    g.optimize()
    actual = run(g, x=X)
    assert (actual.shape, actual.tobytes()) == (wanted.shape, wanted.tobytes())


def test_folding_leaves_errors_to_the_run_and_huge_results_alone():
    g = built(lambda x: op("Div", [1], [0]))
    g.output("huge", g.op("Expand", 1.0, [1 << 20, 1 << 20]))
    g.optimize()
    assert types(g) == ["Div", "Expand"]
    g.remove_output("huge")
    with pytest.raises(frit.Error, match="division by zero"):
        run(g, x=X)


def test_compiling_runs_the_passes_on_a_copy():
    g = built(lambda x: op("Sin", x, name="a") * op("Sin", x, name="b"))
    assert "b" not in planned_nodes(frit.InferenceSession(g))
    assert "b" in planned_nodes(frit.InferenceSession(g, disabled_passes=["common_subexpressions"]))
    assert types(g) == ["Sin", "Sin", "Mul"]
    with pytest.raises(frit.Error, match=r'no pass "cse" to disable; there are: .*dead_code'):
        frit.InferenceSession(g, disabled_passes=["cse"])


def test_a_pattern_matches_in_either_order_in_subgraphs_and_beside_other_uses():
    g, x = with_input()
    gate = op("Sigmoid", x)
    first = gate * x
    g.output("gate", gate)
    g.output(
        "y", branch(g.input("c", bool, []), lambda: first * op("Sigmoid", first), lambda: gate * -x)
    )
    wanted = run(g, x=normal(9), c=True)
    g.optimize([SWISH])
    assert types(g) == ["Sigmoid", "Swish", "If", "Swish", "Neg", "Mul"]
    assert_allclose(run(g, x=normal(9), c=True), wanted, 1e-6)


@pytest.mark.parametrize(
    ("formula", "matches"),
    [
        (lambda x: op("Softmax", x * 0.1), True),
        (lambda x: op("Softmax", 0.1 * x, axis=-1), True),
        (lambda x: op("Softmax", x * op("Div", 1.0, 10.0)), True),
        (lambda x: op("Softmax", x * 0.1, axis=0), False),
        (lambda x: op("Softmax", x * 0.2), False),
        (lambda x: op("Softmax", x * np.full((4, 1, 1), 0.1, F32)), False),
        (lambda x: op("Softmax", x / 0.1), False),
    ],
)
def test_a_pattern_matches_attributes_and_constants(formula, matches):
    g = built(formula)
    g.optimize([frit.Pattern("p", lambda x: op("Softmax", x * 0.1), lambda x: op("Tanh", x))])
    assert (types(g) == ["Tanh"]) == matches


def test_a_pattern_can_decline_and_can_replace_an_unregistered_node():
    def graph(shape):
        g, x = with_input(shape)
        g.output("y", op("vendor.Twice", x))
        return g

    twice = frit.Pattern(
        "twice", lambda x: op("vendor.Twice", x), lambda x: x * 2, when=lambda x: len(x.shape) == 1
    )
    assert_array_equal(run(graph([3]), {"passes": [twice]}, x=[1, 2, 3]), [2, 4, 6])
    for options in ({"passes": [twice]}, {"passes": [twice], "disabled_passes": ["twice"]}):
        with pytest.raises(frit.Error, match=r"unsupported operators: vendor\.Twice"):
            frit.InferenceSession(graph([3] if len(options) > 1 else [3, 3]), **options)


def test_a_pattern_may_describe_its_inputs():
    pattern, x = with_input(["n", "n"])
    pattern.output("y", -x)
    for shape, left in [([3, 3], "Abs"), ([2, 3], "Neg"), ([3], "Neg")]:
        g, x = with_input(shape)
        g.output("y", -x)
        g.optimize([frit.Pattern("square", pattern, lambda x: abs(x))])
        assert types(g) == [left]


def test_a_function_edits_the_graph_that_it_is_lent():
    lent = []

    def soften(graph):
        for node in graph.nodes:
            if node.type == "Relu" and node.output().shape == (2, 3):
                node.replace_with(graph.node("LeakyRelu", *node.inputs, alpha=0.5))
        lent.append(graph)

    g, x = built(lambda x: op("Relu", x)), normal(2, 3)
    assert_array_equal(run(g, {"passes": [soften]}, x=x), np.maximum(x, x / 2))
    assert_array_equal(
        run(g, {"passes": [soften], "disabled_passes": ["soften"]}, x=x), np.maximum(x, 0)
    )
    with pytest.raises(frit.Error, match="lent to a pass"):
        lent[0].node("Neg")


def test_what_a_pass_raises_reaches_the_caller():
    g = built(lambda x: -x)
    for own in (
        lambda _: 1 / 0,
        frit.Pattern("p", lambda x: -x, lambda x: x, when=lambda _: 1 / 0),
    ):
        with pytest.raises(ZeroDivisionError):
            frit.InferenceSession(g, passes=[own])
    with pytest.raises(frit.Error, match=r'pass "p": .*as many inputs'):
        g.optimize([frit.Pattern("p", lambda x: -x, lambda x, y: x + y)])
    with pytest.raises(frit.Error, match='pass "<lambda>": the graph has a cycle'):
        g.optimize([lambda graph: graph.nodes[0].connect(0, graph.nodes[0].output())])


def test_a_constant_that_a_pass_dropped_can_be_used_again():
    g, x = with_input([2])
    unused = g.constant([5.0, 6.0])
    g.output("y", -x)
    g.optimize()
    g.set_output("y", x + unused)
    for graph in (g, g.copy(), frit.Graph.load(g.to_bytes())):
        assert list(run(graph, x=[1, 1])) == [6, 7]


def test_a_pattern_counts_the_outputs_of_a_split():
    def first_half(value):
        node = value.graph.node("Split", value)
        node.output(1)
        return node.output(0)

    half = frit.Pattern("half", first_half, lambda value: frit.op("Slice", value, [0], [3]))
    for parts in (2, 3):
        g, x = with_input([6])
        split = g.node("Split", x)
        split.output(parts - 1)
        g.output("y", split.output(0))
        g.optimize([half])
        assert types(g) == ["Slice" if parts == 2 else "Split"]
        assert len(run(g, x=normal(6))) == 6 // parts


def test_a_barrier_is_not_replaced_by_an_edge_for_each_pair():
    g, x = with_input([2])
    barrier = g.node("Identity", x)
    for index in range(3):
        before, after = g.node("Sin", x), g.node("Cos", x)
        barrier.wait_for(before)
        after.wait_for(barrier)
        g.output(f"y{index}", before.output() + after.output())
    g.optimize()
    assert sum(len(node.waits_for) for node in g.nodes) == 6
    np.testing.assert_allclose(run(g, x=[0, 0]), 1)
