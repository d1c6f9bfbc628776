"""Pooling, over sliding or adaptive windows, and its gradients."""

import math
from functools import partial
from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor, computed, require
from frit.torch.operators.images import geometry_of
from frit.torch.sizes import Size
from frit.torch.table import maps


def _batched(b: Builder, x: Tensor, axes: int) -> Value:
    return x if x.rank == axes + 2 else b.reshape(x, [1, *x.sizes])


def _window(
    axes: int, kernel: Any, strides: Any, pads: Any, ceil: bool, **more: Any
) -> dict[str, Any]:
    geometry = geometry_of(axes, kernel_shape=kernel, strides=strides or kernel, pads=pads, **more)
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
    made = b.node("MaxPool", _batched(b, x, axes), **window)
    values, places = made.output(0), made.output(1) % b.size(math.prod(x.sizes[-axes:]))
    return b.reshape(values, b.sizes), b.reshape(places, b.sizes)


def _max_pool_backward(axes: int, b: Builder, grad: Tensor, x: Tensor, *rest: Any) -> Value:
    kernel, strides, pads, dilations, ceil, _ = rest
    window = _window(axes, kernel, strides, pads, ceil, dilations=dilations)
    made = b.op("MaxPoolGrad", _batched(b, x, axes), None, _batched(b, grad, axes), **window)
    return b.reshape(made, x.sizes)


def _rescaled(b: Builder, means: Value, x: Tensor, sizes: Any, window: Any, divisor: int) -> Value:
    """From means of the elements in each window to their sums over `divisor`."""
    made, axes = b.wide(means) / divisor, len(window["strides"])
    for i in range(-axes, 0):
        start = b.positions(sizes[i], -1 - i) * window["strides"][i] - window["pads"][i]
        end = b.op("Min", start + window["kernel_shape"][i], b.size(x.sizes[i]))
        made = made * b.wide(end - b.op("Max", start, b.size(0)))
    return made


def _average_pool(
    axes: int,
    b: Builder,
    x: Tensor,
    kernel: Any,
    strides: Any = (),
    pads: Any = 0,
    ceil: bool = False,
    with_pads: bool = True,
    divisor: int | None = None,
) -> Value:
    window = _window(axes, kernel, strides, pads, ceil)
    window["count_include_pad"] = with_pads and not divisor
    means = b.reshape(b.op("AveragePool", _batched(b, x, axes), **window), b.sizes)
    return _rescaled(b, means, x, b.sizes, window, divisor) if divisor else means


def _average_pool_backward(axes: int, b: Builder, grad: Tensor, x: Tensor, *rest: Any) -> Value:
    kernel, strides, pads, ceil, with_pads, divisor = rest
    window = _window(axes, kernel, strides, pads, ceil)
    window["count_include_pad"] = with_pads and not divisor
    shares = _batched(b, grad, axes)
    shares = _rescaled(b, shares, x, grad.sizes, window, divisor) if divisor else shares
    sizes = b.op("Shape", _batched(b, x, axes))
    return b.reshape(b.op("AvgPoolGrad", sizes, shares, **window), x.sizes)


class _Windows:
    """The `count` windows that cover an axis of this `size`, which `inner` axes follow."""

    def __init__(self, b: Builder, size: Size, count: Size, inner: int) -> None:
        require(0 not in (size, count), "an empty axis")
        self._b, self._inner, length, parts = b, inner, b.size(size), b.size(count)
        self._even = count == 1 or (isinstance(size + count, int) and size % count == 0)
        start = b.positions(count, 1) * length / parts
        end = ((b.positions(count, 1) + 1) * length + parts - 1) / parts
        most = length / parts + (0 if self._even else 2)
        places = start + b.positions(most)
        self.places = places if self._even else b.op("Min", places, end - 1)  # the last repeats
        self._inside = b.reshape(places < end, [count, most, *[1] * inner])
        self._lengths = b.reshape(end - start, [count, *[1] * inner])

    def gathered(self, x: Value) -> Value:
        return self._b.op("Gather", x, self.places, axis=-1 - self._inner)

    def sums(self, x: Value) -> Value:
        terms = self.gathered(x)
        terms = terms if self._even else self._b.where(self._inside, terms, 0)
        return self._b.reduce("ReduceSum", terms, [-1 - self._inner], keep=False)

    def divided(self, x: Value) -> Value:
        return x / self._b.wide(self._lengths)


def _adaptive_average(axes: int, b: Builder, x: Tensor, _: object) -> Value:
    made = b.wide(x)
    for i in range(-axes, 0):
        if b.sizes[i] == 1:
            made = b.reduce("ReduceMean", made, [i])
        elif b.sizes[i] != x.sizes[i]:
            windows = _Windows(b, x.sizes[i], b.sizes[i], -1 - i)
            made = windows.divided(windows.sums(made))
    return made


def _adaptive_average_backward(axes: int, b: Builder, grad: Tensor, x: Tensor) -> Value:
    """The windows that hold an element are its own window in pooling the other way."""
    made = b.wide(grad)
    for i in range(-axes, 0):
        made = _Windows(b, x.sizes[i], grad.sizes[i], -1 - i).divided(made)
        made = _Windows(b, grad.sizes[i], x.sizes[i], -1 - i).sums(made)
    return made


def _adaptive_max(axes: int, b: Builder, x: Tensor, _: object) -> tuple[Value, Value]:
    """From the last axis to the first, so that the first of equal elements wins."""
    plane = x.sizes[-axes:]
    values: Value = x
    places = b.expand(b.reshape(b.positions(math.prod(plane)), plane), x.sizes)
    for i in range(-1, -1 - axes, -1):
        windows = _Windows(b, x.sizes[i], b.sizes[i], -1 - i)
        best = b.op("ArgMax", windows.gathered(values), axis=i)
        chosen = (
            b.op("GatherElements", windows.gathered(y), best, axis=i) for y in (values, places)
        )
        values, places = (b.op("Squeeze", y, b.ints([i])) for y in chosen)
    return values, places


def _adaptive_max_backward(axes: int, b: Builder, grad: Tensor, x: Tensor, places: Tensor) -> Value:
    wanted, given = ([*y.sizes[:-axes], math.prod(y.sizes[-axes:])] for y in (x, grad))
    operands = (b.reshape(y, given) for y in (places, b.wide(grad)))
    zeros = b.full(0, wanted, computed(b.dtype))
    return b.reshape(b.op("ScatterElements", zeros, *operands, axis=-1, reduction="add"), x.sizes)


for count in (2, 3):
    for name, forward, backward in (
        (f"max_pool{count}d_with_indices", _max_pool, _max_pool_backward),
        (f"avg_pool{count}d", _average_pool, _average_pool_backward),
        (f"_adaptive_avg_pool{count}d", _adaptive_average, _adaptive_average_backward),
        (f"adaptive_max_pool{count}d", _adaptive_max, _adaptive_max_backward),
    ):
        maps(name)(partial(forward, count))
        maps(f"{name}_backward")(partial(backward, count))
