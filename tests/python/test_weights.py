"""Rewrites that lean on constant weights: folded scales and Winograd's method."""


import numpy as np
import pytest

from onnx_models import assert_agrees, sample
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
