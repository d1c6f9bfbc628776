"""Embeddings, bags of them, and their gradients."""

from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, computed, require
from frit.torch.sizes import Size, sizes_of
from frit.torch.table import maps

SUM, MEAN, MAX = range(3)


def _padding(index: int) -> dict[str, Any]:
    return {"padding_idx": index} if index != -1 else {}


@maps("embedding")
def embedding(b: Builder, table: Tensor, indices: Tensor, *_: object) -> Value:
    return b.op("IndexSelect", table, indices)


@maps("embedding_dense_backward")
def embedding_backward(
    b: Builder, grad: Value, indices: Tensor, rows: Size, padding: int, by_frequency: bool
) -> Value:
    attributes: dict[str, Any] = _padding(padding) | {"scale_grad_by_freq": by_frequency}
    return b.op("EmbeddingGrad", grad, indices, b.size(rows), **attributes)


def _counts(b: Builder, size: Size, places: Value, amounts: Value) -> Value:
    zeros = b.full(0, [size], torch.int64)
    return b.op("ScatterElements", zeros, places, amounts, reduction="add")


def _bags(b: Builder, indices: Tensor, offsets: Tensor) -> Value:
    """That of each index. One past the last offset of `include_last_offset` is in a further bag."""
    starts = b.cast(offsets, torch.int64)
    begun = _counts(b, indices.count + 1, starts, b.full(1, offsets.sizes, torch.int64))
    return b.part(b.op("CumSum", begun, b.size(0)), 0, 0, indices.count) - 1


def _is_listed(b: Builder, indices: Tensor, padding: int) -> Value:
    return ~b.op("Equal", b.cast(indices, torch.int64), b.size(padding))


def _of_bags(b: Builder, x: Value, bags: Value) -> Value:
    """The row of each index's bag, or zeros."""
    return b.op("Gather", b.op("Pad", x, b.ints([0, 1]), None, b.ints([0])), bags)


@maps("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    b: Builder,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    last_offset: bool = False,
    padding: int = -1,
) -> list[Value]:
    """The result; then each index's bag, the bags' sizes and the rows of the largest elements."""
    rows, (count, width) = b.cast(indices, torch.int64), b.sizes
    attributes = _padding(padding) | {"mode": ("sum", "mean", "max")[mode]}
    attributes["include_last_offset"] = last_offset
    made = b.op("EmbeddingBag", table, rows, b.cast(offsets, torch.int64), weights, **attributes)
    bags, listed = _bags(b, indices, offsets), _is_listed(b, indices, padding)
    lengths = _counts(b, count + 1, bags, b.cast(listed, torch.int64))
    largest = b.full(0, sizes_of(b.results[3]), torch.int64)
    if mode == MAX:
        members = b.op("Gather", table, rows)
        wins = b.op("Equal", members, _of_bags(b, made, bags)) | b.op("IsNaN", members)
        places = b.where(
            wins & b.column(listed), b.positions(indices.count, 1), b.size(indices.count)
        )
        first = b.full(indices.count, [count + 1, width], torch.int64)
        first = b.op("ScatterND", first, b.column(bags), places, reduction="min")
        largest = _of_bags(b, rows, b.part(first, 0, 0, count))
    kept = [b.part(x, 0, 0, sizes_of(b.results[i])[0]) for i, x in ((1, bags), (2, lengths))]
    return [made, *kept, largest]


@maps("_embedding_bag_backward")
def embedding_bag_backward(
    b: Builder,
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _: Tensor,
    lengths: Tensor,
    largest: Tensor,
    rows: Size,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int = -1,
) -> Value:
    require(not sparse and not by_frequency, "a sparse gradient, or one scaled by frequency")
    wide, members = b.wide(grad), b.column(b.wide(b.part(lengths, 0, 0, grad.sizes[0])))
    if mode == MAX:
        zeros, shares = b.full(0, b.sizes, computed(b.dtype)), b.where(members > 0, wide, 0)
        return b.op("ScatterElements", zeros, largest, shares, reduction="add")
    shares = _of_bags(b, wide / members if mode == MEAN else wide, _bags(b, indices, offsets))
    shares = shares if weights is None else shares * b.column(b.wide(weights))
    return embedding_backward(b, shares, indices, rows, padding, False)


@maps("_embedding_bag_per_sample_weights_backward")
def sample_weights_backward(
    b: Builder,
    grad: Tensor,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _: Tensor,
    mode: int,
    padding: int = -1,
) -> Value:
    shares = _of_bags(b, b.wide(grad), _bags(b, indices, offsets))
    sums = b.reduce("ReduceSum", shares * b.wide(b.op("Gather", table, indices)), [1], keep=False)
    return b.where(_is_listed(b, indices, padding), sums, 0)
