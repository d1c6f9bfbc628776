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
    large: Value = x
    small: Value = grad
    surplus = [0] * 2 * x.rank  # the windows that fit only thanks to `extra`
    if transposed:
        pairs = zip(geometry_of(x.rank - 2, n=extra)["n"], geometry["strides"], strict=True)
        surplus[x.rank + 2 :] = [n // step for n, step in pairs]
        large, small = grad, b.op("Pad", x, b.ints(surplus)) if any(surplus) else x
    if mask[0] and transposed:
        of_x = b.op("Conv", grad, weight, **geometry)
        of_x = b.op("Pad", of_x, b.ints(-n for n in surplus)) if any(surplus) else of_x
    elif mask[0]:
        of_x = b.op("ConvBackpropInput", b.ints(x.sizes), weight, grad, **geometry)
    if mask[1]:
        of_weight = b.op("ConvBackpropFilter", large, b.ints(weight.sizes), small, **geometry)
    if mask[2]:
        of_bias = b.reduce("ReduceSum", grad, [0, *range(2, grad.rank)], keep=False)
    return [of_x, of_weight, of_bias]
