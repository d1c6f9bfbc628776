"""The layouts that authors meant, and feeding and fetching in another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from graphs import F32, branch, normal, repeat, run, with_input

FILTERS = normal(4, 3, 3, 3)


def test_a_layout_spreads_both_ways_until_axes_change_meaning():
    g, x = with_input([1, 3, 8, 8])
    offset, single = g.constant(normal(1, 3, 1, 1)), g.constant(normal(1, 1, 1, 1))
    before = g.op("Pad", x * single + offset, [0, 0, 1, 1] * 2)
    after = g.op("ReduceMean", g.op("Relu", g.op("Conv", before, FILTERS)), [2, 3])
    assert {value.layout for value in (x, offset, before, after)} == {"NCHW"}
    changed = [g.op("Transpose", after, perm=[0, 2, 3, 1]), g.op("Reshape", after, [1, 1, 2, 2])]
    assert {value.layout for value in [*changed, single, g.op("Flatten", after)]} == {"ND"}
    volume = g.input("volume", F32, [1, 2, 4, 4, 4])
    g.op("MaxPool", -volume, kernel_shape=[2, 2, 2])
    assert volume.layout == "NCDHW"


def test_a_layout_crosses_subgraphs_and_follows_edits():
    g, x = with_input([1, 3, 8, 8])
    other = g.input("other", F32, [1, 3, 8, 8])
    chosen = branch(
        g.input("c", bool, []), lambda: -x, lambda: repeat(2, other, lambda _, v: v * 2)
    )
    assert x.layout == "ND"
    pool = g.node("GlobalMaxPool", chosen)
    assert (x.layout, other.layout) == ("NCHW", "NCHW")
    pool.remove()
    g.output("y", chosen, layout="NHWC")
    assert (x.layout, other.layout) == ("NHWC", "NHWC")


def test_a_conflict_is_an_error():
    g, x = with_input([1, 3, 3, 3], layout="NHWC")
    g.output("y", g.op("Conv", g.op("Relu", x), FILTERS, name="c"))
    message = 'input "x" is NHWC, but the input of node "c" .Conv. is NCHW'
    for check in (frit.Graph.infer, frit.InferenceSession, lambda _: x.layout):
        with pytest.raises(frit.Error, match=message):
            check(g)
    x.replace_with(g.op("Transpose", x, perm=[0, 3, 1, 2]))
    g.infer()
    assert [port.layout for port in frit.InferenceSession(g).get_outputs()] == ["NCHW"]


@pytest.mark.parametrize(
    "layouts", [{"x": "NHWC"}, {"y": "NHWC"}, {"x": "NHWC", "y": "NHWC"}, {"x": "NCHW"}]
)
def test_feeding_and_fetching_either_layout(layouts):
    g, x = with_input(["n", 3, 6, "w"])
    g.output("y", g.op("Relu", g.op("Conv", x, FILTERS)))
    data = normal(2, 3, 6, 9)

    def held(name, array):
        return array.transpose(0, 2, 3, 1) if layouts.get(name) == "NHWC" else array

    session = frit.InferenceSession(g.to_bytes(), layouts=layouts)
    assert_allclose(
        session.run(None, {"x": held("x", data).copy()})[0], held("y", run(g, x=data)), 1e-5, 1e-5
    )
    (port,) = session.get_inputs()
    assert port.layout == layouts.get("x", "NCHW")
    assert port.shape == (["n", 6, "w", 3] if port.layout == "NHWC" else ["n", 3, 6, "w"])


def test_five_axes_and_a_declared_layout():
    g, x = with_input([1, 2, 3, 4, 5], layout="NDHWC")
    g.output("y", x + normal(5))
    data = normal(1, 5, 2, 3, 4)
    assert_allclose(
        run(g, {"layouts": {"x": "NCDHW"}}, x=data), data.transpose(0, 2, 3, 4, 1) + normal(5)
    )


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ({"flat": "NHWC"}, 'nothing in the graph gives "flat" a layout'),
        ({"x": "NDHWC"}, "is NCHW, which cannot become NDHWC"),
        ({"x": "CHWN"}, "not a layout"),
        ({"z": "NHWC"}, 'no input or output "z"'),
    ],
)
def test_layouts_that_cannot_be_had(layouts, message):
    g, x = with_input([1, 3, 3, 3])
    g.output("flat", g.op("Flatten", g.op("Conv", x, FILTERS)))
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(g, layouts=layouts)


@pytest.mark.parametrize("by_reshape", [False, True])
def test_passes_make_no_layouts_meet(by_reshape):
    shape = [1, 3, 3, 3]
    g, x = with_input(shape, layout="NHWC")
    shifted = x + np.ones(shape, F32)
    turned = (
        g.op("Reshape", shifted, shape)
        if by_reshape
        else g.op("Transpose", shifted, perm=[0, 3, 1, 2])
    )
    g.output("y", g.op("Conv", turned, normal(3, 3, 1, 1)) + np.ones(shape, F32))
    wanted = run(g, x=normal(*shape))
    g.optimize()
    np.testing.assert_array_equal(run(g, x=normal(*shape)), wanted)


def test_both_ends_of_a_state_need_one_layout():
    g, x = with_input([1, 2, 2, 2], layout="NCHW")
    g.output("next", g.input("total", F32, [1, 2, 2, 2]) + x)
    state, data = {"total": "next"}, normal(1, 2, 2, 2)
    with pytest.raises(frit.Error, match="one state, so give both the same layout"):
        frit.InferenceSession(g, state=state, layouts={"next": "NHWC"})
    session = frit.InferenceSession(g, state=state, layouts={"next": "NHWC", "total": "NHWC"})
    for count in (1, 2):
        (total,) = session.run(["next"], {"x": data})
        np.testing.assert_array_equal(total, count * data.transpose(0, 2, 3, 1))
