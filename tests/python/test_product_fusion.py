"""What joins a contraction, and what never reaches memory around it."""

import numpy as np
import pytest

from onnx_models import assert_agrees, exact, sample
from text_graphs import Graph

any_sizes = pytest.mark.parametrize("symbolic", [False, {0, 2}], ids=["static", "symbolic"])

HEADS, LENGTH, DEPTH = 4, 1100, 64
Q = sample(np.float32, 1, HEADS, LENGTH, DEPTH) / 4
K, V = (sample(np.float32, 1, HEADS // 2, LENGTH, DEPTH, seed=seed) / 4 for seed in (1, 2))
REPEATED = {"k": K.repeat(2, 1), "v": V.repeat(2, 1)}
SCORES = "t = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, t) c = Mul(s, scale)"
CAUSAL = """shape = Shape(q) n = Gather(shape, position) i = Range(nought, n, one)
    j = Unsqueeze(i, last) seen = LessOrEqual(i, j)"""
NUMBERS = {
    "scale": np.float32(0.125),
    "lowest": np.float32(-np.inf),
    "position": 2,
    "nought": 0,
    "one": 1,
    "middle": [2],
    "copies": [1, 1, 2, 1, 1],
    "heads": [0, HEADS, -1, DEPTH],
}
SPELLINGS = {
    "operator": ("y = Attention<is_causal=1>(q, k, v)", {"k": K, "v": V}),
    "where": (
        f"{SCORES} {CAUSAL} m = Where(seen, c, lowest) p = Softmax(m) y = MatMul(p, v)",
        REPEATED,
    ),
    "primitives": (
        f"""{SCORES} {CAUSAL} b = Where(seen, epsilon, lowest) m = Add(c, b) h = ReduceMax(m, last)
        d = Sub(m, h) e = Exp(d) z = ReduceSum(e, last) u = MatMul(e, v) y = Div(u, z)""",
        REPEATED,
    ),
    "einsum": (
        f"""s = Einsum<equation="bhqd,bhkd->bhqk">(q, k) c = Mul(s, scale) {CAUSAL}
        m = Where(seen, c, lowest) p = Softmax(m) y = Einsum<equation="bhqk,bhkd->bhqd">(p, v)""",
        REPEATED,
    ),
    "repeated_heads": (
        f"""k1 = Unsqueeze(keys, middle) k2 = Expand(k1, copies) k = Reshape(k2, heads)
        v1 = Unsqueeze(values, middle) v2 = Expand(v1, copies) v = Reshape(v2, heads)
        {SCORES} {CAUSAL} m = Where(seen, c, lowest) p = Softmax(m) y = MatMul(p, v)""",
        {"keys": K, "values": V},
    ),
}


@pytest.fixture(scope="module")
def causal_attention():
    scores = exact(Q) @ exact(REPEATED["k"]).swapaxes(2, 3) / 8
    shares = np.tril(np.exp(scores))
    return shares / shares.sum(3, keepdims=True) @ exact(REPEATED["v"])


@any_sizes
@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_stores_no_scores(name, symbolic, causal_attention):
    nodes, inputs = SPELLINGS[name]
    graph = Graph(nodes, {"q": Q, **inputs}, weights=NUMBERS)
    session = graph.load(symbolic)
    assert_agrees(graph.run(session)[0], causal_attention, np.float32)
    assert session.plan()["arena_bytes"] < HEADS * LENGTH**2 * 4 / 2


def layer(channels, filters, kernel, seed):
    return sample(np.float32, filters, channels, kernel, kernel, seed=seed) / (channels * kernel)


@any_sizes
def test_convolutions_convert_layouts_only_at_the_edges(symbolic):
    nodes = """a = Conv(x, w1) r = Relu(a) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        b = Conv(p, w2) c = Concat<axis=1>(p, b) d = Conv(c, w3) e = Add(d, p) y = Conv(e, w4)"""
    sizes = {"w1": (32, 96), "w2": (96, 80), "w3": (176, 96), "w4": (96, 112)}
    weights = {name: layer(*size, 1, seed) for seed, (name, size) in enumerate(sizes.items())}
    graph = Graph(nodes, {"x": sample(np.float32, 2, 32, 26, 22)}, weights=weights)
    session = graph.load(symbolic)
    assert_agrees(graph.run(session)[0], graph.interpret()[0])
    loops = "\n".join(task["loops"] for task in session.plan(loops=True)["tasks"])
    innermost = [line.rsplit("..", 1)[1] for line in loops.splitlines() if line.startswith("for ")]
    assert set(innermost) <= {"32:", "80:", "96:", "112:", "176:"}


@any_sizes
def test_bias_activation_and_residual_join_a_large_product(symbolic):
    weights = {"w": sample(np.float32, 700, 700) / 30, "b": sample(np.float32, 700)}
    nodes = "p = MatMul(x, w) a = Add(p, b) g = Gelu(a) y = Add(g, x)"
    graph = Graph(nodes, {"x": sample(np.float32, 41, 700)}, weights=weights)
    session = graph.load(symbolic and {0})
    assert_agrees(graph.run(session)[0], graph.interpret()[0], scale=8)
    assert (len(session.plan()["tasks"]), session.plan()["arena_bytes"]) == (1, 0)


@any_sizes
def test_many_small_groups_between_convolutions(symbolic):
    weights = {"w1": layer(5, 54, 1, 0), "w2": layer(3, 72, 3, 1), "w3": layer(72, 7, 1, 2)}
    nodes = "a = Conv(x, w1) b = Conv<group=18, pads=[1,1,1,1]>(a, w2) y = Conv(b, w3)"
    graph = Graph(nodes, {"x": sample(np.float32, 2, 5, 9, 11)}, weights=weights)
    assert_agrees(graph.run(graph.load(symbolic))[0], graph.interpret()[0])


@pytest.mark.parametrize("symbolic", [False, True])
def test_distances_to_the_nearest_centre_are_not_stored(symbolic):
    x, centres = sample(np.float32, 900, 1, 3), sample(np.float32, 200, 3, seed=1)
    nodes = "d = Sub(x, c) s = ReduceSumSquare(d, last) y = ReduceMin(s, second)"
    graph = Graph(nodes, {"x": x, "c": centres})
    session = graph.load(symbolic)
    assert_agrees(graph.run(session)[0], graph.interpret()[0])
    assert session.plan()["arena_bytes"] < 900 * 200


@any_sizes
def test_a_norm_joins_a_product_whose_weights_stay_in_the_cache(symbolic):
    weights = {"w": sample(np.float32, 96, 96) / 10, "gain": sample(np.float32, 96)}
    nodes = "p = MatMul(x, w) a = Add(p, x) y = LayerNormalization(a, gain)"
    graph = Graph(nodes, {"x": sample(np.float32, 301, 96)}, weights=weights)
    session = graph.load(symbolic and {0})
    assert_agrees(graph.run(session)[0], graph.interpret()[0], scale=8)
    assert (len(session.plan()["tasks"]), session.plan()["arena_bytes"]) == (1, 0)
