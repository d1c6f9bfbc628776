"""Static versions of a model for chosen sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from graphs import F32, normal, with_input

W1, W2 = normal(128, 512) / 11, normal(512, 128) / 22


def block():
    g, x = with_input(["batch", "length", 128])
    g.output("y", g.op("Softmax", g.op("Tanh", x @ W1) @ W2, axis=1))
    return g


def reference(x):
    powers = np.exp(np.tanh(x @ W1) @ W2)
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize("later", [False, True])
def test_each_run_picks_its_gear_or_the_symbolic_version(later):
    session = frit.InferenceSession(
        block(), gears={"batch": [1, 8], "length": [3, 16, 3]}, compile_later=later
    )
    assert [(port.name, port.shape) for port in session.get_inputs()] == [
        ("x", ["batch", "length", 128])
    ]
    session.compile()
    compiled = session.plan()["kernels_compiled"]
    for batch, length in [(1, 3), (8, 16), (2, 16), (8, 3), (1, 5), (1, 16), (0, 3)]:
        x = normal(batch, length, 128)
        assert_allclose(session.run(None, {"x": x})[0], reference(x), 1e-4)
        plan = session.plan()
        geared = batch in (1, 8) and length in (3, 16)
        assert plan["gear"] == ({"batch": batch, "length": length} if geared else None)
        assert ("batch" in plan["tasks"][-1]["outputs"][0]["type"]) != geared
        assert plan["kernels_compiled"] == compiled
        session.verify()


def test_gears_share_weights_and_arena():
    def most_bytes(gears):
        asked = []
        session = frit.Session(allocator=lambda size: asked.append(size) or bytearray(size))
        model = session.add("m", block(), gears=gears)
        for batch in (32, 8, 1, 20):
            model.run(
                None, {"x": normal(batch, 64, 128)}, out={"y": np.empty((batch, 64, 128), F32)}
            )
        return sum(asked), model.plan()["weight_bytes"]

    (plain, weights), (geared, shared) = (
        most_bytes({}),
        most_bytes({"batch": [1, 8, 32], "length": [64]}),
    )
    assert shared == weights == W1.nbytes + W2.nbytes
    assert geared < 1.1 * plain


def test_inputs_that_disagree_take_no_gear():
    g, x = with_input(["batch"])
    g.output("y", x + g.input("w", F32, ["batch"]))
    with pytest.raises(frit.Error, match="but batch is 2 elsewhere"):
        frit.InferenceSession(g, gears={"batch": [2]}).run(None, {"x": normal(2), "w": normal(3)})


def test_gears_with_a_growing_state():
    g, x = with_input(["batch", "new"])
    g.output("all", g.op("Concat", g.input("past", F32, ["batch", "old"]), x, axis=1))
    session = frit.InferenceSession(g, state={"past": "all"}, gears={"batch": [2], "new": [1]})
    parts = [normal(2, length, seed=turn) for turn, length in enumerate([1, 3, 1, 1, 40, 1])]
    for turn, part in enumerate(parts):
        assert_array_equal(session.run(["all"], {"x": part})[0], np.hstack(parts[: turn + 1]))
        assert (session.plan()["gear"] is None) == (part.shape[1] > 1)
    session.reset_state()
    session.run(None, {"x": normal(3, 1)})
    with pytest.raises(frit.Error, match="reset the state"):
        session.run(None, {"x": normal(2, 1)})


@pytest.mark.parametrize(
    ("gears", "message"),
    [
        ({"beam": [1]}, 'no input has a size named "beam"; they have: n'),
        ({"n": []}, "at least one size"),
        ({"n": [-1]}, "whole number"),
        ({"n": 4}, "must be a list"),
        ({"n": [2000]}, 'n cannot be 2000 in input "x"'),
        ({"n": range(0, 1000, 2)}, "limit of 256"),
        ({"n": [4, 3]}, "with n=3: .*Reshape"),
    ],
)
def test_gears_that_cannot_be(gears, message):
    g, x = with_input(["n=0..1000"])
    g.output("y", g.op("Reshape", x, [-1, 2]))
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(g, gears=gears)
