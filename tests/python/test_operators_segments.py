"""Segment reductions, embedding bags and their gradients, against PyTorch."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.nn import functional

from autograd import check_cases, differentiate, tensor
from onnx_models import BF16, Fixed, check_refused, one_node, sample

F32 = np.float32
COMBINERS = {
    "Sum": lambda rows: rows.sum(0),
    "Mean": lambda rows: rows.mean(0),
    "SqrtN": lambda rows: rows.sum(0) / len(rows) ** 0.5,
    "Max": lambda rows: rows.amax(0),
    "Min": lambda rows: rows.amin(0),
    "Prod": lambda rows: rows.prod(0),
}


def reduce_segments(data, name, ids, count, indices=None, empty=0.0):
    rows = data if indices is None else data[indices]
    nothing = data.sum(0) * 0 + (1 if name == "Prod" else empty)
    parts = [COMBINERS[name](rows[ids == s]) if s in ids else nothing for s in range(count)]
    return torch.stack(parts) if parts else data[:0]


@pytest.mark.parametrize("name", COMBINERS)
@pytest.mark.parametrize(
    ("pattern", "dtype"),
    [
        ("Segment{}", np.float64),
        ("UnsortedSegment{}", F32),
        ("SparseSegment{}", F32),
        ("SparseSegment{}WithNumSegments", np.float16),
    ],
)
def test_segments(pattern, dtype, name):
    sparse, unsorted = "Sparse" in pattern, "Unsorted" in pattern
    counted, linear = unsorted or "With" in pattern, name in ("Sum", "Mean", "SqrtN")
    empty = {"Max": -1, "Min": 1}.get(name, 0) * unsorted * float(np.finfo(dtype).max)
    forward, backward = [], []
    for width, ids in [(17, [1, 1, 1, 3, 4, 4]), (67, [0] * 5), (1, [2]), (8, []), (0, [0, 1])]:
        ids = np.int32(ids)
        count = ids.max(initial=-1) + 1 + 2 * (counted and width != 67)
        if unsorted:
            ids = np.int32([*ids[::2], -1, *ids[1::2]])
        # Whole numbers, so that there are ties and zeros.
        data = np.round(sample(dtype, 4 if sparse else len(ids), width))
        picks = [sample(np.int64, len(ids)) % 4] if sparse else []
        result, gradient, slopes = differentiate(
            partial(reduce_segments, name=name, ids=ids, count=count, empty=empty)
            if not sparse
            else partial(reduce_segments, name=name, ids=ids, count=count, indices=picks[0]),
            data,
        )
        forward.append(([data, *picks, ids, *[np.array(count)] * counted], [result]))
        last = [np.array(4)] * sparse if linear else [data]
        backward.append(([gradient, *picks, ids, *last], [slopes]))
    op = "frit." + pattern.format(name)
    check_cases(op, forward, dtype)
    check_cases(op.removesuffix("WithNumSegments") + "Grad", backward, dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, BF16])
def test_unsorted_ids_span_axes_and_empty_segments_give_the_lowest_value(dtype):
    data, ids = sample(dtype, 2, 3, 19), np.int64([[0, 2, -5], [2, 2, 0]])
    lowest = ml_dtypes.finfo(dtype).min if dtype == BF16 else np.iinfo(dtype).min
    wanted = [data[ids == 0].max(0), np.full(19, lowest, dtype), data[ids == 2].max(0)]
    cases = [
        ([data, ids, np.array(3)], [wanted]),
        ([data, -1 - ids**2, np.array(0)], [data[0, :0]]),
    ]
    check_cases("frit.UnsortedSegmentMax", cases, dtype)


def test_the_gradient_has_the_axes_of_the_ids():
    grad, ids = sample(F32, 3, 9), np.int64([[0, 2, -5], [2, 1, 0]])
    wanted = grad[np.maximum(ids, 0)] * (ids >= 0)[..., None]
    check_cases("frit.UnsortedSegmentSumGrad", [([grad, ids], [wanted])], F32, symbolic=False)


def bag(table, weights=None, *, indices, offsets, **options):
    return functional.embedding_bag(
        tensor(indices), table, tensor(offsets), per_sample_weights=weights, **options
    )


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("offsets", "options", "dtype"),
    [
        ([0, 0, 3, 4, 12], {}, F32),
        ([0, 1, 7, 7, 12], {"include_last_offset": True, "padding_idx": -2}, F32),
        (None, {"padding_idx": 1}, np.float16),
    ],
)
def test_bags(mode, offsets, options, dtype):
    indices = np.int64([3, 1, 1, 0, 4, 3, 2, 0, 0, 1, 3, 4])
    offsets, indices = (
        (None, indices.reshape(4, 3)) if not offsets else (np.int64(offsets), indices)
    )
    weights = [sample(dtype, *indices.shape)] * (mode == "sum")
    forward, backward = [], []
    for width in 17, 67, 1:
        table = np.round(sample(dtype, 5, width))
        function = partial(bag, indices=indices, offsets=offsets, mode=mode, **options)
        result, gradient, *slopes = differentiate(function, table, *weights)
        forward.append(([table, indices, offsets, *weights], [result]))
        backward.append(([gradient, table, indices, offsets, *weights], slopes))
    for symbolic, count in (True, 3), (False, 1):
        common = {"symbolic": symbolic, "mode": mode, **options}
        check_cases("frit.EmbeddingBag", forward[:count], dtype, **common)
        check_cases("frit.EmbeddingBagGrad", backward[:count], dtype, 16, **common)


def test_indices_outside_all_bags_count_for_nothing():
    table, indices, grad = sample(F32, 3, 9), np.int32([2, 0, 1]), sample(F32, 1, 9)
    offsets, zeros = np.int32([0, 2]), np.zeros_like(table)
    forward = [
        ([table, indices, offsets], [[(table[2] + table[0]) / 2]]),
        ([table, indices[:0], offsets * 0], [zeros[:1]]),
    ]
    backward = [
        ([grad, table, indices, offsets], [grad * [[0.5], [0], [0.5]]]),
        ([grad[:0], table, indices, offsets[:1]], [zeros]),
    ]
    check_cases("frit.EmbeddingBag", forward, F32, include_last_offset=1)
    check_cases("frit.EmbeddingBagGrad", backward, F32, include_last_offset=1)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [({}, BF16), ({"padding_idx": 2}, F32), ({"padding_idx": -1, "scale_grad_by_freq": True}, F32)],
)
def test_the_gradient_of_a_lookup(options, dtype):
    cases = []
    for rows, width in (3, 17), (9, 67), (0, 8):
        indices = sample(np.int64, rows, 4) % 7
        _, gradient, slopes = differentiate(
            partial(functional.embedding, tensor(indices), **options), sample(dtype, 7, width)
        )
        cases.append(([gradient, indices, np.array(7)], [slopes]))
    check_cases("frit.EmbeddingGrad", cases, dtype, **options)


@pytest.mark.parametrize(
    ("op", "integers", "attributes", "message"),
    [
        ("SegmentSum", [[0, 2, 1]], {}, "position 2 is 1, after 2"),
        ("SegmentMax", [[0, 1]], {}, "must be equal"),
        ("UnsortedSegmentSum", [[0, 2, 1], 2], {}, "id at position 1 is 2, out of range for 2"),
        ("UnsortedSegmentSum", [[0, 0, 0], -1], {}, '"num_segments" is -1'),
        ("SparseSegmentProd", [[0, 3], [0, 0]], {}, "index at position 1 is 3"),
        ("SparseSegmentSumWithNumSegments", [[0], [9], 9], {}, "id is 9, but there are 9"),
        ("SparseSegmentSumGrad", [[5], [0], 5], {}, "index at position 0 is 5"),
        ("SegmentMeanGrad", [[0, 3]], {}, "id at position 1 is 3"),
        ("EmbeddingBag", [[0, 3], [0]], {}, "index at position 1 is 3"),
        ("EmbeddingBag", [[0, 1], [1]], {}, "offset at position 0 is 1"),
        ("EmbeddingBag", [[0, 1], [0, 2, 1]], {}, "offset at position 1 is 2"),
        ("EmbeddingBag", [[0, 1], [0, 10**9]], {}, "offset at position 1 is 1000000000"),
        ("EmbeddingBag", [[0, 1], [0]], {"padding_idx": 3}, "padding_idx is 3"),
        ("EmbeddingGrad", [[0, -1, 1], 2], {}, "index at position 1 is -1"),
        ("EmbeddingGrad", [[0, 0, 0], 0], {}, "out of range for 0 rows"),
    ],
)
def test_bad_segments(op, integers, attributes, message):
    inputs = [sample(F32, 3, 5), *map(np.array, integers)]
    check_refused(one_node(f"frit.{op}", inputs, **attributes), inputs, message)


@pytest.mark.parametrize("ids", [[0, 2**40, 1], [0, 1, 2**40], [-(2**40), 0, 1], [0, 2, 1]])
def test_constant_ids_are_checked_before_they_are_used(ids):
    """Finding where segments start needs no input, so it could be done on loading."""
    data = sample(F32, 3, 5)
    fixed = [Fixed(np.int64(each)) for each in ([0, 1, 2], ids, 4)]
    model = one_node("frit.SparseSegmentSumWithNumSegments", [data, *fixed])
    check_refused(model, [data], "segment id")
