"""precision="bf16", and weights that are stored as narrow floats."""

import numpy as np
import pytest
from onnx import numpy_helper

import frit
from onnx_models import BF16, Fixed, exact, one_node, parse, run, run_peer, sample


def rounded(x):
    return exact(x.astype(BF16))


def session_for(model, **options):
    return frit.InferenceSession(model.SerializeToString(), **options)


def with_weights(graph, **weights):
    model = parse(graph)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def loops_of(session):
    return "\n".join(task["loops"] for task in session.plan(loops=True)["tasks"])


def assert_sums_in_f32(actual, expected):
    np.testing.assert_allclose(actual, expected, 0, 1e-6 * np.abs(expected).max(initial=1))


@pytest.mark.parametrize("shape", [(1, 64, 80), (13, 5, 17), (25, 67, 70), (9, 130, 4)])
def test_weights_are_rounded_and_sums_are_not(variant, shape):
    rows, depth, columns = shape
    x, w = sample(np.float32, rows, depth), sample(np.float32, depth, columns)
    session = session_for(one_node("MatMul", [x, Fixed(w)]), precision="bf16", target=variant)
    has_dots = "bf16" in variant
    assert_sums_in_f32(run(session, [x])[0], (rounded(x) if has_dots else exact(x)) @ rounded(w))
    assert ("dot_bf16" in loops_of(session)) == has_dots


@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0)])
def test_symbolic_sizes_of_any_length(transposed):
    def operands(rows, depth, columns):
        a, b = sample(BF16, rows, depth), sample(BF16, depth, columns, seed=1)
        return a.astype(np.float32), b.astype(np.float32)

    flags = {"transA": transposed[0], "transB": transposed[1]}
    model = one_node("Gemm", operands(2, 2, 2), symbolic=True, **flags)
    session = session_for(model, precision="bf16")
    for shape in [(1, 1, 1), (7, 0, 3), (3, 2, 64), (13, 33, 67), (0, 5, 5), (20, 64, 130)]:
        a, b = operands(*shape)
        given = [x.T.copy() if turned else x for x, turned in zip((a, b), transposed, strict=True)]
        assert_sums_in_f32(run(session, given)[0], exact(a) @ exact(b))


def test_declared_narrows_only_products_of_two_bf16_tensors(variant):
    graph = """g (bfloat16[16,64] a, bfloat16[48,64] b, float[64,48] c) => (y, z) {
        wide = Cast<to = 1>(a)
        turned = Transpose(b)
        also_wide = Cast<to = 1>(turned)
        y = MatMul(wide, also_wide)
        z = MatMul(wide, c)
    }"""
    a, b, c = sample(BF16, 16, 64), sample(BF16, 48, 64, seed=1), sample(np.float32, 64, 48)
    session = session_for(parse(graph), precision="declared", target=variant)
    y, z = session.run(None, {"a": a, "b": b, "c": c})
    assert_sums_in_f32(y, exact(a) @ exact(b).T)
    assert_sums_in_f32(z, exact(a) @ exact(c))
    assert loops_of(session).count("dot_bf16") == ("bf16" in variant)


def test_a_non_finite_value_stays_in_its_row():
    x, w = sample(np.float32, 12, 7), np.abs(sample(np.float32, 7, 20))
    x[3, 0], x[5, 6] = np.nan, np.inf
    (y,) = run(session_for(one_node("MatMul", [x, Fixed(w)]), precision="bf16"), [x])
    assert np.isnan(y[3]).all()
    assert np.isposinf(y[5]).all()
    assert np.isfinite(np.delete(y, [3, 5], axis=0)).all()


@pytest.mark.parametrize(("channels", "group"), [(3, 1), (16, 1), (10, 2), (12, 2), (8, 8)])
def test_convolution(channels, group):
    x = sample(BF16, 2, channels, 9, 11).astype(np.float32)
    w = sample(BF16, 24, channels // group, 3, 3).astype(np.float32)
    model = one_node("Conv", [x, Fixed(w)], group=group, pads=[1, 0, 2, 1], strides=[1, 2])
    assert_sums_in_f32(run(session_for(model, precision="bf16"), [x])[0], run_peer(model, [x])[0])


def test_a_product_after_a_convolution_that_is_taken_in_tiles():
    x = sample(np.float32, 1, 64, 40, 40)
    model = with_weights(
        """g (float[1,64,40,40] x) => (y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w)  b = Relu(a)  y = Conv(b, v) }""",
        w=sample(np.float32, 64, 64, 3, 3),
        v=sample(np.float32, 32, 64, 1, 1),
    )
    (expected,) = run_peer(model, [x])
    (y,) = run(session_for(model, precision="bf16"), [x])
    np.testing.assert_allclose(y, expected, 0, 2**-7 * np.abs(expected).max())


def test_attention_is_close():
    model = parse("""g (float[2,n,24] q, float[2,n,24] k, float[2,n,24] v) => (y) {
        t = Transpose<perm = [0, 2, 1]>(k)  s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, v) }""")
    session = session_for(model, precision="bf16")
    for length in (1, 18, 67):
        inputs = [sample(np.float32, 2, length, 24, seed=seed) / 4 for seed in range(3)]
        (expected,) = run_peer(model, inputs)
        np.testing.assert_allclose(run(session, inputs)[0], expected, 0, 2**-7)


def test_weights_are_held_only_as_bf16(variant):
    x, w = sample(np.float32, 3, 128), sample(np.float32, 128, 128)
    session = session_for(one_node("MatMul", [x, Fixed(w)]), precision="bf16", target=variant)
    assert session.plan()["weight_bytes"] == w.nbytes // 2


def test_named_nodes_are_kept_exact():
    x, w = sample(BF16, 16, 48).astype(np.float32), sample(np.float32, 48, 32)
    graph = "g (float[16,48] x) => (a, b) { a = MatMul(x, w)  v = Identity(w)  b = MatMul(x, v) }"
    session = session_for(with_weights(graph, w=w), precision="bf16", exact_nodes=["a", "v"])
    a, b = run(session, [x])
    assert_sums_in_f32(a, exact(x) @ exact(w))
    assert_sums_in_f32(b, exact(x) @ rounded(w))


@pytest.mark.parametrize("dtype", [np.float16, BF16])
@pytest.mark.parametrize("product", ["MatMul(x, v)", "Gemm<transB = 1>(x, v)"])
def test_narrow_weights_stay_narrow_behind_a_cast(dtype, product):
    x, w = sample(np.float32, 5, 128), sample(dtype, 128, 128)
    graph = f"g (float[n,128] x) => (y) {{ v = Cast<to = 1>(w)  y = {product} }}"
    session = session_for(with_weights(graph, w=w))
    assert_sums_in_f32(run(session, [x])[0], exact(x) @ exact(w.T if "Gemm" in product else w))
    assert session.plan()["weight_bytes"] == w.nbytes
