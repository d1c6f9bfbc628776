"""Views, copies and the joining of tensors."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from frit._value import Value
from frit.torch.builder import DTYPES, Builder, Tensor, require
from frit.torch.layouts import inverse, order_in_memory
from frit.torch.sizes import Size, is_at_most, size_of, sizes_of
from frit.torch.table import maps


@maps("alias clone detach lift_fresh lift_fresh_copy _to_copy prims::convert_element_type")
def same(b: Builder, x: Tensor, *_: object, **__: object) -> Value:
    return x


@maps("copy")
def copy(b: Builder, x: Tensor, source: Tensor, non_blocking: bool = False) -> Value:
    return b.expand(source, x.sizes)


@maps("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims")
def view(b: Builder, x: Tensor, *_: object) -> Value:
    return b.reshape(x, b.sizes)


@maps("expand")
def expand(b: Builder, x: Tensor, *_: object, **__: object) -> Value:
    return x if x.sizes == b.sizes else b.expand(x, b.sizes)


@maps("permute")
def permute(b: Builder, x: Tensor, dims: list[int]) -> Value:
    return b.permute(x, [x.axis(dim) for dim in dims])


@maps("t transpose.int")
def transpose(b: Builder, x: Tensor, first: int = 0, second: int = -1) -> Value:
    swapped = {x.axis(first): x.axis(second), x.axis(second): x.axis(first)}
    return b.permute(x, [swapped.get(axis, axis) for axis in range(x.rank)])


@maps("view.dtype")
def reinterpret(b: Builder, x: Tensor, dtype: Any) -> Value:
    require(dtype.itemsize == x.type.itemsize, "elements of another size")
    return b.op("BitCast", x, to=DTYPES[dtype])


@maps("flip")
def flip(b: Builder, x: Tensor, dims: list[int]) -> Value:
    made: Value = x
    for axis in x.axes(dims) if dims else []:
        made = b.part(made, axis, -1, -(1 << 62), -1)
    return made


def _dense_strides(sizes: Sequence[Size]) -> list[Size]:
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def _strided(
    b: Builder, x: Value, sizes: Sequence[Size], strides: Sequence[Size], offset: Size = 0
) -> Value:
    return b.op("AsStrided", x, b.ints(sizes), b.ints(strides), b.size(offset))


def _first_in_storage(x: Tensor, sizes: list[Size], strides: list[Size], offset: Size) -> Size:
    """A strided view addresses the storage, of which only the elements of `x` are at hand."""
    require(not any(isinstance(n, Value) for n in (*sizes, *strides, offset)), "a free number")
    order = order_in_memory(x.example)
    dense = zip(order, _dense_strides([x.sizes[axis] for axis in order]), strict=True)
    lies = (x.sizes[i] == 1 or size_of(x.example.stride(i)) == step for i, step in dense)
    first = 0 if offset is None else offset - size_of(x.example.storage_offset())
    last = first + sum((size - 1) * step for size, step in zip(sizes, strides, strict=True))
    inside = all(lies) and is_at_most(0, first) and is_at_most(last + 1, x.count)
    require(inside, "it may reach past its argument")
    return first


@maps("as_strided")
def as_strided(
    b: Builder, x: Tensor, sizes: list[Size], strides: list[Size], offset: Size = None
) -> Value:
    if 0 in sizes:
        return b.full(0, sizes, x.type)
    first = _first_in_storage(x, sizes, strides, offset)
    return _strided(b, b.permute(x, order_in_memory(x.example)), sizes, strides, first)


@maps("as_strided_scatter")
def as_strided_scatter(
    b: Builder,
    x: Tensor,
    source: Tensor,
    sizes: list[Size],
    strides: list[Size],
    offset: Size = None,
) -> Value:
    if 0 in sizes:
        return x
    first, order = _first_in_storage(x, sizes, strides, offset), order_in_memory(x.example)
    places = _strided(b, b.positions(x.count), sizes, strides, first)
    updates = (b.reshape(each, [source.count]) for each in (places, b.cast(source, x.type)))
    row = b.op("ScatterElements", b.reshape(b.permute(x, order), [x.count]), *updates)
    return b.permute(b.reshape(row, [x.sizes[axis] for axis in order]), inverse(order))


@maps("unfold")
def unfold(b: Builder, x: Tensor, dim: int, _: int, step: int) -> Value:
    strides, axis = _dense_strides(x.sizes), x.axis(dim)
    if not x.rank:
        return b.expand(x, b.sizes)
    return _strided(
        b, x, b.sizes, [*strides[:axis], strides[axis] * step, *strides[axis + 1 :], strides[axis]]
    )


def _with_last(x: Tensor, *dims: int) -> list[int]:
    last = [x.axis(dim) for dim in dims]
    return [*(axis for axis in range(x.rank) if axis not in last), *last]


@maps("diagonal")
def diagonal(b: Builder, x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Value:
    strides = _dense_strides(x.sizes)
    *outer, down, across = (strides[axis] for axis in _with_last(x, first, second))
    return _strided(
        b, x, b.sizes, [*outer, down + across], offset * (across if offset > 0 else -down)
    )


@maps("diagonal_scatter")
def diagonal_scatter(
    b: Builder, x: Tensor, source: Tensor, offset: int = 0, first: int = 0, second: int = 1
) -> Value:
    order = _with_last(x, first, second)
    rows, columns = b.positions(x.sizes[order[-2]], 1), b.positions(x.sizes[order[-1]])
    ends = [max(offset, 0), b.size(x.sizes[order[-1]] - max(offset, 0) - source.sizes[-1])]
    row = b.op("Pad", b.cast(source, x.type), b.ints(ends), None, b.ints([-1]))
    row = b.reshape(row, [*source.sizes[:-1], 1, x.sizes[order[-1]]])
    made = b.where(b.op("Equal", rows + offset, columns), row, b.permute(x, order))
    return b.permute(made, inverse(order))


@maps("slice.Tensor")
def slice_(
    b: Builder, x: Tensor, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    if x.sizes == b.sizes:
        return x
    part = b.part(x, dim, 0 if start is None else start, x.sizes[dim] if end is None else end, step)
    return b.reshape(part, b.sizes)


@maps("select.int")
def select(b: Builder, x: Tensor, dim: int, index: Size) -> Value:
    return b.op("Gather", x, b.size(index), axis=dim)


@maps("split_with_sizes split.Tensor")
def split(b: Builder, x: Tensor, _: Any, dim: int = 0) -> list[Value]:
    lengths = [sizes_of(part)[dim] for part in b.results]
    ends = accumulate(lengths)
    return [b.part(x, dim, end - n, end) for end, n in zip(ends, lengths, strict=True)]


@maps("cat")
def cat(b: Builder, parts: list[Tensor], dim: int = 0) -> Value:
    """A row without elements goes with any shape."""
    kept = [x for x in parts if x.sizes != (0,)] or parts
    return b.op("Concat", *(b.cast(x, b.dtype) for x in kept), axis=dim if kept[0].rank > 1 else 0)


@maps("repeat")
def repeat(b: Builder, x: Tensor, repeats: list[Size]) -> Value:
    return b.op("Tile", b.reshape(x, [1] * (len(repeats) - x.rank) + [*x.sizes]), b.ints(repeats))


@maps("slice_scatter")
def slice_scatter(
    b: Builder,
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: Size = None,
    end: Size = None,
    step: Size = 1,
) -> Value:
    size, count, values = x.sizes[dim], source.sizes[dim], b.cast(source, x.type)
    if step != 1:
        end = size if end is None else end
        places = b.part(b.positions(size), 0, 0 if start is None else start, end, step)
        places = b.reshape(places, [count] + [1] * (x.rank - 1 - x.axis(dim)))
        return b.op("ScatterElements", x, b.expand(places, source.sizes), values, axis=dim)
    if count in (0, size):
        return values if count else x
    before = b.part(x, dim, 0, 0 if start is None else start)
    after = b.part(x, dim, b.measure(before, dim) + b.size(count), size)
    return b.reshape(b.op("Concat", before, values, after, axis=dim), x.sizes)


@maps("select_scatter")
def select_scatter(b: Builder, x: Tensor, source: Tensor, dim: int, index: Size) -> Value:
    axis = x.axis(dim)
    places = b.positions(x.sizes[axis], x.rank - 1 - axis)
    chosen = b.op("Equal", places, b.size(index) % b.size(x.sizes[axis]))
    return b.where(chosen, b.op("Unsqueeze", b.cast(source, x.type), b.ints([axis])), x)
