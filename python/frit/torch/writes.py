"""An assignment to a small part of an input, as one scatter, which Frit makes in place.

The places come from reading the same part of a tensor that holds each element's offset.
"""

import math
from typing import Any

import torch
from torch import fx

from frit._value import Value
from frit.torch.builder import Tensor
from frit.torch.layouts import inverse
from frit.torch.operators import TABLE
from frit.torch.sizes import typical
from frit.torch.translation import Translation, example_of

aten = torch.ops.aten
VIEWS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
LEAST_SAVING = 8  # a scatter goes an element at a time, on one thread


def _path(node: fx.Node) -> tuple[Any, ...]:
    """Equal views have equal paths."""
    if node.target in VIEWS.values():
        return *_path(node.args[0]), node.target, node.args[1:]
    return (node,)


def _writes_to(node: fx.Node, path: tuple[Any, ...]) -> bool:
    if node.target is aten.index_put.default:
        indices = (example_of(each) for each in node.args[1] if each is not None)
        plain = not any(node.args[3:]) and all(each.dtype == torch.int64 for each in indices)
    else:
        plain = node.target in VIEWS
    return plain and not node.kwargs and _path(node.args[0]) == path


def _written(
    made: Translation, node: fx.Node, path: tuple[Any, ...], offsets: Value
) -> tuple[Value, fx.Node]:
    """The offsets that the node changes, and the node that has their values."""
    if not _writes_to(node, path):
        return offsets, node
    whole = Tensor.of(offsets, example_of(node), torch.int64)
    if node.target not in VIEWS:
        indices = fx.node.map_arg(node.args[1], made.value)
        return TABLE[aten.index.Tensor](made.b, whole, indices), node.args[2]
    view, source, where = VIEWS[node.target], node.args[1], node.args[2:]
    arguments = fx.node.map_arg(where, made.value)
    made.b.results = [example_of(source)]
    part = TABLE[view](made.b, whole, *arguments)
    return _written(made, source, (*path, view, where), part)


def _count(node: fx.Node) -> int:
    return math.prod(map(typical, example_of(node).shape))


def scatter_if_small(
    made: Translation, node: fx.Node, target: fx.Node, order: tuple[int, ...]
) -> None:
    """Respells `node`, the new value of the input `target`, whose axes lie in this `order`."""
    if not _writes_to(node, (target,)):
        return
    b, old = made.b, made.value(target)
    sizes = [old.sizes[axis] for axis in order]
    offsets = b.permute(b.reshape(b.positions(old.count), sizes), inverse(order))
    places, source = _written(made, node, (target,), offsets)
    if _count(source) * LEAST_SAVING > _count(target):
        return
    values = b.op("Expand", b.cast(made.value(source), old.type), b.op("Shape", places))
    rows = (b.op("Reshape", x, b.ints([-1])) for x in (b.permute(old, order), places, values))
    new = b.reshape(b.op("ScatterElements", *rows), sizes)
    made.values[node] = Tensor.of(b.permute(new, inverse(order)), example_of(node))
