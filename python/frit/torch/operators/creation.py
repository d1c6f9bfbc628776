"""Tensors made from numbers and sizes, and random ones."""

from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, computed, require
from frit.torch.sizes import Size
from frit.torch.table import maps


@maps("full full_like fill.Scalar")
def full(b: Builder, _: object, value: Any, **__: object) -> Value:
    return b.full(value, b.sizes, b.dtype)


@maps("scalar_tensor")
def scalar_tensor(b: Builder, value: Any, **_: object) -> Value:
    return b.cast(value, b.dtype)


@maps("empty.memory_format empty_strided empty_permuted empty_like new_empty_strided")
@maps("zeros zeros_like new_zeros")
def zeros(b: Builder, *_: object, **__: object) -> Value:
    return full(b, None, 0)


@maps("arange.start_step arange.start")
def arange(b: Builder, start: Any, end: Any, step: Any = 1, **_: object) -> Value:
    dtype = torch.float64 if b.dtype.is_floating_point else torch.int64
    return b.cast(b.positions(b.sizes[0]), dtype) * b.cast(step, dtype) + b.cast(start, dtype)


@maps("arange")
def arange_to(b: Builder, end: Any, **_: object) -> Value:
    return b.positions(b.sizes[0])


@maps("rand rand_like")
def rand(b: Builder, _: list[Size] | Tensor, **__: object) -> Value:
    return b.draw("Uniform", b.sizes, b.dtype)


@maps("randn randn_like")
def randn(b: Builder, _: list[Size] | Tensor, **__: object) -> Value:
    return b.draw("Normal", b.sizes, b.dtype)


@maps("uniform")
def uniform(
    b: Builder, _: Tensor, low: float = 0, high: float = 1, generator: None = None
) -> Value:
    require(generator is None, "a generator")
    return b.wide(rand(b, _)) * (high - low) + low


@maps("normal_functional")
def normal(b: Builder, _: Tensor, mean: float = 0, std: float = 1, generator: None = None) -> Value:
    require(generator is None, "a generator")
    return b.wide(randn(b, _)) * std + mean


@maps("bernoulli.p bernoulli.Tensor")
def bernoulli(b: Builder, x: Tensor, p: Any = 0.5, generator: None = None) -> Value:
    require(generator is None, "a generator")
    return b.draw("Uniform", x.sizes, torch.float32) < b.cast(p, torch.float32)


@maps("randint.low")
def randint(b: Builder, low: Size, high: Size, _: object, **__: object) -> Value:
    """A draw has 53 bits, so a wide range would be uneven."""
    bounded = not any(isinstance(n, Value) for n in (low, high))
    require(bounded and (not isinstance(high - low, int) or high - low <= 1 << 32), "its range")
    scaled = b.draw("Uniform", b.sizes, torch.float64) * b.cast(high - low, torch.float64)
    return b.cast(scaled, torch.int64) + b.size(low)


maps("randint")(lambda b, high, sizes, **_: randint(b, 0, high, sizes))


@maps("randperm")
def randperm(b: Builder, count: Size, **_: object) -> Value:
    return b.node("TopK", b.draw("Uniform", [count], torch.float64), b.ints([count])).output(1)


@maps("native_dropout")
def dropout(b: Builder, x: Tensor, p: float, train: bool | None) -> tuple[Value, Value]:
    if train is False:
        return x, b.full(True, x.sizes, torch.bool)
    kept = b.draw("Uniform", x.sizes, torch.float32) >= b.cast(p, torch.float32)
    return dropout_backward(b, x, kept, 1 / (1 - p) if p != 1 else 0), kept


@maps("native_dropout_backward")
def dropout_backward(b: Builder, grad: Tensor, kept: Value, scale: float) -> Value:
    return b.wide(grad) * b.where(kept, b.cast(scale, computed(b.dtype)), 0)
