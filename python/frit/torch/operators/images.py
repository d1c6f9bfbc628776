"""Convolution and its gradients."""

from collections.abc import Sequence
from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.sizes import Size
from frit.torch.table import maps


def geometry_of(axes: int, **lists: Sequence[int] | int) -> dict[str, Any]:
    """Frit's attributes, with a number for each axis, and with `pads` for both ends."""
    made = {}
    for name, given in lists.items():
        numbers = [given] if isinstance(given, int) else list(given)
        require(all(isinstance(number, int) for number in numbers), "a symbolic window")
        made[name] = numbers * (axes // len(numbers)) * (2 if name == "pads" else 1)
    return made


@maps("convolution")
def convolution(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    transposed: bool,
    extra: list[int],
    groups: int,
) -> Value:
    geometry = geometry_of(x.rank - 2, strides=strides, pads=pads, dilations=dilations)
    if not transposed:
        return b.op("Conv", x, weight, bias, group=groups, **geometry)
    geometry |= geometry_of(x.rank - 2, output_padding=extra)
    return b.op("ConvTranspose", x, weight, bias, group=groups, **geometry)


@maps("convolution_backward")
def convolution_backward(
    b: Builder,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: list[Size] | None,
    strides: list[int],
    pads: list[int],
    dilations: list[int],
    transposed: bool,
    extra: list[int],
    groups: int,
    mask: list[bool],
) -> list[Value | None]:
    geometry = geometry_of(x.rank - 2, strides=strides, pads=pads, dilations=dilations)
    geometry["group"] = groups
    of_x = of_weight = of_bias = None
    if transposed:
        pairs = zip(geometry_of(x.rank - 2, n=extra)["n"], geometry["strides"], strict=True)
        require(all(n < step for n, step in pairs), "its output_padding")
    if mask[0] and transposed:
        of_x = b.op("Conv", grad, weight, **geometry)
    elif mask[0]:
        of_x = b.op("ConvBackpropInput", b.ints(x.sizes), weight, grad, **geometry)
    if mask[1]:
        large, small = (grad, x) if transposed else (x, grad)
        of_weight = b.op("ConvBackpropFilter", large, b.ints(weight.sizes), small, **geometry)
    if mask[2]:
        of_bias = b.reduce("ReduceSum", grad, [0, *range(2, grad.rank)], keep=False)
    return [of_x, of_weight, of_bias]
