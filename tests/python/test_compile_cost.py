"""What keeps loading short and runs small: short sizes, short epilogues and shared memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from graphs import normal, repeat, with_input


def ints(*values):
    return np.array(values, np.int64)


def compiled_like_interpreted(graph, **feed):
    session = frit.InferenceSession(graph)
    expected = frit.InferenceSession(graph, interpret=True).run(None, feed)
    for actual, wanted in zip(session.run(None, feed), expected, strict=True):
        assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)
    return session


def strided_then_reshaped(layers):
    """As PyTorch exports it: each reshape's sizes are worked out again from the image's."""
    g, value = with_input(["n", 1, "h", "w"])
    sides = g.op("Shape", value, start=2)
    for _ in range(5):
        value = g.op("MaxPool", value, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    sides = g.op("Div", sides - ints(1), ints(32)) + ints(1)
    points = g.op("ReduceProd", sides)
    for _ in range(layers):
        shape = g.op("Concat", g.op("Shape", value, end=1), points, ints(-1), axis=0)
        value = g.op("Reshape", value, shape)
        value = value + g.op("CumSum", g.op("Sin", value), 1)
    g.output("y", value)
    return g


def test_layers_after_strided_windows_share_their_kernels():
    x = normal(2, 1, 70, 33)
    few, many = (compiled_like_interpreted(strided_then_reshaped(n), x=x).plan() for n in (3, 12))
    assert many["kernels_compiled"] == few["kernels_compiled"]
    assert all(t["place"] != "dynamic" for task in many["tasks"] for t in task["outputs"])


@pytest.mark.parametrize(("sines", "stages"), [(1, 1), (4, 2)])
def test_a_long_epilogue_is_a_stage_of_its_own_in_the_same_task(sines, stages):
    g, x = with_input([48, 40])
    value = x @ normal(40, 64)
    for _ in range(sines):
        value = g.op("Sin", value)
    g.output("y", value)
    plan = compiled_like_interpreted(g, x=normal(48, 40)).plan(loops=True)
    (task,) = plan["tasks"]
    assert sum(line.startswith("for ") for line in task["loops"].splitlines()) == stages
    assert plan["arena_bytes"] == 0


def crossing_scans(value, count):
    for turn in range(count):
        value = frit.op("CumSum", frit.op("Max", value, np.float32(-1)), turn % 2)
        value = frit.op("Min", value, np.float32(1))
    return value


def crossing_sums(value, count):
    for turn in range(count):
        value = np.minimum(np.cumsum(np.maximum(value, -1), turn % 2), 1)
    return value


@pytest.mark.parametrize("in_loop", [False, True])
def test_tensors_whose_sizes_depend_on_data_share_memory(in_loop):
    g, x = with_input([1024, 256])
    kept = g.op("Compress", x, g.input("keep", np.bool_, [1024]), axis=0)

    def step(_, value):
        return crossing_scans(value, 24) - crossing_scans(-value, 6)

    g.output("y", repeat(g.input("turns", np.int64, []), kept, step) if in_loop else step(0, kept))
    data = np.sign(normal(1024, 256))
    session = frit.InferenceSession(g, memory_limit=12 * data.nbytes)
    for rows in (1024, 0, 3, 700, 1):
        feed = {"x": data, "keep": np.arange(1024) < rows}
        expected = data[:rows]
        for _ in range(1 + in_loop):
            expected = crossing_sums(expected, 24) - crossing_sums(-expected, 6)
        feed |= {"turns": np.array(2)} if in_loop else {}
        assert_array_equal(session.run(None, feed)[0], expected)


def of_many_sizes(kind, count, **attributes):
    g = frit.Graph()
    parts = (g.input(f"x{i}", np.float32, [2, f"n{i}"]) for i in range(count))
    g.output("y", g.op(kind, *parts, **attributes))
    return frit.InferenceSession(g, cache=False)


def whole_numbers(widths):
    return {
        f"x{i}": np.round(9 * normal(2, width)) + np.float32(i) for i, width in enumerate(widths)
    }


def test_a_concat_of_many_symbolic_sizes_shares_its_kernels():
    count = 260
    session = of_many_sizes("Concat", count, axis=1)
    for period in (1, 3, 37):
        feed = whole_numbers(i % period for i in range(count))
        assert_array_equal(session.run(None, feed)[0], np.hstack([*feed.values()]), strict=True)
    assert session.plan()["kernels_compiled"] < count / 4


def longest_kernel(session):
    return max(len(task["loops"]) for task in session.plan(loops=True)["tasks"])


def test_such_a_concat_may_have_runs_of_fixed_and_of_empty_parts():
    widths = [0] * 40 + [3] * 70 + [1] * 100
    g = frit.Graph()
    shapes = ([2, f"n{i}" if width == 1 else width] for i, width in enumerate(widths))
    g.output(
        "y",
        g.op("Concat", *(g.input(f"x{i}", np.float32, x) for i, x in enumerate(shapes)), axis=1),
    )
    feed = whole_numbers(widths)
    (y,) = compiled_like_interpreted(g, **feed).run(None, feed)
    assert_array_equal(y, np.hstack([*feed.values()]), strict=True)


def test_a_sum_of_many_symbolic_sizes_broadcasts_with_short_formulas():
    count = 150
    session = of_many_sizes("Sum", count)
    for wide in ([], [0], [70], [count - 1], range(count)):
        feed = whole_numbers(19 if i in wide else 1 for i in range(count))
        assert_array_equal(session.run(None, feed)[0], sum(feed.values()), strict=True)
    with pytest.raises(frit.Error, match="cannot broadcast"):
        session.run(None, feed | {"x100": normal(2, 5)})
    assert longest_kernel(session) < 1.5 * longest_kernel(of_many_sizes("Sum", count // 3))
