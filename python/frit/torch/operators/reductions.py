"""Reductions and scans."""

import math
from functools import partial
from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor
from frit.torch.table import maps


def _total(
    kind: str, b: Builder, x: Tensor, dim: Any = None, keepdim: bool = False, **_: object
) -> Value:
    """Narrow integers wrap alike in 64 bits."""
    terms = b.cast(x, b.dtype)
    terms = terms if b.dtype.is_floating_point else b.cast(terms, torch.int64)
    return b.reduce(kind, terms, x.axes(dim), keepdim)


for names, kind in {
    "sum sum.dim_IntList": "ReduceSum",
    "mean mean.dim": "ReduceMean",
    "prod prod.dim_int": "ReduceProd",
    "logsumexp": "ReduceLogSumExp",
}.items():
    maps(names)(partial(_total, kind))


def _extreme(kind: str, b: Builder, x: Tensor, dim: Any = None, keepdim: bool = False) -> Value:
    return b.reduce(f"Reduce{kind}", x, x.axes(dim), keepdim)


def _comparable(b: Builder, x: Tensor) -> Value:
    return b.cast(x, torch.uint8) if x.type == torch.bool else x


def _position(kind: str, b: Builder, x: Tensor, dim: Any = None, keepdim: bool = False) -> Value:
    values = _comparable(b, x)
    if dim is None or not x.rank:
        return b.reshape(b.op(f"Arg{kind}", b.reshape(values, [x.count])), b.sizes)
    return b.op(f"Arg{kind}", values, axis=dim, keepdims=int(keepdim))


def _both(kind: str, *arguments: Any) -> tuple[Value, Value]:
    return _extreme(kind, *arguments), _position(kind, *arguments)


for kind in ("Max", "Min"):
    name = kind.lower()
    maps(f"a{name} {name}")(partial(_extreme, kind))
    maps(f"arg{name}")(partial(_position, kind))
    maps(f"{name}.dim")(partial(_both, kind))


@maps("any any.dim any.dims")
def any_(b: Builder, x: Tensor, dim: Any = None, keepdim: bool = False) -> Value:
    return b.reduce("ReduceMax", b.cast(x, torch.bool), [] if dim == [] else x.axes(dim), keepdim)


def moments(b: Builder, x: Value, axes: list[int]) -> tuple[Value, Value, Value]:
    """The mean, the distances from it and the mean of their squares, with the axes kept."""
    mean = b.reduce("ReduceMean", x, axes)
    centred = x - mean
    return mean, centred, b.reduce("ReduceMean", centred * centred, axes)


@maps("var_mean.correction")
def var_mean(
    b: Builder, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Value, Value]:
    mean, _, variance = moments(b, b.wide(x), x.axes(dim))
    if correction != 0:
        count = b.wide(math.prod(x.sizes[axis] for axis in x.axes(dim)))
        freedom = count - b.wide(1 if correction is None else correction)
        variance = variance * (count / b.op("Relu", freedom))
    return b.reshape(variance, b.sizes), b.reshape(mean, b.sizes)


maps("var.correction")(lambda *arguments, **keywords: var_mean(*arguments, **keywords)[0])


def _scan(kind: str, b: Builder, x: Tensor, dim: int, **_: object) -> Value:
    terms = b.cast(x, b.dtype)
    return b.op(kind, terms, b.size(dim)) if x.rank else terms


maps("cumsum")(partial(_scan, "CumSum"))
maps("cumprod")(partial(_scan, "CumProd"))


@maps("logcumsumexp")
def log_cumulative_sum(b: Builder, x: Tensor, dim: int) -> Value:
    return b.op("LogCumSumExp", x, axis=dim) if x.rank else x


@maps("topk")
def top(
    b: Builder, x: Tensor, k: Any, dim: int = -1, largest: bool = True, _: bool = True
) -> list[Value]:
    """Equal elements keep their order."""
    values = b.reshape(_comparable(b, x), x.sizes or [1])
    made = b.node("TopK", values, b.ints([k if x.rank else 1]), axis=dim, largest=largest)
    return [b.reshape(made.output(i), b.sizes) for i in range(2)]


@maps("sort sort.stable")
def sort(
    b: Builder, x: Tensor, dim: int = -1, descending: bool = False, **_: object
) -> list[Value]:
    return top(b, x, x.sizes[dim] if x.rank else 1, dim, descending)
