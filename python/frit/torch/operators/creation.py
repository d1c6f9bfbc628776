"""Tensors made from numbers and sizes, and random ones."""

from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, computed
from frit.torch.sizes import Size
from frit.torch.table import maps


@maps("full full_like fill.Scalar")
def full(b: Builder, _: object, value: Any, **__: object) -> Value:
    return b.expand(b.cast(value, b.dtype), b.sizes)


@maps("scalar_tensor")
def scalar_tensor(b: Builder, value: Any, **_: object) -> Value:
    return b.cast(value, b.dtype)


@maps("empty.memory_format empty_strided empty_permuted empty_like zeros zeros_like new_zeros")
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


@maps("native_dropout")
def dropout(b: Builder, x: Tensor, p: float, train: bool | None) -> tuple[Value, Value]:
    if train is False:
        return x, b.expand(b.cast(True, torch.bool), x.sizes)
    kept = b.draw("Uniform", x.sizes, torch.float32) >= b.cast(p, torch.float32)
    return dropout_backward(b, x, kept, 1 / (1 - p) if p != 1 else 0), kept


@maps("native_dropout_backward")
def dropout_backward(b: Builder, grad: Tensor, kept: Value, scale: float) -> Value:
    return b.wide(grad) * b.where(kept, b.cast(scale, computed(b.dtype)), 0)
