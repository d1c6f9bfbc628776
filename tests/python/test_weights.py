"""Rewrites that lean on constant weights: folded scales and Winograd's method."""

from typing import Any

import numpy as np
import pytest

import frit
from onnx_models import BF16, ENGINES, Array, Fixed, assert_agrees, exact, load, one_node, sample
from test_operators_images import convolve
from text_graphs import Graph

X = sample(np.float32, 2, 5, 6, 7)
WEIGHTS = {
    "w": sample(np.float32, 19, 5, 2, 2),
    "m": sample(np.float32, 7, 19),
    **{name: sample(np.float32, 19, seed=seed) for seed, name in enumerate("abc")},
    "v": sample(np.float32, 19) ** 2,
    "tiny": np.float32(1e-30),
    "huge": np.float32(1e30),
}


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Conv(x, w, a) y = BatchNormalization(s, b, c, a, v)",
        "s = Conv(x, w) n = BatchNormalization(s, b, c, a, v) y = Add(n, s)",
        "s = MatMul(x, m) d = Sub(s, a) p = Mul(b, d) y = Add(c, p)",
        "s = MatMul(x, m) d = Sub(a, s) p = Mul(d, b) y = Sub(p, c)",
        "s = MatMul(x, m) d = Add(s, a) p = Mul(d, b) q = Add(p, c) y = Mul(q, d)",
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_scales_and_shifts_after_a_product_keep_their_values(nodes: str, symbolic: bool) -> None:
    graph = Graph(nodes, {"x": X}, weights=WEIGHTS)
    (actual,), (expected,) = graph.run(graph.load(symbolic)), graph.interpret()
    assert_agrees(actual, expected, scale=np.abs(expected).max())


@pytest.mark.parametrize(
    ("size", "weight", "nodes"),
    [
        (1e30, 1e-30, "d = Add(s, tiny) y = Mul(d, tiny)"),
        (1e-30, 1e30, "d = Add(s, tiny) y = Mul(d, huge)"),
        (1e30, 1, "d = Add(s, tiny) p = Mul(d, tiny) y = Mul(p, tiny)"),
    ],
)
def test_folded_scales_stay_in_range(size: float, weight: float, nodes: str) -> None:
    weights = {**WEIGHTS, "m": np.full((7, 19), weight, np.float32)}
    graph = Graph(f"s = MatMul(x, m) {nodes}", {"x": np.abs(X) * np.float32(size)}, weights=weights)
    assert_agrees(graph.run(graph.load())[0], graph.interpret()[0], scale=0)


@pytest.mark.parametrize("scale", [np.inf, 3e38])
def test_a_bias_is_added_before_a_scale_that_overflows(scale: float) -> None:
    weights = {**WEIGHTS, "a": WEIGHTS["a"] * 9, "scale": np.float32(scale)}
    nodes = "s = MatMul(x, m) d = Add(s, a) e = Sub(d, b) p = Mul(e, scale) y = Add(p, c)"
    graph = Graph(nodes, {"x": X}, weights=weights)
    (y,) = graph.run(graph.load())
    inner = exact(X) @ WEIGHTS["m"] + weights["a"] - WEIGHTS["b"]
    assert not np.isnan(y).any()
    np.testing.assert_array_equal(y[inner > 2], np.inf)
    np.testing.assert_array_equal(y[inner < -2], -np.inf)


def filters(count: int, channels: int, *taps: int) -> Array:
    return sample(np.float32, count, channels, *taps) / np.float32(channels**0.5 * 6)


def direct_sum(x: Array, w: Array, pads: list[int]) -> Array:
    ones = [1] * (x.ndim - 2)
    window = {"kernel_shape": w.shape[2:], "strides": ones, "dilations": ones, "pads": pads}
    return convolve(x, w, 1, window)


def is_transformed(graph: Graph, session: Any) -> bool:
    """Only the transforms take an infinity from itself."""
    x = graph.inputs["x"].copy()
    x[(0, 0, *[3] * (x.ndim - 2))] = np.inf
    return bool(np.isnan(session.run(None, {"x": x})[0]).any())


@pytest.mark.parametrize(
    ("shape", "w", "pads"),
    [
        ((1, 33, 37, 42), filters(19, 33, 3, 3), [1, 1, 1, 1]),
        ((3, 70, 13, 11), filters(90, 70, 3, 3), [0, 2, 1, 0]),
        ((1, 130, 14, 15), filters(130, 130, 3, 3), [0, 0, 0, 0]),
        ((2, 96, 301), filters(130, 96, 3), [1, 0]),
        ((1, 64, 21, 23), filters(64, 64, 5, 3), [2, 1, 2, 1]),
        ((1, 24, 6, 13, 14), filters(32, 24, 3, 3, 3), [1] * 6),
    ],
)
@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "interpreted"])
@pytest.mark.processor_only
def test_winograd_is_near_the_direct_sum(shape: Any, w: Array, pads: Any, engine: str) -> None:
    x = np.abs(sample(np.float32, *shape)) + 1
    graph = Graph(f"y = Conv<pads={pads}>(x, w)", {"x": x}, weights={"w": w})
    session, expected = graph.load(**ENGINES[engine]), direct_sum(x, w, pads)
    for at_end in (False, True):
        error = np.abs(graph.run(session, at_end)[0] - expected).max()
        assert error < 2e-5 * np.abs(expected).max()
    assert is_transformed(graph, session)


