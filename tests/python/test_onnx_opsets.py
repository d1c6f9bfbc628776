"""Older opsets mean what they meant then. ONNX Runtime is the reference."""

from typing import Any

import numpy as np
import pytest

from onnx_models import Fixed, check, check_refused, check_with_peer, load, one_node, parse, sample

X = sample(np.float32, 2, 4, 1, 5)
CHANNELS = [Fixed(np.abs(sample(np.float32, 4, seed=seed))) for seed in range(4)]

OLD_NODES = [
    ("Squeeze", 11, [X], {"axes": [-2]}),
    ("Squeeze", 7, [X], {}),
    ("Unsqueeze", 11, [X], {"axes": [5, 0]}),
    ("ReduceSum", 11, [X], {"axes": [1, -1], "keepdims": 0}),
    ("ReduceMean", 17, [X], {"axes": [0]}),
    ("ReduceMax", 13, [X], {}),
    ("Slice", 9, [X], {"starts": [1, -3], "ends": [1000, -1], "axes": [1, 3]}),
    ("Slice", 9, [X], {"starts": [1], "ends": [2]}),
    ("Split", 11, [X], {"axis": 3, "split": [2, 3], "outputs": 2}),
    ("Split", 13, [X], {"axis": 1, "outputs": 2}),
    ("Clip", 10, [X], {"min": -1.0, "max": 0.5}),
    ("Clip", 10, [X], {"max": 0.5}),
    ("Pad", 10, [X], {"pads": [0, 1, 0, 2, 1, 0, 0, 0], "value": 1.5}),
    ("Pad", 10, [X], {"pads": [0, 1, 0, 2, 0, 0, 0, 1], "mode": "reflect"}),
    ("Dropout", 10, [X], {"ratio": 0.5}),
    ("BatchNormalization", 7, [X, *CHANNELS], {"spatial": 1}),
    ("Scatter", 9, [X[0, 0], np.array([[4, 0]]), X[1, 1, :, :2]], {"axis": 1}),
    *[
        (op, 11, [X], options)
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for options in ({}, {"axis": 0}, {"axis": 3}, {"axis": -1}, {"axis": -3})
    ],
]


@pytest.mark.parametrize(("op", "opset", "inputs", "options"), OLD_NODES)
def test_old_node(op: str, opset: int, inputs: Any, options: dict[str, Any]) -> None:
    check_with_peer(one_node(op, inputs, opset=opset, **options), inputs)


def test_the_mask_of_an_old_dropout_has_the_type_of_the_data() -> None:
    check(one_node("Dropout", [X], opset=7, outputs=2), [X], [X, np.ones_like(X)])


@pytest.mark.parametrize("dtype", [np.int64, np.int8, np.float32])
@pytest.mark.parametrize(("opset", "hot"), [(9, [3, 3, 0, 2, 3]), (11, [0, 2, 0, 2, 3])])
def test_one_hot_counts_from_the_end_since_opset_11(dtype: Any, opset: int, hot: list[int]) -> None:
    inputs = [np.array([-3, -1, 0, 2, 3], dtype), Fixed(3), Fixed(np.float32([0, 1]))]
    check(one_node("OneHot", inputs, opset=opset), inputs, [np.eye(4, 3, dtype=np.float32)[hot]])


def test_an_old_softmax_on_the_last_axis_is_a_plain_one() -> None:
    old, new = (load(one_node("Softmax", [X], symbolic=True, axis=3, opset=n)) for n in (11, 13))
    assert old.plan(loops=True)["tasks"] == new.plan(loops=True)["tasks"]


def test_an_old_softmax_of_an_empty_batch() -> None:
    check(one_node("Softmax", [X], symbolic=True, axis=2, opset=11), [X[:0]], [X[:0]])


def test_subgraphs_are_upgraded() -> None:
    graph = """g (bool c, float[3] x) => (float[?,?] y) {
        y = If(c) <then_branch = yes () => (float[1,3] a) { a = Unsqueeze<axes=[0]>(x) },
                   else_branch = no () => (float[3,1] b) { b = Unsqueeze<axes=[1]>(x) }>
    }"""
    check_with_peer(parse(graph, opset=11), [np.array(False), sample(np.float32, 3)])


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "options", "message"),
    [
        ("Dropout", 6, [X], {}, "only is_test=1 is supported"),
        ("Relu", 1000, [X], {}, "uses opset 1000"),
        ("Squeeze", 13, [X], {"axes": [2]}, 'there is no attribute "axes"'),
        ("Split", 13, [X], {"axis": 3, "outputs": 2}, "size 5 cannot be split into 2 equal parts"),
        ("BatchNormalization", 7, [X, *CHANNELS], {"spatial": 0}, "spatial=0 is not supported"),
        ("BatchNormalization", 9, [X, *CHANNELS], {"outputs": 5}, "but it gives 1"),
    ],
)
def test_refused(op: str, opset: int, inputs: Any, options: dict[str, Any], message: str) -> None:
    check_refused(one_node(op, inputs, opset=opset, **options), inputs, message)
