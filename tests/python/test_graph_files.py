"""Saving graphs as ONNX, and loading them back."""

import resource
import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import frit
from graphs import F32, branch, normal, repeat, run, with_input
from onnx_models import parse, run_peer


def outline(graph):
    """All that can be seen of a graph, with values numbered as they are met."""
    numbers = {}

    def number(value):
        if value is None:
            return None
        data = value.constant
        facts = (value.dtype, value.shape, value.ranges, value.layout, value.is_variable)
        return numbers.setdefault(value, len(numbers)), facts, data is not None and data.tobytes()

    def of_attribute(item):
        return of_graph(item) if isinstance(item, frit.Graph) else repr(item)

    def of_node(node):
        return (
            (node.name, node.type, node.domain, node.engine, dict(node.annotations)),
            (node.input_ports, [number(value) for value in node.inputs]),
            {name: of_attribute(item) for name, item in node.attributes.items()},
            [earlier.name for earlier in node.waits_for],
        )

    def of_graph(inner):
        inputs = [(value.name, number(value)) for value in inner.inputs]
        nodes = [of_node(node) for node in inner.sort()]
        return inner.name, inputs, nodes, {k: number(v) for k, v in inner.outputs.items()}

    return of_graph(graph)


def everything():
    g = frit.Graph("everything")
    image = g.input("image", F32, ["batch=1..8", 2, 2, 3], "NHWC")
    total = g.variable("total", np.zeros(3, F32))
    means = g.op("ReduceMean", g.op("LeakyRelu", image, alpha=0.1), [0, 1, 2], keepdims=0)
    read = g.node("ReadVariable", total, name="réad")
    read.wait_for(g.node("AssignAdd", total, means, name="add"))
    read.annotations["why"] = 'a "quote"\nand a line'
    read.engine = "generated"
    grown = repeat(g.input("trips", np.int64, []), read.output(), lambda _, v: v * 2)
    g.output("y", branch(g.input("c", bool, []), lambda: grown, lambda: -grown), F32, [3])
    g.output("same", image)
    g.output("twin", g.outputs["y"])
    return g


def check_everything(graph):
    session = frit.InferenceSession(graph)
    feed = {"image": np.full((2, 2, 2, 3), -10, F32), "trips": 2, "c": False}
    for total in (1, 2):
        assert_allclose(session.run(["twin"], feed)[0], [4 * total] * 3, 1e-6)
    with pytest.raises(frit.Error, match=r"batch=1\.\.8"):
        session.run(None, feed | {"image": np.zeros((9, 2, 2, 3), F32)})


def test_a_saved_graph_loads_unchanged(tmp_path):
    g = everything()
    g.save(tmp_path / "all of it.onnx")
    loaded = frit.Graph.load(tmp_path / "all of it.onnx")
    assert outline(loaded) == outline(g)
    assert loaded.to_bytes() == g.to_bytes()
    onnx.checker.check_model(onnx.load(tmp_path / "all of it.onnx"))
    check_everything(loaded)
    check_everything(tmp_path / "all of it.onnx")


def test_a_graph_saved_by_the_first_release_that_could():
    text = Path(__file__).with_name("saved") / "graph_1.txtpb"
    content = onnx.load(text, "textproto").SerializeToString()
    assert outline(frit.Graph.load(content)) == outline(everything())
    check_everything(content)


def test_onnx_runtime_runs_what_the_builder_saves():
    g, x = with_input(["n", 6])
    halves = g.node("Split", g.op("Gelu", x @ normal(6, 6)), axis=1)
    best = g.op("TopK", halves.output(0) - halves.output(1), [2])
    g.output("y", branch(g.input("c", bool, []), lambda: (best, x), lambda: (-best, x)))
    g.output("z", repeat(3, g.op("Elu", x, alpha=2), lambda _, v: v + x))
    model = onnx.load_from_string(g.to_bytes())
    onnx.checker.check_model(model, full_check=True)
    inputs = [normal(5, 6), np.array(False)]
    for actual, wanted in zip(run(g, x=inputs[0], c=False), run_peer(model, inputs), strict=True):
        assert_allclose(actual, wanted, 1e-5, 1e-5)


def test_an_old_opset_is_saved_as_a_newer_one_with_the_same_meaning():
    model = parse(
        """g (float[2,3,4] x) => (float[2,1] y, float[2,3,2] b) {
            s = Softmax<axis=1>(x)
            c = Clip<min=0.05>(s)
            a, b = Split<axis=2>(c)
            m = ReduceMax<axes=[1]>(a)
            y = ReduceSum<axes=[2], keepdims=0>(m)
        }""",
        opset=9,
    )
    saved = onnx.load_from_string(frit.Graph.load(model.SerializeToString()).to_bytes())
    onnx.checker.check_model(saved, full_check=True)
    x = normal(2, 3, 4)
    for actual, wanted in zip(run_peer(saved, [x]), run_peer(model, [x]), strict=True):
        assert_allclose(actual, wanted, 1e-6)


def test_what_frit_does_not_understand_is_kept():
    words = helper.make_tensor("words", TensorProto.STRING, [2], [b"a", b"b"])
    tensors = [numpy_helper.from_array(normal(2))] * 2
    node = helper.make_node(
        "Odd", ["list", "words"], ["y"], "odd", "about it", "vendor", all=tensors
    )
    listed = helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, [2])
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["m"], "the result")
    graph = helper.make_graph([node], "g", [listed], [output], [words], "about the graph")
    imports = [helper.make_opsetid("", 21), helper.make_opsetid("vendor", 7)]
    function = helper.make_function("vendor", "Other", ["a"], ["a"], [], imports)
    model = helper.make_model(
        graph, opset_imports=imports, functions=[function], producer_name="maker", doc_string="d"
    )
    helper.set_model_props(model, {"key": "value"})
    assert (
        onnx.load_from_string(frit.Graph.load(model.SerializeToString()).copy().to_bytes()) == model
    )


def test_external_data(tmp_path):
    g, x = with_input([64])
    g.output("y", x @ normal(64, 64) @ normal(64, 33))
    path = tmp_path / "model.onnx"
    g.save(path, external_data=True)
    assert path.stat().st_size < 1024
    assert_array_equal(run(path, x=normal(64)), run(g, x=normal(64)))
    assert_allclose(run_peer(onnx.load(path), [normal(64)])[0], run(g, x=normal(64)), 1e-4, 1e-4)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    g, x = with_input()
    g.output("y", x + normal(100000))
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(frit.Error, match="cannot write"):
            g.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]
    with pytest.raises(frit.Error, match="not a regular file"):
        g.save(tmp_path)


def test_ports_that_onnx_could_not_tell_apart_are_refused():
    g, x = with_input()
    g.output("x", -x)
    with pytest.raises(frit.Error, match=r'another name for one of .* "x"'):
        g.to_bytes()


def test_saving_leaves_the_graph_as_it_was():
    g, x = with_input([6])
    split = g.node("Split", x, [2, 2, 2])
    g.output("y", split.output())
    g.to_bytes()
    split.connect(1, [3, 3])
    assert run(g, x=normal(6)).shape == (3,)


def test_a_dtype_that_was_inferred_is_not_required_after_loading():
    g, x = with_input([2])
    g.output("y", repeat(2, x, lambda _, value: -value))
    loaded = frit.Graph.load(g.to_bytes())
    loaded.outputs["y"].node.connect(2, np.arange(3))
    assert loaded.outputs["y"].dtype == np.int64
