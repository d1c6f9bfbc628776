"""Mathematical functions that Frit spells in others."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.operators.elementwise import apply
from frit.torch.table import maps


def _logarithm(base: int, b: Builder, x: Tensor) -> Value:
    """It is exact for the powers of its base."""
    exact = b.cast(x, torch.float64)
    made = b.op("Log", exact) / math.log(base)
    if b.dtype != torch.float64:
        return made
    whole = b.op("Round", made)
    return b.where(b.op("Equal", base**whole, exact), whole, made)


maps("log2")(partial(_logarithm, 2))
maps("log10")(partial(_logarithm, 10))
maps("exp2")(lambda b, x: 2 ** b.wide(x))


@maps("signbit")
def sign_bit(b: Builder, x: Any) -> Value:
    return b.op("BitCast", b.cast(x, torch.float32), to=np.int32) < 0


@maps("copysign.Tensor copysign.Scalar")
def with_sign(b: Builder, x: Value, sign: Any) -> Value:
    magnitude = abs(b.wide(x))
    return b.where(sign_bit(b, sign), -magnitude, magnitude)


def _sides(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """The longer of two sides of a right triangle, and the shorter as a share of it."""
    longer, shorter = (b.op(kind, abs(b.wide(x)), abs(b.wide(y))) for kind in ("Max", "Min"))
    return longer, b.where(b.op("Equal", shorter, longer), b.wide(longer > 0), shorter / longer)


@maps("atan2")
def atan2(b: Builder, y: Tensor, x: Tensor) -> Value:
    angle = b.op("Atan", _sides(b, x, y)[1])
    angle = b.where(abs(b.wide(y)) > abs(b.wide(x)), math.pi / 2 - angle, angle)
    return with_sign(b, b.where(sign_bit(b, x), math.pi - angle, angle), y)


@maps("hypot")
def hypot(b: Builder, x: Tensor, y: Tensor) -> Value:
    longer, share = _sides(b, x, y)
    endless = b.op("IsInf", b.wide(x)) | b.op("IsInf", b.wide(y))
    return b.where(endless, math.inf, longer * b.op("Sqrt", 1 + share * share))


@maps("erfc")
def erfc(b: Builder, x: Tensor) -> Value:
    """Past 3, where 1 - erf cancels, it is Laplace's continued fraction."""
    fraction = exact = b.cast(x, torch.float64)
    for term in range(32 if b.dtype == torch.float64 else 12, 0, -1):
        fraction = exact + term / 2 / fraction
    tail = b.op("Exp", -exact * exact) / (fraction * math.sqrt(math.pi))
    return b.where(exact > 3, tail, 1 - b.op("Erf", exact))


@maps("round.decimals")
def round_to(b: Builder, x: Tensor, *, decimals: int) -> Value:
    require(x.type.is_floating_point, "integers")
    wide, factor = b.wide(x), b.wide(10.0 ** abs(decimals))
    if decimals < 0:
        return b.op("Round", wide / factor) * factor
    return b.op("Round", wide * factor) / factor


def _without_nan(kind: str, b: Builder, x: Tensor, y: Tensor) -> Value:
    made = apply(kind, b, x, y)
    for one, other in ((x, y), (y, x)) if b.dtype.is_floating_point else ():
        made = b.where(b.op("IsNaN", b.wide(one)), b.wide(other), b.wide(made))
    return made


maps("fmax")(partial(_without_nan, "Max"))
maps("fmin")(partial(_without_nan, "Min"))