@pytest.mark.processor_only
def test_winograd_transforms_weights_that_each_run_brings() -> None:
    x, w = np.abs(sample(np.float32, 4, 40, 30, 27)) + 1, filters(48, 40, 3, 3)
    session = Graph("y = Conv<pads=[1, 1, 1, 1]>(x, w)", {"x": x, "w": w}).load()
    for weights in (w, w[::-1]):
        expected = direct_sum(x, weights, [1] * 4)
        error = np.abs(session.run(None, {"x": x, "w": weights})[0] - expected).max()
        assert error < 2e-5 * np.abs(expected).max()
    x[0, 0, 3, 3] = np.inf
    assert np.isnan(session.run(None, {"x": x, "w": w})[0]).any()


def test_winograd_takes_any_size_and_keeps_what_follows() -> None:
    w, bias = filters(40, 40, 3, 3), sample(np.float32, 40)
    nodes = """a = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(a)
        c = Conv<pads=[1,1,1,1]>(r, w) d = Conv<pads=[1,1,1,1]>(x, w) s = Add(c, d) t = Mul(s, r)
        y = Conv<pads=[1,1,1,1]>(t, w)"""
    graph = Graph(nodes, {"x": sample(np.float32, 2, 40, 5, 6)}, weights={"w": w, "b": bias})
    alone, shared = (graph.load(symbolic=True, threads=threads) for threads in (1, 3))
    for batch, rows, columns in [(1, 1, 1), (2, 2, 7), (0, 3, 3), (3, 30, 21), (1, 4, 8)]:
        x = sample(np.float32, batch, 40, rows, columns)
        r = np.maximum(direct_sum(x, w, [1] * 4) + exact(bias)[:, None, None], 0)
        expected = direct_sum(direct_sum(r + x, w, [1] * 4) * r, w, [1] * 4)
        graph.inputs = {"x": x}
        (y,) = graph.run(alone)
        assert_agrees(y, expected, np.float32, scale=10 * np.abs(expected).max(initial=0))
        np.testing.assert_array_equal(graph.run(shared)[0], y)
    assert "a transform's tiles" in str(alone.plan())


def test_winograd_along_an_axis_whose_stride_is_its_dilation() -> None:
    x, w = sample(np.float32, 2, 60, 37, 40), filters(8, 60, 3, 3)
    window = {"kernel_shape": [3, 3], "strides": [1, 3], "dilations": [2, 3], "pads": [1, 2, 0, 1]}
    attributes = ", ".join(f"{name}={value}" for name, value in window.items())
    graph = Graph(f"y = Conv<{attributes}>(x, w)", {"x": x}, weights={"w": w})
    assert_agrees(graph.run(graph.load())[0], convolve(x, w, 1, window), np.float32, scale=30)


@pytest.mark.processor_only
def test_winograd_leaves_a_window_whose_copy_would_have_too_many_axes() -> None:
    x = np.broadcast_to(np.float32(0), (2, 32, *[5] * 6, *[10] * 3))
    w = filters(32, 32, *[2] * 6, *[3] * 3)
    model = one_node("Conv", [x, Fixed(w)], strides=[3] * 6 + [1] * 3)
    assert "a transform's tiles" not in str(load(model).plan())


@pytest.mark.parametrize(
    ("dtype", "precision"), [(np.float16, "f32"), (BF16, "f32"), (np.float32, "bf16")]
)
def test_winograd_leaves_narrow_weights_narrow(dtype: Any, precision: str) -> None:
    w = filters(64, 64, 3, 3).astype(dtype)
    nodes = "v = Cast<to=1>(w) y = Conv(x, v)"
    graph = Graph(nodes, {"x": sample(np.float32, 1, 64, 30, 30)}, weights={"w": w})
    assert graph.load(precision=precision).plan()["weight_bytes"] == 2 * w.size


def test_winograd_may_feed_its_own_input() -> None:
    nodes = """t = Transpose<perm=[0,3,1,2]>(x) c = Conv<pads=[1,1,1,1]>(t, w)
        u = Transpose<perm=[0,2,3,1]>(c) y = Add(u, x)"""
    x, w = sample(np.float32, 1, 41, 38, 32), filters(32, 32, 3, 3)
    session = Graph(nodes, {"x": x}, weights={"w": w}).load(state={"x": "y"})
    expected = exact(x).transpose(0, 3, 1, 2)
    for feeds in ({"x": x}, {}, {}):
        expected = expected + direct_sum(expected, w, [1] * 4)
        y = session.run(["y"], feeds)[0].transpose(0, 3, 1, 2)
        assert_agrees(y, expected, np.float32, scale=10 * np.abs(expected).max())


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("spelling", ["shared", "copied", "transposed", "nearly transposed"])
def test_a_table_that_is_also_multiplied_by_is_kept_once(spelling: str, dtype: Any) -> None:
    table = sample(dtype, 16411, 130)
    other = table.copy() if spelling == "copied" else table.T.copy()
    other[-1, -1] += spelling == "nearly transposed"
    turn = {"shared": "Transpose(table)", "copied": "Transpose(other)"}.get(
        spelling, "Identity(other)"
    )
    ids, x = np.array([[0, 63, 64], [16410, -2, 9000]]), sample(dtype, 9, 130)
    graph = Graph(
        f"w = {turn} y = MatMul(x, w) z = Gather(table, ids)",
        {"ids": ids, "x": x},
        "y, z",
        {"table": table, "other": other},
    )
    session = graph.load()
    y, z = graph.run(session)
    np.testing.assert_array_equal(z, table[ids])
    assert_agrees(y, exact(x) @ exact(other.T if spelling == "copied" else other), dtype, 100)
    copies = session.plan()["weight_bytes"] / table.nbytes
    assert round(copies) == (2 if spelling == "nearly transposed" else 1)
    with pytest.raises(frit.Error, match="16411"):
        session.run(None, {"ids": ids + 1, "x": x})
