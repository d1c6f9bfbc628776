"""Convolution, pooling and their gradients."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.sizes import Size
from frit.torch.table import maps


def _geometry(axes: int, **lists: Sequence[int] | int) -> dict[str, Any]:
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
    geometry = _geometry(x.rank - 2, strides=strides, pads=pads, dilations=dilations)
    if not transposed:
        return b.op("Conv", x, weight, bias, group=groups, **geometry)
    geometry |= _geometry(x.rank - 2, output_padding=extra)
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
    geometry = _geometry(x.rank - 2, strides=strides, pads=pads, dilations=dilations)
    geometry["group"] = groups
    of_x = of_weight = of_bias = None
    if transposed:
        require(
            all(n < step for n, step in zip(extra, strides, strict=False)), "its output_padding"
        )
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


def _batched(b: Builder, x: Tensor, axes: int) -> Value:
    return x if x.rank == axes + 2 else b.reshape(x, [1, *x.sizes])


def _window(
    axes: int, kernel: Any, strides: Any, pads: Any, ceil: bool, **more: Any
) -> dict[str, Any]:
    geometry = _geometry(axes, kernel_shape=kernel, strides=strides or kernel, pads=pads, **more)
    return geometry | {"ceil_mode": ceil}


def _max_pool(
    axes: int,
    b: Builder,
    x: Tensor,
    kernel: Any,
    strides: Any = (),
    pads: Any = 0,
    dilations: Any = 1,
    ceil: bool = False,
) -> tuple[Value, Value]:
    """Frit's indices count from the start of the tensor, and PyTorch's from that of the plane."""
    window = _window(axes, kernel, strides, pads, ceil, dilations=dilations)
    values = b.op("MaxPool", _batched(b, x, axes), **window)
    places = b.node("MaxPool", _batched(b, x, axes), **window).output(1)
    places = places % b.size(math.prod(x.sizes[-axes:]))
    return b.reshape(values, b.sizes), b.reshape(places, b.sizes)


def _max_pool_backward(axes: int, b: Builder, grad: Tensor, x: Tensor, *rest: Any) -> Value:
    kernel, strides, pads, dilations, ceil, _ = rest
    window = _window(axes, kernel, strides, pads, ceil, dilations=dilations)
    made = b.op("MaxPoolGrad", _batched(b, x, axes), None, _batched(b, grad, axes), **window)
    return b.reshape(made, x.sizes)


for count in (2, 3):
    maps(f"max_pool{count}d_with_indices")(partial(_max_pool, count))
    maps(f"max_pool{count}d_with_indices_backward")(partial(_max_pool_backward, count))
