"""A saved graph names the lowest opset that has what it uses. onnx.checker is the reference."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import frit
from onnx_models import BF16, Fixed, check, load, one_node, run, sample

F32 = np.float32
X, HEADS, TOKENS = sample(F32, 2, 2), sample(F32, 1, 2, 2, 2), sample(F32, 1, 2, 4)
NARROW, WHOLE, ROWS = X.astype(BF16), np.ones((2, 2), np.int32), np.zeros((2, 1), np.int64)
LINEAR = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}


def saved(op, inputs, attributes):
    g = frit.Graph()
    given = [
        x.value if isinstance(x, Fixed) else g.input(f"x{i}", x.dtype, x.shape)
        for i, x in enumerate(inputs)
    ]
    g.output("y", g.op(op, *given, **attributes))
    return checked(g)


def checked(graph):
    model = onnx.load_from_string(graph.to_bytes())
    onnx.checker.check_model(model, full_check=True)
    return model


def onnx_import(model):
    (found,) = (used for used in model.opset_import if not used.domain)
    return found


@pytest.mark.parametrize(
    ("opset", "op", "inputs", "attributes"),
    [
        (25, "Cast", [X], {"to": TensorProto.INT2}),
        (25, "Transpose", [WHOLE.astype(ml_dtypes.uint2)], {}),
        (25, "Attention", [HEADS] * 3, {"left_window_size": 1}),
        (25, "Attention", [HEADS] * 3, {"right_window_size": 1}),
        (26, "CumProd", [X, Fixed(np.array(0))], {}),
        (27, "Range", [np.array(1, np.float16)] * 3, {}),
        (27, "Range", [np.array(1, F32)] * 3, {"stash_type": 1}),
        (27, "LinearAttention", [TOKENS] * 3, LINEAR),
        (27, "CausalConvWithState", [TOKENS, sample(F32, 2, 1, 2)], {}),
        (28, "Cast", [X], {"to": TensorProto.FLOAT6E2M3}),
        (28, "Einsum", [NARROW], {"equation": "ij->j"}),
        (28, "Compress", [NARROW, np.array([True, False])], {"axis": 0}),
        (28, "ReverseSequence", [NARROW, np.array([1, 2])], {}),
        (28, "Unique", [NARROW], {}),
        (28, "OneHot", [ROWS, np.array(2), NARROW[0]], {}),
        (28, "BitShift", [WHOLE, WHOLE], {"direction": "LEFT"}),
        (28, "Celu", [X.astype(np.float64)], {}),
        (28, "OptionalHasElement", [NARROW], {}),
        (28, "SpaceToDepth", [HEADS], {"blocksize": 2, "mode": "CRD"}),
        (29, "GatherND", [X, WHOLE], {}),
        (29, "ScatterND", [X, WHOLE, X[0]], {}),
        (29, "Gemm", [HEADS, X], {}),
        (29, "MeanVarianceNormalization", [HEADS], {"epsilon": 0.5}),
        (29, "LinearAttention", [TOKENS] * 3, {**LINEAR, "v_num_heads": 2}),
        (29, "CausalConvWithState", [TOKENS, sample(F32, 2, 1, 2)], {"dilation": 2}),
    ],
)
def test_the_opset_before_lacks_the_form(opset, op, inputs, attributes):
    model = saved(op, inputs, attributes)
    assert onnx_import(model).version == opset
    onnx_import(model).version -= 1
    with pytest.raises((onnx.checker.ValidationError, onnx.shape_inference.InferenceError)):
        onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize(
    ("opset", "op", "inputs", "attributes"),
    [
        (24, "ScatterND", [X, ROWS, X], {"reduction": "max"}),
        (24, "GatherND", [WHOLE, ROWS], {}),
        (24, "Gemm", [X, X], {}),
        (24, "Celu", [X], {}),
        (24, "Mod", [X, X], {"fmod": 1}),
        (24, "Mod", [WHOLE, WHOLE], {}),
        (28, "Mod", [X, X], {}),
        (29, "ScatterND", [X, ROWS, X], {"reduction": "mean"}),
        (29, "ScatterElements", [X, WHOLE, X], {"reduction": "mean"}),
        (29, "HammingWindow", [np.array(4)], {}),
    ],
)
def test_forms_that_the_checker_does_not_tell_apart(opset, op, inputs, attributes):
    assert onnx_import(saved(op, inputs, attributes)).version == opset


@pytest.mark.parametrize(
    ("dtype", "version"),
    [("INT4", 10), ("FLOAT4E2M1", 11), ("FLOAT8E8M0", 12), ("UINT2", 13), ("FLOAT6E3M2", 14)],
)
def test_the_format_is_one_that_has_the_dtype(dtype, version):
    assert saved("Cast", [X], {"to": getattr(TensorProto, dtype)}).ir_version == version


@pytest.mark.parametrize(
    ("op", "attributes", "count"),
    [
        ("DynamicQuantizeLinear", {}, 3),
        ("LinearClassifier", {"coefficients": [1.0] * 4, "classlabels_ints": [0, 1]}, 2),
    ],
)
def test_outputs_that_onnx_requires_are_saved(op, attributes, count):
    assert len(saved(op, [X], attributes).graph.node[0].output) == count


def test_an_edit_raises_the_opset_of_a_loaded_graph():
    g = frit.Graph.load(one_node("ScatterND", [X, ROWS, X], opset=18).SerializeToString())
    assert onnx_import(checked(g)).version == 18
    g.nodes[0].attributes["reduction"] = "mean"
    assert onnx_import(checked(g)).version == 29


def test_an_old_hamming_window_is_saved_without_coefficients():
    old = one_node("HammingWindow", [Fixed(9)], opset=17)
    model = checked(frit.Graph.load(old.SerializeToString()))
    assert onnx_import(model).version == 18
    check(model, [], run(load(old), []))
