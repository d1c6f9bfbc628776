"""Operators that put elements at places that they compute, and the scatters' means."""

from fractions import Fraction
from typing import Any

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from onnx_models import (
    BF16,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    check_with_peer,
    is_float,
    name_of,
    one_node,
    run,
    sample,
    sessions,
)


def check_with_reference(op: str, cases: list[list[Any]], **options: Any) -> None:
    """With symbolic sizes for all cases, and static ones for the last."""
    for symbolic in True, False:
        model = one_node(op, cases[-1], symbolic=symbolic, opset=24, **options)
        reference = ReferenceEvaluator(model)
        for session in sessions(model):
            for inputs in cases if symbolic else cases[-1:]:
                feeds = {f"x{i}": x for i, x in enumerate(inputs) if not isinstance(x, Fixed)}
                assert_agrees(run(session, inputs)[0], reference.run(None, feeds)[0])


@pytest.mark.parametrize(
    ("axis", "index_type", "dtype"),
    [(-1, np.int64, np.float32), (0, np.float32, np.bool_), (1, np.uint8, np.float16)],
)
def test_one_hot(axis: int, index_type: Any, dtype: Any) -> None:
    indices = np.arange(-20, 22).reshape(2, 21).astype(index_type)
    values = np.array([0, 3]).astype(dtype)
    check_with_reference(
        "OneHot", [[indices[:, :n], np.array(n, index_type), values] for n in (0, 1, 17)], axis=axis
    )


@pytest.mark.parametrize("k", [0, -2, 5, 2**63 - 1])
def test_eye_like(k: int) -> None:
    x = sample(np.int8, 4, 19)
    model = one_node("EyeLike", [x], symbolic=True, k=k, dtype=onnx.TensorProto.FLOAT16)
    check(model, [x], [np.eye(4, 19, min(k, 19), np.float16)])


@pytest.mark.parametrize(("batch", "rest"), [(0, ()), (1, (17,))])
def test_reverse_sequence(batch: int, rest: tuple[int, ...]) -> None:
    x = sample(np.int16, 19, 19, *rest)
    inputs = [x, np.arange(19) * 7 % 20]
    for symbolic in False, True:
        check_with_peer(
            one_node(
                "ReverseSequence", inputs, symbolic=symbolic, batch_axis=batch, time_axis=1 - batch
            ),
            inputs,
        )


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 2]), ("circular", [18, 40])])
@pytest.mark.parametrize("axis", [1, -1])
def test_tensor_scatter(mode: str, starts: list[int], axis: int) -> None:
    cache = sample(np.float16, 2, 19, 19)
    cases = [[cache, np.take(-cache, range(n), axis), np.array(starts)] for n in (0, 1, 17)]
    check_with_reference("TensorScatter", cases, mode=mode, axis=axis)


def test_center_crop_pad() -> None:
    cases = [[sample(np.int32, n, 2, 20 - n), np.array([9, 12])] for n in (1, 8, 11, 12, 17)]
    check_with_reference("CenterCropPad", cases, axes=[-1, 0])
    inputs = [np.zeros((0, 3)), Fixed([2, 1])]
    check(one_node("CenterCropPad", inputs), inputs, [np.zeros((2, 1))])


@pytest.mark.parametrize(
    ("block", "dilations", "pads", "strides"),
    [
        ([3, 3], [1, 1], [1, 1], [1, 1]),
        ([2, 2], [1, 1], [0, 0], [2, 2]),
        ([3, 2], [1, 1], [2, 1], [2, 3]),
        ([2, 3], [2, 3], [1, 0], [2, 2]),
    ],
)
def test_col2im(
    block: list[int], dilations: list[int], pads: list[int], strides: list[int]
) -> None:
    for size, symbolic in ([8, 34], False), ([7, 19], True):
        columns = torch.nn.functional.unfold(
            torch.zeros(2, 3, *size), block, dilations, pads, strides
        )
        x = sample(np.float32, *columns.shape)
        expected = torch.nn.functional.fold(torch.tensor(x), size, block, dilations, pads, strides)
        inputs = [x, *map(np.array if symbolic else Fixed, (size, block))]
        model = one_node(
            "Col2Im", inputs, symbolic=symbolic, dilations=dilations, pads=pads * 2, strides=strides
        )
        check(model, inputs, [expected.numpy()])


def test_max_unpool() -> None:
    def case(n: int) -> list[Array]:
        return [sample(np.float16, n, 2, 3, 9), sample(np.uint8, n, 2, 3, 9).astype(np.int64) % 90]

    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 0, 1]}
    check_with_reference("MaxUnpool", [case(0), case(1), case(3)], **window)
    check_with_reference("MaxUnpool", [[*case(2), np.array([2, 2, 7, 19])]], **window)


def exact_mean(values: Array) -> Any:
    mean = sum(
        map(Fraction, values.astype(float if is_float(values.dtype) else object))
    ) / Fraction(len(values))
    return float(mean) if is_float(values.dtype) else mean // 1


@pytest.mark.parametrize("dtype", [BF16, np.float64, np.int8, np.int64, np.uint64], ids=name_of)
@pytest.mark.parametrize("op", ["ScatterElements", "ScatterND"])
def test_scatter_mean_does_not_overflow(op: str, dtype: Any) -> None:
    x, updates, rows = (
        sample(dtype, 4, 17),
        sample(dtype, 9, 17),
        np.array([0, 3, 3, 0, 3, 1, 3, 3, 0]),
    )
    if dtype == np.float64:
        updates[:, 0] = 1.5e308
    groups = [np.concatenate([x[row : row + 1], updates[rows == row]]) for row in range(4)]
    expected = np.array([[exact_mean(column) for column in group.T] for group in groups], dtype)
    inputs = [x, np.repeat(rows[:, None], 1 if op == "ScatterND" else 17, 1), updates]
    check(one_node(op, inputs, symbolic=True, opset=29, reduction="mean"), inputs, [expected])


ONES, PAIR = np.ones((2, 3, 2), np.float32), np.array([0, 1])


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("OneHot", [PAIR, np.array(-1), PAIR], {}, "cannot be negative"),
        ("OneHot", [PAIR, np.array(1), PAIR[:1]], {}, "has 1 elements; expected 2"),
        ("EyeLike", [ONES], {}, "expected rank 2"),
        ("ReverseSequence", [ONES, np.array([1, 3, 1])], {}, "position 1 .* is 3; expected 0 to 2"),
        ("ReverseSequence", [ONES, PAIR], {"batch_axis": 0}, "one must be 0 and the other 1"),
        ("TensorScatter", [ONES, ONES, PAIR], {}, "is 1; expected 0 to 0"),
        ("TensorScatter", [ONES, ONES, -PAIR], {"mode": "circular"}, "is -1"),
        ("TensorScatter", [ONES[:, :1], ONES], {}, "more than the cache's 1"),
        ("CenterCropPad", [ONES, Fixed(PAIR)], {}, "has 2 values; expected 3"),
        ("Col2Im", [ONES, Fixed([5]), Fixed([3])], {}, "2 columns, but the block has 3"),
        ("MaxUnpool", [ONES, np.full(ONES.shape, 18)], {"kernel_shape": [2]}, "18, out of range"),
        ("ScatterND", [ONES, PAIR[None], ONES[:1]], {}, "rank of the updates implies 1"),
        ("ScatterElements", [PAIR > 0, PAIR, PAIR > 0], {"reduction": "mean"}, "not bool"),
    ],
)
def test_errors(op: str, inputs: list[Any], options: dict[str, Any], message: str) -> None:
    check_refused(one_node(op, inputs, symbolic=True, opset=29, **options), inputs, message)
