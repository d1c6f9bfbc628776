"""Gathers and scatters."""

from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.layouts import inverse
from frit.torch.sizes import Size
from frit.torch.table import maps


def never_negative(b: Builder, indices: Value, size: Size) -> Value:
    """Frit would count a negative index from the end, where PyTorch refuses it."""
    whole = b.cast(indices, torch.int64)
    return b.where(whole < 0, whole - b.size(size), whole)


@maps("embedding")
def embedding(b: Builder, table: Tensor, indices: Tensor, *_: object) -> Value:
    return b.op("Gather", table, never_negative(b, indices, table.sizes[0]))


@maps("embedding_dense_backward")
def embedding_backward(
    b: Builder, grad: Tensor, indices: Tensor, rows: Size, padding: int, by_frequency: bool
) -> Value:
    attributes: dict[str, Any] = {"padding_idx": padding} if padding >= 0 else {}
    return b.op(
        "EmbeddingGrad", grad, indices, b.size(rows), scale_grad_by_freq=by_frequency, **attributes
    )


@maps("index_select")
def index_select(b: Builder, x: Tensor, dim: int, indices: Tensor) -> Value:
    sizes = x.sizes or (1,)
    row = b.reshape(never_negative(b, indices, sizes[dim]), [indices.count])
    return b.reshape(b.op("Gather", b.reshape(x, sizes), row, axis=dim), b.sizes)


@maps("gather")
def gather(b: Builder, x: Tensor, dim: int, indices: Tensor, **_: object) -> Value:
    sizes = x.sizes or (1,)
    places = b.reshape(never_negative(b, indices, sizes[dim]), indices.sizes or (1,))
    return b.reshape(b.op("GatherElements", b.reshape(x, sizes), places, axis=dim), b.sizes)


def _scatter(
    b: Builder, x: Tensor, dim: int, indices: Tensor, source: Any, reduction: str
) -> Value:
    if indices.count == 0:
        return x
    sizes, wanted = x.sizes or (1,), indices.sizes or (1,)
    if isinstance(source, Tensor) and source.rank:
        updates = b.op("Slice", source, b.ints([0] * len(wanted)), b.ints(wanted))
    else:
        updates = b.expand(b.cast(source, x.type), wanted)
    places = b.reshape(never_negative(b, indices, sizes[dim]), wanted)
    made = b.op(
        "ScatterElements", b.reshape(x, sizes), places, updates, axis=dim, reduction=reduction
    )
    return b.reshape(made, x.sizes)


maps("scatter.src scatter.value")(lambda *arguments: _scatter(*arguments, "none"))  # type: ignore[call-arg]
maps("scatter_add")(lambda *arguments: _scatter(*arguments, "add"))  # type: ignore[call-arg]


class _Lookup:
    """NumPy's indexing by tensors: they pick from the leading axes of `x` in this `order`."""

    def __init__(self, b: Builder, x: Tensor, indices: list[Tensor | None]) -> None:
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        require(all(i.type not in (torch.bool, torch.uint8) for i in given.values()), "a mask")
        self.order = [*given, *(axis for axis in range(x.rank) if axis not in given)]
        rank = max(each.rank for each in given.values())
        padded = [(1,) * (rank - each.rank) + each.sizes for each in given.values()]
        shape = [next((n for n in sizes if n != 1), 1) for sizes in zip(*padded, strict=True)]
        columns = (b.expand(b.cast(each, torch.int64), shape) for each in given.values())
        self.places = b.op("Concat", *(b.reshape(each, [*shape, 1]) for each in columns), axis=-1)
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
    lookup = _Lookup(b, x, indices)
    sizes = [lookup.sizes[axis] for axis in lookup.to_result]
    updates = b.expand(
        b.reshape(b.cast(values, x.type), values.sizes[-len(sizes) :] if sizes else ()), sizes
    )
    updates = b.permute(updates, inverse(lookup.to_result))
    reduction = "add" if accumulate else "none"
    made = b.op(
        "ScatterND", b.permute(x, lookup.order), lookup.places, updates, reduction=reduction
    )
    return b.permute(made, inverse(lookup.order))
