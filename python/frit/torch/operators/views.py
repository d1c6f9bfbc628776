"""Views, copies and the joining of tensors."""

from itertools import accumulate
from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor
from frit.torch.sizes import Size, sizes_of
from frit.torch.table import maps


@maps("alias clone detach lift_fresh_copy _to_copy prims::convert_element_type")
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


def from_start(index: Size, size: Size) -> Size:
    return index + size if (index < 0 if isinstance(index, int) else index.is_negative) else index


def part_of(b: Builder, x: Value, axis: int, start: Size, end: Size, step: Size = 1) -> Value:
    return b.op("Slice", x, *(b.ints([number]) for number in (start, end, axis, step)))


@maps("slice.Tensor")
def slice_(
    b: Builder, x: Tensor, dim: int = 0, start: Size = None, end: Size = None, step: Size = 1
) -> Value:
    if x.sizes == b.sizes:
        return x
    part = part_of(b, x, dim, start or 0, x.sizes[dim] if end is None else end, step)
    return b.reshape(part, b.sizes)


@maps("select.int")
def select(b: Builder, x: Tensor, dim: int, index: Size) -> Value:
    return b.op("Gather", x, b.size(index), axis=dim)


@maps("split_with_sizes split.Tensor")
def split(b: Builder, x: Tensor, _: Any, dim: int = 0) -> list[Value]:
    lengths = [sizes_of(part)[dim] for part in b.results]
    ends = accumulate(lengths)
    return [part_of(b, x, dim, end - n, end) for end, n in zip(ends, lengths, strict=True)]


@maps("cat")
def cat(b: Builder, parts: list[Tensor], dim: int = 0) -> Value:
    """A row without elements goes with any shape."""
    kept = [x for x in parts if x.sizes != (0,)] or parts
    return b.op("Concat", *(b.cast(x, b.dtype) for x in kept), axis=dim if kept[0].rank > 1 else 0)


@maps("repeat")
def repeat(b: Builder, x: Tensor, repeats: list[Size]) -> Value:
    return b.op("Tile", b.reshape(x, [1] * (len(repeats) - x.rank) + [*x.sizes]), b.ints(repeats))


@maps("constant_pad_nd")
def constant_pad(b: Builder, x: Tensor, pads: list[Size], value: Any = 0) -> Value:
    axes = [x.rank - 1 - i for i in range(len(pads) // 2)]
    return b.op("Pad", x, b.ints(pads[::2] + pads[1::2]), b.cast(value, x.type), b.ints(axes))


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
        places = part_of(b, b.positions(size), 0, start or 0, end, step)
        places = b.reshape(places, [count] + [1] * (x.rank - 1 - x.axis(dim)))
        return b.op("ScatterElements", x, b.expand(places, source.sizes), values, axis=dim)
    if count in (0, size):
        return values if count else x
    start = from_start(start or 0, size)
    start = max(start, 0) if isinstance(start, int) else start
    around = part_of(b, x, dim, 0, start), values, part_of(b, x, dim, start + count, size)
    return b.reshape(b.op("Concat", *around, axis=dim), x.sizes)


@maps("select_scatter")
def select_scatter(b: Builder, x: Tensor, source: Tensor, dim: int, index: Size) -> Value:
    axis = x.axis(dim)
    chosen = b.op("Equal", b.positions(x.sizes[axis]), b.size(from_start(index, x.sizes[axis])))
    chosen = b.reshape(chosen, [x.sizes[axis]] + [1] * (x.rank - 1 - axis))
    return b.where(chosen, b.op("Unsqueeze", b.cast(source, x.type), b.ints([axis])), x)
