"""The option `state`: outputs that the session feeds to its next run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx.numpy_helper import from_array

import frit
from onnx_models import ENGINES, parse, sample

# Two heads of 16 attend over the cache. Positions come from the shape of the past.
DECODER = """
g (float[batch,2,past,16] keys, int64[batch,length] ids, float[batch,2,past,16] values,
   float[batch,"past + length"] mask)
  => (float[batch,2,total,16] new_keys, float[batch,2,length,16] y,
      float[batch,2,total,16] new_values)
<int64[4] heads = {0, 0, 2, 16}, int64 two = {2}, int64 one = {1}, int64[2] middle = {1, 2},
 int64[1] last = {-1}, float scale = {0.01}>
{
    before = Shape(keys)
    start = Gather(before, two)
    given = Shape(ids)
    count = Gather(given, one)
    end = Add(start, count)
    range = Range(start, end, one)
    positions = Cast<to = 1>(range)
    column = Unsqueeze(positions, last)
    shift = Mul(column, scale)
    words = Gather(table, ids)
    x = Add(words, shift)
    projected = MatMul(x, weights)
    q, k, v = Split<axis = 2, num_outputs = 3>(projected)
    q1 = Reshape(q, heads)
    k1 = Reshape(k, heads)
    v1 = Reshape(v, heads)
    q2 = Transpose<perm = [0, 2, 1, 3]>(q1)
    k2 = Transpose<perm = [0, 2, 1, 3]>(k1)
    v2 = Transpose<perm = [0, 2, 1, 3]>(v1)
    new_keys = Concat<axis = 2>(keys, k2)
    new_values = Concat<axis = 2>(values, v2)
    turned = Transpose<perm = [0, 1, 3, 2]>(new_keys)
    scores = MatMul(q2, turned)
    bias = Unsqueeze(mask, middle)
    masked = Add(scores, bias)
    shares = Softmax(masked)
    y = MatMul(shares, new_values)
}"""
CACHE = {"keys": "new_keys", "values": "new_values"}


def decoder():
    model = parse(DECODER)
    model.graph.initializer.append(from_array(sample(np.float32, 50, 32) / 2, "table"))
    model.graph.initializer.append(from_array(sample(np.float32, 32, 96) / 16, "weights"))
    return model.SerializeToString()


def tokens(batch, past, length):
    ids = np.random.default_rng(past).integers(0, 50, (batch, length))
    return {"ids": ids, "mask": sample(np.float32, batch, past + length)}


def load(graph, state, **options):
    return frit.InferenceSession(parse(graph).SerializeToString(), state=state, **options)


def assert_follows_reference(model, state, first, feeds, **options):
    """ONNX Runtime is fed its own outputs, beginning with `first`."""
    session = frit.InferenceSession(model, state=state, **options)
    reference = onnxruntime.InferenceSession(model)
    names = [port.name for port in reference.get_outputs()]
    shown = [name for name in names if name not in state.values()]
    for turn, feed in enumerate(feeds):
        expected = dict(zip(names, reference.run(None, feed | first), strict=True))
        first = {name: expected[output] for name, output in state.items()}
        asked = names if turn % 3 == 2 else None
        for name, found in zip(asked or shown, session.run(asked, feed), strict=True):
            assert found.shape == expected[name].shape
            np.testing.assert_allclose(found, expected[name], 1e-5, 1e-5)
    return session


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("batch", [1, 3])
def test_a_decoder_follows_the_reference_as_its_cache_grows(engine, batch):
    lengths = [5, *[1] * 14, 40, 1, 0, 1, 150, 1]
    feeds = [tokens(batch, sum(lengths[:i]), n) for i, n in enumerate(lengths) if n]
    empty = np.zeros((batch, 2, 0, 16), np.float32)
    assert_follows_reference(
        decoder(), CACHE, dict.fromkeys(CACHE, empty), feeds, **ENGINES[engine]
    )


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("engine", [name for name in ENGINES if name != "interpreted"])
@pytest.mark.parametrize("keys", ["Identity(t)", "Mul(t, scale)"])
def test_one_row_of_grouped_attention_packs_nothing(keys, engine, precision):
    """Three heads share their keys and values. No state is needed for this."""
    graph = f"""g (float[b,2,3,n,32] q, float[b,2,1,m,32] k, float[b,2,1,m,32] v) => (y)
        <float scale = {{-1}}> {{
        t = Transpose<perm = [0, 1, 2, 4, 3]>(k) u = {keys}
        s = MatMul(q, u) p = Softmax(s) y = MatMul(p, v) }}"""
    session = load(graph, None, precision=precision, **ENGINES[engine])
    *copies, product = (task["loops"] for task in session.plan(loops=True)["tasks"])
    assert product.startswith("if n == 1:")
    assert copies and all(loops.startswith("if not(n == 1):") for loops in copies)
    for n, m in [(1, 1), (1, 67), (2, 67), (1, 300), (9, 5)]:
        q, k, v = (
            sample(np.float32, 2, 2, h, r, 32, seed=i) / 4
            for i, (h, r) in enumerate([(3, n), (1, m), (1, m)])
        )
        shares = np.exp(q.astype(np.float64) @ k.swapaxes(3, 4) * (-1 if "scale" in keys else 1))
        (y,) = session.run(None, {"q": q, "k": k, "v": v})
        error = 1e-5 if precision == "f32" else 2e-2
        np.testing.assert_allclose(y, shares / shares.sum(-1, keepdims=True) @ v, 0, error)


# Each takes x, of [batch,n,4]: the state's type, its first shape, whether it is extended in place.
KINDS = {
    "middle axis": ("[batch,p,4]", (2, 0, 4), True, "next = Concat<axis = 1>(s, x)"),
    "unnamed sizes": ("[?,?,?]", (2, 0, 4), True, "next = Concat<axis = 1>(s, x)"),
    "three parts": ("[batch,p,4]", (2, 0, 4), True, "m = Neg(x) next = Concat<axis = 1>(s, x, m)"),
    "first axis": (
        "[p,batch,4]",
        (0, 2, 4),
        True,
        "t = Transpose<perm = [1, 0, 2]>(x) next = Concat<axis = 0>(s, t)",
    ),
    "last axis, joined transposed": (
        "[batch,4,p]",
        (2, 4, 0),
        True,
        """t = Transpose<perm = [0, 2, 1]>(s) j = Concat<axis = 1>(t, x)
           next = Transpose<perm = [0, 2, 1]>(j)""",
    ),
    "stacked": (
        "[2,batch,p,4]",
        (2, 2, 0, 4),
        True,
        """a = Gather(s, zero) b = Gather(s, one) m = Neg(x)
           c = Concat<axis = 1>(a, x) d = Concat<axis = 1>(b, m)
           e = Unsqueeze(c, first) f = Unsqueeze(d, first) next = Concat<axis = 0>(e, f)""",
    ),
    "stacked and swapped": (
        "[2,batch,p,4]",
        (2, 2, 0, 4),
        False,
        """a = Gather(s, zero) b = Gather(s, one) m = Neg(x)
           c = Concat<axis = 1>(a, x) d = Concat<axis = 1>(b, m)
           e = Unsqueeze(c, first) f = Unsqueeze(d, first) next = Concat<axis = 0>(f, e)""",
    ),
    "new part reads the old": (
        "[batch,p,4]",
        (2, 0, 4),
        True,
        "t = ReduceSum(s, second) u = Tanh(t) v = Add(u, x) next = Concat<axis = 1>(s, v)",
    ),
    "prepended": ("[batch,p,4]", (2, 0, 4), False, "next = Concat<axis = 1>(x, s)"),
    "old part changes": (
        "[batch,p,4]",
        (2, 0, 4),
        False,
        "m = Neg(s) next = Concat<axis = 1>(m, x)",
    ),
    "old part rounded": (
        "[batch,p,4]",
        (2, 0, 4),
        False,
        "h = Cast<to = 6>(s) f = Cast<to = 1>(h) next = Concat<axis = 1>(f, x)",
    ),
    "sliding window": (
        "[batch,p,4]",
        (2, 0, 4),
        False,
        "j = Concat<axis = 1>(s, x) next = Slice(j, back, far, second)",
    ),
    "recurrent": (
        "[rows,1,4]",
        (2, 1, 4),
        False,
        "t = ReduceMean(x, second) u = Add(s, t) next = Tanh(u)",
    ),
    "counter": ("", (), False, "t = ReduceSum<keepdims = 0>(x) next = Add(s, t)"),
}


def graph_of(declared, nodes):
    return f"""g (float{declared} s, float[batch,n,4] x) => (next, y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}, int64[1] second = {{1}},
         int64[1] back = {{-6}}, int64[1] far = {{1000000}}>
        {{ {nodes} squashed = Tanh(next) y = Mul(squashed, next) }}"""


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_state_follows_the_reference(kind, engine):
    declared, shape, in_place, nodes = KINDS[kind]
    model = parse(graph_of(declared, nodes)).SerializeToString()
    feeds = [{"x": sample(np.float32, 2, n, 4, seed=i)} for i, n in enumerate([3, 1, 1, 30, 2, 70])]
    first = {"s": np.zeros(shape, np.float32)}
    session = assert_follows_reference(model, {"s": "next"}, first, feeds, **ENGINES[engine])
    extended = in_place and engine != "interpreted"
    assert session.plan()["states"] == {"s": "extended" if extended else "replaced"}


def test_a_state_that_passes_through_is_fed_once_and_never_copied():
    session = load(
        "g (float[n] s, float[1] x) => (next, y) { next = Identity(s) y = Add(s, x) }",
        {"s": "next"},
    )
    assert session.run(None, {"x": [1]})[0].shape == (0,)
    fed = np.arange(10, dtype=np.float32)
    session.run(None, {"x": [1], "s": fed[::-2]})
    fed[:] = 0
    kept, y = session.run(["next", "y"], {"x": [2]})
    assert (kept.tolist(), y.tolist()) == ([9, 7, 5, 3, 1], [11, 9, 7, 5, 3])
    assert session.plan()["states"] == {"s": "unchanged"}
    assert len(session.plan()["tasks"]) == 1


def test_states_leave_the_ports():
    session = frit.InferenceSession(decoder(), state=CACHE)
    assert [port.name for port in session.get_inputs()] == ["ids", "mask"]
    assert [port.name for port in session.get_outputs()] == ["y"]
    assert session.get_states()[1] == frit.NodeArg(
        "values", ["batch", 2, "past", 16], "tensor(float)"
    )
    assert session.plan()["states"] == dict.fromkeys(CACHE, "extended")


def test_a_state_can_be_read_set_and_reset():
    session = frit.InferenceSession(decoder(), state=CACHE)
    start, keys, values = session.run(["y", "new_keys", "new_values"], tokens(2, 0, 4))
    saved = keys.copy()
    (after,) = session.run(None, tokens(2, 4, 1))
    session.run(None, tokens(2, 5, 30))
    np.testing.assert_array_equal(keys, saved)

    fed = {"keys": np.asfortranarray(keys), "values": values.tolist()}
    np.testing.assert_array_equal(session.run(None, tokens(2, 4, 1) | fed)[0], after)
    with pytest.raises(
        frit.Error, match=r'state "keys" is f32\[2,2,5,16\], but batch is now 3; reset'
    ):
        session.run(None, tokens(3, 5, 1))
    session.reset_state()
    assert session.run(["new_keys"], tokens(3, 0, 1))[0].shape == (3, 2, 1, 16)
    session.reset_state()
    np.testing.assert_array_equal(session.run(None, tokens(2, 0, 4))[0], start)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_failed_run_leaves_the_state_as_it_was(engine):
    troubled, calm = (
        frit.InferenceSession(decoder(), state=CACHE, **ENGINES[engine]) for _ in "ab"
    )
    other = dict.fromkeys(CACHE, sample(np.float32, 1, 2, 9, 16))
    for past in (0, 3, 6):
        for bad in (
            tokens(1, past, 1) | {"ids": [[50]]},
            tokens(1, past, 99) | {"ids": [[50] * 99]},
            tokens(1, 9, 1) | {"ids": [[50]]} | other,
            tokens(1, past + 2, 2),
        ):
            with pytest.raises(frit.Error):
                troubled.run(None, bad)
        names = ["y", *CACHE.values()]
        found, expected = (each.run(names, tokens(1, past, 3)) for each in (troubled, calm))
        np.testing.assert_equal(found, expected)


HISTORY = "g (int64[p] s, int64[n] x) => (next) { next = Concat<axis = 0>(s, x) }"


def test_concurrent_runs_take_turns():
    session = load(HISTORY, {"s": "next"})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda i: session.run(None, {"x": [i, i]}), range(400))) == [[]] * 400
    (history,) = session.run(["next"], {"x": np.zeros(0, np.int64)})
    assert sorted(history[::2]) == list(range(400))
    np.testing.assert_array_equal(history[::2], history[1::2])


def test_a_state_is_held_to_the_memory_limit():
    session = load(HISTORY, {"s": "next"}, memory_limit=1 << 16)
    session.run(None, {"x": [7]})
    with pytest.raises(frit.Error, match="memory_limit"):
        session.run(None, {"x": np.zeros(1 << 14, np.int64)})
    assert session.run(["next"], {"x": [8]})[0].tolist() == [7, 8]


def test_a_state_lasts_through_compilations_for_other_inputs():
    graph = """g (float[2,p] s, float[2,1] x, int64[1] axes) => (next, y)
               { next = Concat<axis = 1>(s, x) y = ReduceSum<keepdims = 0>(next, axes) }"""
    session = load(graph, {"s": "next"})
    sums = [session.run(None, {"x": [[1], [2]], "axes": [axis]})[0].tolist() for axis in (0, 1, 0)]
    assert sums == [[3], [2, 4], [3, 3, 3]]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"nobody": "same"}, 'no input named "nobody".*"s"'),
        ({"s": "nobody"}, 'no output named "nobody".*"same"'),
        ({"s": "same", "x": "same"}, '"same" is in two pairs'),
        ({"s": "whole"}, r'"whole" i32\[2\] cannot be fed to input "s" f32\[2\]'),
        ({"s": "total"}, r'"total" f32\[\] cannot be fed'),
        ({"s": "longer"}, r'"longer" f32\[4\] cannot be fed'),
        ({"s": 0}, "must be a name"),
    ],
)
def test_bad_pairs_are_refused(state, message):
    graph = """g (float[2] s, float[2] x) => (same, whole, total, longer) {
        same = Add(s, x) whole = Cast<to = 6>(s)
        total = ReduceSum<keepdims = 0>(s) longer = Concat<axis = 0>(s, x) }"""
    with pytest.raises(frit.Error, match=message):
        load(graph, state)


def test_an_output_that_outgrows_its_input_is_refused_by_the_run():
    session = load(HISTORY.replace("[p]", "[2]"), {"s": "next"})
    with pytest.raises(frit.Error, match=r'"next" is i64\[3\].*expects "s" i64\[2\]'):
        session.run(None, {"x": [1]})
