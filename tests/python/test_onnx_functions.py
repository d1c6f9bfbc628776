"""A model's own functions, sparse tensors, and opsets before 7."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import frit
from onnx_models import check, load, one_node, run, sample

X = sample(np.float32, 2, 3, 4)


def with_functions(text):
    imports = '"": 21, "own": 1'
    text = text.replace("FUNCTION", f'<domain: "own", opset_import: [{imports}]>')
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {text}")


NESTED = with_functions("""
    g (float[2,3,4] x, bool c) => (y, z) {
        y = own.Twice<slope = 0.5>(x, c)
        z, unused = own.Leak(x)
    }
    FUNCTION Twice <slope> (a, c) => (b) {
        low = Constant<value_float = -0.125>()
        t, _ = own.Leak<alpha: float = @slope>(a, low)
        b = If(c) <then_branch = yes () => (p) { p = LeakyRelu<alpha: float = @slope>(t) },
                   else_branch = no () => (q) { q = Neg(t) }>
    }
    FUNCTION Leak <alpha: float = 0.25> (a, floor) => (b, a) {
        t = LeakyRelu<alpha: float = @alpha>(a)
        b = Clip(t, floor)
    }""")


def leaky(x, slope):
    return np.where(x < 0, np.float32(slope) * x, x)


@pytest.mark.parametrize("condition", [False, True])
def test_functions_nest_and_pass_on_attributes_defaults_and_open_inputs(condition):
    inner = np.maximum(leaky(X, 0.5), np.float32(-0.125))
    wanted = [leaky(inner, 0.5) if condition else -inner, leaky(X, 0.25)]
    check(NESTED, [X, np.array(condition)], wanted)
    saved = onnx.load_from_string(frit.Graph.load(NESTED.SerializeToString()).to_bytes())
    check(saved, [X, np.array(condition)], wanted)


def test_a_function_has_its_own_opset_and_overloads():
    model = with_functions("""
        g (float[2,3,4] x) => (y, z) { y = own.F:old(x) z = own.F(x) }
        <domain: "own", overload: "old", opset_import: ["": 11]>
        F (a) => (b) { b = ReduceSum<axes = [1]>(a) }
        FUNCTION F (a) => (b) { b = Neg(a) }""")
    check(model, [X], [X.sum(1, keepdims=True), -X])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{ y = own.F(x) } FUNCTION F (a) => (b) { b = own.F(a) }", "calls itself"),
        ("{ y = own.F(x, x) } FUNCTION F (a) => (b) { b = Neg(a) }", "its function only 1 and 1"),
        ("{ y = own.F(x) } FUNCTION F (a) => (b) { b = Add(a, x) }", 'input "x" is not'),
        ("{ y = own.F(x) } FUNCTION F (a) => (b) { b = Not(a) }", 'node "F_0/Not"'),
        ("{ y = Elu<alpha: float = @other>(x) }", "but is in none"),
    ],
)
def test_a_function_that_is_wrong(text, message):
    with pytest.raises(frit.Error, match=message):
        load(with_functions(f"g (float[2] x) => (y) {text}"))


def sparse(indices):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [3, 4])


@pytest.mark.parametrize("indices", [[1, 10], [[0, 1], [2, 2]]])
@pytest.mark.parametrize("as_node", [False, True])
def test_sparse_tensors(indices, as_node):
    model = with_functions("g (float[2,3,4] x) => (y) { y = Add(x, w) }")
    if as_node:
        model.graph.node.append(
            helper.make_node("Constant", [], ["w"], sparse_value=sparse(indices))
        )
    else:
        model.graph.sparse_initializer.append(sparse(indices))
    dense = np.zeros((3, 4), np.float32)
    dense[0, 1], dense[2, 2] = 5, 7
    check(model, [X], [X + dense])


@pytest.mark.parametrize(
    ("indices", "message"),
    [([1, 12], "index 12 is out of range"), ([[0, 4], [1, 1]], "index 4"), ([1], "are not i64")],
)
def test_a_sparse_tensor_that_is_wrong(indices, message):
    model = with_functions("g (float[2,3,4] x) => (y) { y = Add(x, w) }")
    model.graph.sparse_initializer.append(sparse(indices))
    with pytest.raises(frit.Error, match=f'sparse tensor "w".*{message}'):
        load(model)


ROW = sample(np.float32, 3)


@pytest.mark.parametrize(
    ("kind", "opset", "inputs", "attributes", "wanted"),
    [
        ("Add", 6, [X, ROW], {"broadcast": 1, "axis": 1}, X + ROW[:, None]),
        ("Mul", 6, [X, X[0]], {"broadcast": 1}, X * X[0]),
        ("PRelu", 6, [X, ROW], {}, np.where(X < 0, X * ROW[:, None], X)),
        ("Relu", 1, [X], {"consumed_inputs": [0]}, np.maximum(X, 0)),
        ("Concat", 1, [X, X], {}, np.concatenate([X, X], 1)),
        ("Reshape", 1, [X], {"shape": [0, -1]}, X.reshape(2, 12)),
        ("Dropout", 6, [X], {"is_test": 1, "ratio": 0.5}, X),
        ("TopK", 9, [X], {"k": 2}, -np.sort(-X)[..., :2]),
    ],
)
def test_the_first_opsets(kind, opset, inputs, attributes, wanted):
    model = one_node(kind, inputs, opset=opset, **attributes)
    np.testing.assert_array_equal(run(load(model), inputs)[0], wanted)
