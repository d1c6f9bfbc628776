"""Gathers and scatters."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, computed, require
from frit.torch.layouts import inverse
from frit.torch.operators.elementwise import apply
from frit.torch.sizes import Size
from frit.torch.table import maps


def never_negative(b: Builder, indices: Value, size: Size) -> Value:
    """Frit would count a negative index from the end, where PyTorch refuses it."""
    whole = b.cast(indices, torch.int64)
    return b.where(whole < 0, whole - b.size(size), whole)


def summed_into(b: Builder, sizes: Sequence[Size], axis: int, places: Value, x: Value) -> Value:
    """Adds the slices of `x`, which is wide, to those of zeros that a row of `places` names."""
    order = [axis, *(other for other in range(len(sizes)) if other != axis)]
    zeros = b.full(0, [sizes[other] for other in order], computed(b.dtype))
    made = b.op("ScatterND", zeros, b.column(places), b.permute(x, order), reduction="add")
    return b.permute(made, inverse(order))


@maps("index_select")
def index_select(b: Builder, x: Tensor, dim: int, indices: Tensor) -> Value:
    sizes = x.sizes or (1,)
    row = b.reshape(indices, [indices.count])
    return b.reshape(b.op("IndexSelect", b.reshape(x, sizes), row, axis=dim), b.sizes)


@maps("gather")
def gather(b: Builder, x: Tensor, dim: int, indices: Tensor, **_: object) -> Value:
    if indices.count == 0:  # whatever its rank
        return b.full(0, b.sizes, x.type)
    sizes = x.sizes or (1,)
    places = b.reshape(never_negative(b, indices, sizes[dim]), indices.sizes or (1,))
    return b.reshape(b.op("GatherElements", b.reshape(x, sizes), places, axis=dim), b.sizes)


def _scatter(
    reduction: str, b: Builder, x: Tensor, dim: int, indices: Tensor, source: Any
) -> Value:
    if indices.count == 0:
        return x
    sizes, wanted = x.sizes or (1,), indices.sizes or (1,)
    dtype = x.type if reduction == "none" else computed(x.type)
    if isinstance(source, Tensor) and source.rank:
        updates = b.op("Slice", b.cast(source, dtype), b.ints([0] * len(wanted)), b.ints(wanted))
    else:
        updates = b.full(source, wanted, dtype)
    places = b.reshape(never_negative(b, indices, sizes[dim]), wanted)
    target = b.reshape(b.cast(x, dtype), sizes)
    made = b.op("ScatterElements", target, places, updates, axis=dim, reduction=reduction)
    return b.reshape(made, x.sizes)


maps("scatter.src scatter.value")(partial(_scatter, "none"))
maps("scatter_add")(partial(_scatter, "add"))
REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


@maps("scatter.reduce scatter.value_reduce")
def scatter_combining(b: Builder, *arguments: Any, reduce: str) -> Value:
    return _scatter(reduce[:3], b, *arguments)


@maps("scatter_reduce.two")
def scatter_reduce(
    b: Builder,
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Value:
    """Without `include_self`, a place that is named starts from what leaves the result as it is."""
    start = x
    if not include_self:
        neutral = {"sum": 0, "mean": 0, "prod": 1}.get(reduce, source)
        start = Tensor.of(_scatter("none", b, x, dim, indices, neutral), x.example)
    made = _scatter(REDUCTIONS[reduce], b, start, dim, indices, source)
    if reduce != "mean":
        return made
    counts = Tensor.of(b.full(include_self, x.sizes, torch.int64), x.example, torch.int64)
    divisor = b.wide(b.op("Max", _scatter("add", b, counts, dim, indices, 1), b.size(1)))
    return b.wide(made) / divisor if x.type.is_floating_point else made // divisor


@maps("nonzero")
def nonzero(b: Builder, x: Tensor) -> Value:
    places = b.permute(b.op("NonZero", b.reshape(x, x.sizes or [1])), [1, 0])
    return places if x.rank else b.part(places, 1, 0, 0)


def _flat(b: Builder, x: Value, sizes: Sequence[Size]) -> Value:
    return b.reshape(b.expand(x, sizes), [math.prod(sizes)])


def _broadcast(*tensors: Tensor) -> list[Size]:
    rank = max(each.rank for each in tensors)
    padded = [(1,) * (rank - each.rank) + each.sizes for each in tensors]
    return [next((n for n in sizes if n != 1), 1) for sizes in zip(*padded, strict=True)]


@maps("masked_select")
def masked_select(b: Builder, x: Tensor, mask: Tensor) -> Value:
    return b.op("Compress", *(_flat(b, each, _broadcast(x, mask)) for each in (x, mask)), axis=0)


def _turns(b: Builder, mask: Value) -> Value:
    """Counts the true elements of a row from 1; 0 for the others."""
    return b.where(mask, b.op("CumSum", b.cast(mask, torch.int64), b.size(0)), 0)


@maps("masked_scatter")
def masked_scatter(b: Builder, x: Tensor, mask: Tensor, source: Tensor) -> Value:
    turns = b.reshape(_turns(b, _flat(b, mask, b.sizes)), b.sizes)
    row = b.op("Pad", b.reshape(source, [source.count]), b.ints([1, 0]))
    return b.where(mask, b.op("Gather", row, turns), x)


@maps("masked_scatter_backward")
def masked_scatter_backward(b: Builder, grad: Tensor, mask: Tensor, sizes: list[Size]) -> Value:
    turns, count = _turns(b, _flat(b, mask, grad.sizes)), math.prod(b.sizes) + 1
    row = b.op("ScatterElements", b.full(0, [count], grad.type), turns, _flat(b, grad, grad.sizes))
    return b.reshape(b.part(row, 0, 1, count), sizes)


def _is_mask(indices: Tensor | None) -> bool:
    return indices is not None and indices.type in (torch.bool, torch.uint8)


class _Lookup:
    """NumPy's indexing by tensors: they pick from the leading axes of `x` in this `order`."""

    def __init__(self, b: Builder, x: Tensor, indices: list[Tensor | None]) -> None:
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        if any(map(_is_mask, given.values())):
            require(len(given) == 1, "a mask among several indices")
            ((first, mask),) = given.items()
            require(mask.rank, "a mask without axes")
            given = dict.fromkeys(range(first, first + mask.rank), mask)
            self.places = nonzero(b, mask)
            shape = [b.measure(self.places, 0)]
        else:
            shape = _broadcast(*given.values())
            columns = (b.expand(b.cast(each, torch.int64), shape) for each in given.values())
            self.places = b.op("Concat", *(b.reshape(i, [*shape, 1]) for i in columns), axis=-1)
        rank = len(shape)
        self.order = [*given, *(axis for axis in range(x.rank) if axis not in given)]
        self.sizes = [*shape, *(x.sizes[axis] for axis in self.order[len(given) :])]
        # The axes of the indices take the place of those that they index, if these adjoin.
        before = min(given) if max(given) - min(given) < len(given) else 0
        self.to_result = [
            *range(rank, rank + before),
            *range(rank),
            *range(rank + before, len(self.sizes)),
        ]


