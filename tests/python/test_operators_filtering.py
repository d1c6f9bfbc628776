"""Operators whose sizes depend on data, and determinants."""

from typing import Any

import numpy as np
import pytest

from onnx_models import (
    BF16,
    FLOATS,
    LENGTHS,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_lengths,
    check_refused,
    check_with_peer,
    exact,
    name_of,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)


def sparse(dtype: Any, *shape: int) -> Array:
    return np.where(sample(np.bool_, *shape, seed=1), sample(dtype, *shape), np.zeros((), dtype))


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int64], ids=name_of)
def test_non_zero(dtype: Any) -> None:
    check_lengths(
        "NonZero",
        lambda n: [sparse(dtype, 2, n, 2)],
        np.nonzero,
        dtype=np.int64,
        lengths=[*LENGTHS, 1024, 1025, 50_000],
    )


def test_non_zero_at_the_extremes() -> None:
    special = np.array([0, -0.0, np.nan, 1e-45], np.float32)
    for session in sessions(one_node("NonZero", [special], symbolic=True)):
        for x in special, np.ones(9000, np.float32), np.zeros(9000, np.float32):
            assert_agrees(run(session, [x])[0], np.nonzero(x))
    for x in np.array(0.0), np.array(3.0):
        check(one_node("NonZero", [x]), [x], [np.zeros((0, int(x != 0)), np.int64)])
    for x in np.zeros((3, 0)), np.eye(3), sparse(np.float32, 32, 4096):
        check(one_node("NonZero", [x]), [x], [np.nonzero(x)])
    check(one_node("NonZero", [Fixed(special)]), [], [np.nonzero(special)])


@pytest.mark.parametrize(("axis", "dtype"), [(None, np.uint8), (0, BF16), (-1, np.float64)])
def test_compress(axis: int | None, dtype: Any) -> None:
    check_lengths(
        "Compress",
        lambda n: [sample(dtype, n + 1, n), sample(np.bool_, n)],
        lambda x, kept: np.compress(kept, x, axis),
        axis=axis,
    )


def test_compress_with_a_long_condition() -> None:
    x, fits, exceeds = np.arange(2), np.array([0, 1, 0], bool), np.array([0, 1, 1], bool)
    model = one_node("Compress", [x, fits])
    check(model, [x, fits], [[1]])
    check_refused(model, [x, exceeds], "is 2, out of range for an axis of size 2")


def unique(x: Array, axis: int | None, in_order: int) -> list[Array]:
    _, firsts, inverse, counts = np.unique(exact(x), True, True, True, axis)
    order = np.arange(len(firsts)) if in_order else np.argsort(firsts)
    return [
        np.take(x, firsts[order], axis),
        firsts[order],
        np.argsort(order)[inverse.ravel()],
        counts[order],
    ]


@pytest.mark.parametrize(
    ("dtype", "axis", "in_order"),
    [
        (np.float32, None, 1),
        (np.int64, None, 0),
        (np.int8, 1, 1),
        (BF16, -2, 0),
        (np.bool_, 1, 1),
        (np.uint64, 0, 1),
    ],
)
def test_unique(dtype: Any, axis: int | None, in_order: int) -> None:
    model = one_node(
        "Unique", [sample(dtype, 2, 1, 2)], symbolic=True, outputs=4, axis=axis, sorted=in_order
    )
    for session in sessions(model):
        for n in [*LENGTHS, 3000]:
            x = np.random.default_rng(n).choice(sample(dtype, 2 + n // 9), (2, n, 2))
            for actual, wanted in zip(run(session, [x]), unique(x, axis, in_order), strict=True):
                assert_agrees(actual, wanted)


def test_unique_special_values() -> None:
    x = np.array([np.nan, 0, -np.inf, -np.nan, -0.0, np.inf], np.float32)
    check(one_node("Unique", [x], outputs=4), [x], unique(x, None, 1))
    check(one_node("Unique", [x[:0]], outputs=4), [x[:0]], unique(x[:0], None, 1))


def detections(count: int, limit: int, overlap: float = 0.3) -> list[Array]:
    scores = np.round(sample(np.float32, 2, 3, count), 1)
    thresholds = np.array([[overlap], [-1]], np.float32)
    return [np.abs(sample(np.float32, 2, count, 4)), scores, np.array([limit]), *thresholds]


@pytest.mark.parametrize(("centred", "given"), [(0, 5), (1, 4), (0, 3)])
def test_non_max_suppression(centred: int, given: int) -> None:
    model = one_node(
        "NonMaxSuppression", detections(1, 1)[:given], symbolic=True, center_point_box=centred
    )
    for session in sessions(model):
        for count, limit in (0, 3), (1, 3), (40, 0), (40, -1), (40, 9), (500, 2**63 - 1):
            inputs = detections(count, limit)[:given]
            assert_agrees(run(session, inputs)[0], run_peer(model, inputs)[0])


def test_non_max_suppression_limits() -> None:
    inputs = detections(9, 3)
    check_with_peer(one_node("NonMaxSuppression", inputs[:2]), inputs[:2])
    check_with_peer(
        one_node("NonMaxSuppression", [*inputs[:2], *map(Fixed, inputs[2:])]), inputs[:2]
    )
    model = one_node("NonMaxSuppression", inputs, symbolic=True)
    check_refused(model, detections(9, 3, 1.5), "must be from 0 to 1")
    check_refused(model, [inputs[0][..., :3], *inputs[1:]], "a box has 3 values")


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_det(dtype: Any) -> None:
    check_lengths(
        "Det",
        lambda n: [sample(dtype, 3, n % 4, n, n)],
        np.linalg.det,
        lengths=[0, 1, 2, 3, 4, 7, 9],
    )


def test_det_pivots() -> None:
    x = np.array(
        [
            np.eye(4)[[1, 2, 3, 0]],
            np.ones((4, 4)),
            np.diag([1e300, 1e300, 1e-300, 1e-300]),
            np.diag([0, 1, np.nan, 1]),
        ]
    )
    check(one_node("Det", [x]), [x], [[-1, 0, 1, np.nan]])
    check_refused(one_node("Det", [x[:, :3]]), [x[:, :3]], "must be equal")
