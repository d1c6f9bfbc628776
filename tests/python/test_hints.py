"""What a file says of shapes is only a hint, and an initialised input can be fed."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import frit
from graphs import F32, normal, run
from onnx_models import parse


def test_wrong_shapes_of_intermediates_and_outputs_change_nothing():
    model = parse("g (float[n] x) => (float[7,7] y) { t = Neg(x) y = Concat<axis=0>(t, x) }")
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [1] * 20))
    content = model.SerializeToString()
    assert_array_equal(run(content, x=[1, 2]), [-1, -2, 1, 2])
    assert len(frit.Graph.load(content).outputs["y"].shape) == 1


def test_a_hint_types_what_an_unregistered_node_gives():
    model = parse("g (float[n] x) => (y) { t = frit.Unheard(x) y = Neg(t) }")
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, ["n", 2]))
    y = frit.Graph.load(model.SerializeToString()).outputs["y"]
    assert (y.dtype, y.shape) == (np.int8, ("n", 2))


def test_a_repeated_name_may_stand_for_different_sizes():
    model = parse("""g (float[N,N] a, float[N,N] b) => (float[N,N] y, bool[2] same) {
        y = MatMul(a, b)
        sa = Shape(a)
        sb = Shape(b)
        same = Equal(sa, sb)
    }""")
    session = frit.InferenceSession(model.SerializeToString())
    for rows, inner, columns in [(3, 3, 3), (2, 5, 7), (4, 4, 4), (4, 4, 1)]:
        a, b = normal(rows, inner), normal(inner, columns)
        y, same = session.run(None, {"a": a, "b": b})
        assert_allclose(y, a @ b, 1e-5, 1e-5)
        assert same.tolist() == [rows == inner, inner == columns]
    with pytest.raises(frit.Error, match="must be equal, but are 3 and 4"):
        session.run(None, {"a": normal(2, 3), "b": normal(4, 2)})


def test_in_the_builder_a_repeated_name_is_a_promise():
    g = frit.Graph()
    g.output("y", g.input("a", F32, ["n"]) + g.input("b", F32, ["n"]))
    for source in (g, g.to_bytes()):
        with pytest.raises(frit.Error, match="but n is 3 elsewhere"):
            run(source, a=normal(3), b=normal(1))


def test_a_large_model_reuses_its_weights_when_a_hint_is_broken(tmp_path):
    table = normal(4096, 512)
    model = parse("""g (int64[b,s] ids, float[b,s,512] bias) => (y) {
        rows = Gather(table, ids)
        shifted = Add(rows, bias)
        y = MatMul(shifted, tied)
    }""")
    model.graph.initializer.extend(
        map(numpy_helper.from_array, [table, table.T], ["table", "tied"])
    )
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    session = frit.InferenceSession(path)
    path.write_bytes(b"")
    before = session.plan()["weight_bytes"]
    ids, bias = np.array([[1, 2, 3], [9, 8, 7]]), normal(1, 1, 512)
    assert_allclose(
        session.run(None, {"ids": ids, "bias": bias})[0], (table[ids] + bias) @ table.T, 1e-4, 1e-3
    )
    assert session.plan()["weight_bytes"] == before


@pytest.mark.parametrize("format_version", [3, 10])
def test_an_initialised_input_is_unlisted_but_can_be_fed(format_version):
    model = parse("""g (float[n,3] w, float[2,3] x, int64[1] axes) => (y)
        <float[1,3] w = {1, 2, 3}, int64[1] axes = {0}> {
        doubled = Add(w, w)
        scaled = Mul(x, doubled)
        y = ReduceSum<keepdims=0>(scaled, axes)
    }""")
    model.ir_version = format_version
    content = model.SerializeToString()
    x, w = normal(2, 3), normal(2, 3, seed=1)
    for source in (content, frit.Graph.load(content).to_bytes()):
        session = frit.InferenceSession(source)
        assert [port.name for port in session.get_inputs()] == ["x"]
        assert [port.name for port in session.get_overridable_initializers()] == ["w", "axes"]
        for fed in ({}, {"w": w}, {"axes": [1]}, {"w": w, "axes": [1]}, {}):
            wanted = (2 * x * fed.get("w", [1, 2, 3])).sum(fed.get("axes", [0])[0])
            assert_allclose(session.run(None, {"x": x, **fed})[0], wanted, 1e-6)


def test_an_output_is_as_open_as_the_initialised_input_that_decides_it():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 18]>
        g (float[k] w) => (float[k] y) <float[2] w = {2, 3}> { y = Neg(w) }"""
    )
    session, y = frit.InferenceSession(model.SerializeToString()), np.empty(5, np.float32)
    assert session.get_outputs()[0].shape == ["k"]
    session.run(None, {"w": np.ones(5, np.float32)}, out={"y": y})
    assert list(y) == [-1] * 5