@maps("index.Tensor _unsafe_index.Tensor")
def index(b: Builder, x: Tensor, indices: list[Tensor | None]) -> Value:
    *skipped, last = indices
    if last is not None and last.type == torch.int64 and all(each is None for each in skipped):
        return b.op("Gather", x, last, axis=len(skipped))
    lookup = _Lookup(b, x, indices)
    return b.permute(b.op("GatherND", b.permute(x, lookup.order), lookup.places), lookup.to_result)


@maps("index_put _unsafe_index_put")
def index_put(
    b: Builder, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool = False
) -> Value:
    *skipped, mask = indices
    if mask is not None and _is_mask(mask) and not any(each is not None for each in skipped):
        inner = x.rank - len(skipped) - mask.rank
        if values.count == 1:  # which needs no count of the chosen
            chosen = b.reshape(b.cast(mask, torch.bool), [*mask.sizes, *[1] * inner])
            value = b.reshape(b.cast(values, x.type), [])
            return b.where(chosen, apply("Add", b, x, value) if accumulate else value, x)
    lookup = _Lookup(b, x, indices)
    sizes = [lookup.sizes[axis] for axis in lookup.to_result]
    dtype = computed(x.type) if accumulate else x.type
    updates = b.expand(
        b.reshape(b.cast(values, dtype), values.sizes[-len(sizes) :] if sizes else ()), sizes
    )
    updates = b.permute(updates, inverse(lookup.to_result))
    reduction = "add" if accumulate else "none"
    target = b.permute(b.cast(x, dtype), lookup.order)
    made = b.op("ScatterND", target, lookup.places, updates, reduction=reduction)
    return b.permute(made, inverse(lookup.order))
