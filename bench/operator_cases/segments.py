"""Reductions of segments and bags of rows, and their gradients, in the domain frit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operator_cases.case import (
    Call,
    Case,
    aten,
    backward,
    in_domain,
    node,
    normal,
    random,
    whole,
)

ROWS_IN_A_SEGMENT = 8
SCATTERED = {"Mean": "mean", "Max": "amax", "Min": "amin", "Prod": "prod"}
LINEAR = ("Sum", "Mean", "SqrtN")  # their gradients do not need the data


def reducer(kind: str, ids: Any, indices: Any = None) -> Callable[[Any], Any]:
    """PyTorch's reduction of the data. What follows from the ids alone is not timed."""
    ids = torch.tensor(ids)
    counts = ids.bincount()
    if kind == "SqrtN":
        total, factors = reducer("Sum", ids.numpy(), indices), counts.rsqrt()[:, None]
        return lambda data: total(data) * factors
    if indices is not None:
        rows, offsets = torch.tensor(indices), counts.cumsum(0) - counts
        if kind in ("Sum", "Mean", "Max"):
            return lambda data: functional.embedding_bag(rows, data, offsets, mode=kind.lower())
        dense = reducer(kind, ids.numpy())
        return lambda data: dense(data.index_select(0, rows))

    def reduce(data: Any) -> Any:
        result = data.new_zeros(len(counts), data.shape[1])
        if kind == "Sum":
            return result.index_add_(0, ids, data)
        places = ids[:, None].expand_as(data)
        return result.scatter_reduce_(0, places, data, SCATTERED[kind], include_self=False)

    return reduce


def with_gradient(
    name: str, kind: str, data: Any, ids: Any, indices: Any = None, *more: Any
) -> dict[str, Case]:
    same, count = reducer(kind, ids, indices), int(ids.max()) + 1
    places = [ids] if indices is None else [indices, ids]
    needed = [data] if kind not in LINEAR else [] if indices is None else [len(data)]
    forward = node(data, *places, *more).beside(lambda data, *_: same(data))
    gradient = node(normal(count, data.shape[1]), *places, *needed)
    if kind == "Sum" and indices is None:
        gradient = gradient.beside(lambda g, ids: g.index_select(0, ids))
    else:
        gradient = gradient.beside_prepared(lambda g, *_: backward(same, g, torch.tensor(data)))
    made = {name: forward, f"{name}Grad": gradient}
    if indices is not None:
        made[f"{name}WithNumSegments"] = replace(forward, inputs=(*forward.inputs, count))
    return made


def segments(r: int, c: int) -> dict[str, Case]:
    rows, width = 12 * r, c // 12
    count = rows // ROWS_IN_A_SEGMENT
    # Every segment has a row, because PyTorch fills empty ones in another way.
    unsorted = random.permutation(np.concatenate([np.arange(count), whole(count, rows - count)]))
    ids, indices, x = np.sort(unsorted), whole(rows, rows), normal(rows, width)
    made: dict[str, Case] = {}
    for kind in (*LINEAR, "Max", "Min", "Prod"):
        data = 1 + x / 10 if kind == "Prod" else x
        made |= with_gradient(f"Segment{kind}", kind, data, ids)
        made |= with_gradient(f"UnsortedSegment{kind}", kind, data, unsorted, None, count)
        made |= with_gradient(f"SparseSegment{kind}", kind, data, ids, indices)
    return in_domain("frit", made)


def embeddings(r: int, c: int) -> dict[str, Case]:
    words, width, count = 16 * r, c // 12, 12 * r
    table, indices = normal(words, width), whole(words, count)
    offsets = np.arange(0, count, ROWS_IN_A_SEGMENT)

    def bags(mode: str, table: Any, indices: Any, offsets: Any) -> Any:
        return functional.embedding_bag(indices, table, offsets, mode=mode)

    def of_bags(mode: str, g: Any, table: Any, *places: Any) -> Call:
        return backward(lambda table: bags(mode, table, *places), g, table)

    made = {
        "EmbeddingGrad": node(normal(count, width), indices, words).beside(
            partial(aten.embedding_dense_backward, padding_idx=-1, scale_grad_by_freq=False)
        )
    }
    for mode in ("sum", "mean", "max"):
        inputs = table, indices, offsets
        made[f"EmbeddingBag {mode}"] = node(*inputs, mode=mode).beside(partial(bags, mode))
        made[f"EmbeddingBagGrad {mode}"] = node(
            normal(len(offsets), width), *inputs, mode=mode
        ).beside_prepared(partial(of_bags, mode))
    return in_domain("frit", made)
