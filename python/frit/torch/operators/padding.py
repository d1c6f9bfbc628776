"""Padding and its gradients. A negative amount crops."""

from functools import partial
from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor
from frit.torch.operators.indexing import summed_into
from frit.torch.sizes import Size, is_at_most
from frit.torch.table import maps


def _amounts(b: Builder, pads: list[Size]) -> tuple[Value, Value]:
    """Frit's `pads` and `axes`. PyTorch lists pairs, from the last axis on."""
    return b.ints(pads[::2] + pads[1::2]), b.ints(-1 - i for i in range(len(pads) // 2))


@maps("constant_pad_nd")
def constant_pad(b: Builder, x: Tensor, pads: list[Size], value: Any = 0) -> Value:
    amounts, axes = _amounts(b, pads)
    return b.reshape(b.op("Pad", x, amounts, b.cast(value, x.type), axes), b.sizes) if pads else x


def _copying(mode: str, b: Builder, x: Value, pads: list[Size]) -> Value:
    """PyTorch crops last, so it may copy elements that it then drops."""
    amounts, axes = _amounts(b, pads)
    if all(not isinstance(n, Value) and is_at_most(0, n) for n in pads):
        return b.op("Pad", x, amounts, None, axes, mode=mode)
    grown = b.op("Pad", x, b.op("Max", amounts, b.size(0)), None, axes, mode=mode)
    return b.op("Pad", grown, b.op("Min", amounts, b.size(0)), None, axes)


def _copying_backward(mode: str, b: Builder, grad: Tensor, x: Tensor, pads: list[Size]) -> Value:
    made, sizes = b.wide(grad), list(grad.sizes)
    for i in range(len(pads) // 2):
        axis = x.rank - 1 - i
        sizes[axis] = x.sizes[axis]
        sources = _copying(mode, b, b.positions(sizes[axis]), pads[2 * i : 2 * i + 2])
        made = summed_into(b, sizes, axis, sources, made)
    return made


for name, mode in {"reflection": "reflect", "replication": "edge"}.items():
    for count in (1, 2, 3):
        maps(f"{name}_pad{count}d")(partial(_copying, mode))
        maps(f"{name}_pad{count}d_backward")(partial(_copying_backward, mode))
