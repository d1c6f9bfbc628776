"""The option `in_place`."""

import numpy as np
import pytest

import frit

PAIR = {"x": "next"}


def stepping(update=lambda x, g: x - g * 0.5):
    graph = frit.Graph()
    x, g = (graph.input(name, np.float32, ["n", "n"]) for name in "xg")
    graph.output("next", update(x, g))
    graph.output("twice", x + x)
    return graph


def arrays(size=37):
    return np.random.default_rng(0).normal(size=(2, size, size)).astype(np.float32)


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize(
    ("update", "expected"),
    [
        (lambda x, g: x - g * 0.5, lambda x, g: x - g * 0.5),
        (lambda x, g: x.graph.op("Transpose", x) + g, lambda x, g: x.T + g),
        (lambda x, g: x @ g, lambda x, g: x @ g),
        (lambda x, g: g, lambda x, g: g),
        (lambda x, g: x, lambda x, g: x),
    ],
)
def test_it_changes_no_result(update, expected, interpret):
    session = frit.InferenceSession(stepping(update), in_place=PAIR, interpret=interpret)
    for size in (0, 1, 37, 300):
        x, g = arrays(size)
        old, feed = x.copy(), {"x": x, "g": g}
        np.testing.assert_allclose(session.run(None, feed)[0], expected(old, g), atol=1e-4)
        assert np.array_equal(session.run(["twice"], feed)[0], old + old)
        assert np.array_equal(x, old)
        twice = session.run(None, feed, out={"next": x})[1]
        np.testing.assert_allclose(x, expected(old, g), atol=1e-4)
        assert np.array_equal(twice, old + old)


@pytest.mark.parametrize("rows", [96, "rows"])
def test_a_long_product_is_added_to_what_it_overwrites(rows, target):
    graph = frit.Graph()
    shapes = {"x": [rows, 200], "a": [rows, 5000], "b": [5000, 200]}
    x, a, b = (graph.input(name, np.float32, shape) for name, shape in shapes.items())
    graph.output("next", x * 0.5 + a @ b)
    session = frit.InferenceSession(graph, in_place=PAIR, target=target)
    rng = np.random.default_rng(0)
    x, a, b = (
        rng.integers(-3, 4, shape).astype(np.float32)
        for shape in ((96, 200), (96, 5000), (5000, 200))
    )
    expected = x * 0.5 + a @ b
    session.run(None, {"x": x, "a": a, "b": b}, out={"next": x})
    assert np.array_equal(x, expected)


def test_inputs_that_lie_under_the_output_are_read_as_they_were():
    session = frit.InferenceSession(stepping(lambda x, g: x + g @ g), in_place=PAIR)
    for feed_of in (lambda x: (x, x), lambda x: (x.T, x), lambda x: (x.copy(), x)):
        memory = arrays()[0]
        x, g = feed_of(memory)
        expected = x + g @ g
        session.run(None, {"x": x, "g": g}, out={"next": memory})
        np.testing.assert_allclose(memory, expected, atol=1e-4)


def test_it_is_one_pass_from_the_cache_and_from_a_file(tmp_path):
    frit.InferenceSession(stepping())
    frit.compile(stepping(), tmp_path / "step.frit", in_place=PAIR)
    sessions = [frit.InferenceSession(stepping(), in_place=PAIR) for _ in range(2)]
    assert sessions[1].plan()["kernels_compiled"] == 0
    for session in [*sessions, frit.InferenceSession(tmp_path / "step.frit")]:
        x, g = arrays()
        expected = x - g * 0.5
        session.run(None, {"x": x, "g": g}, out={"next": x})
        assert np.array_equal(x, expected)
        (task,) = session.plan()["tasks"]
        assert {each["name"] for each in task["outputs"]} == {"x", "twice"}


@pytest.mark.parametrize(
    ("update", "options", "message"),
    [
        (lambda x, g: g, {"in_place": {"y": "next"}}, 'no input named "y"'),
        (lambda x, g: g, {"in_place": {"x": "y"}}, 'no output named "y"'),
        (lambda x, g: g, {"in_place": {"x": "next", "g": "next"}}, "in another pair"),
        (lambda x, g: g, {"in_place": PAIR, "state": PAIR}, "or a state"),
        (lambda x, g: x < g, {"in_place": PAIR}, r'input "x" is f32\[n,n\] and cannot hold bool'),
    ],
)
def test_refusals(update, options, message):
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(stepping(update), **options)
