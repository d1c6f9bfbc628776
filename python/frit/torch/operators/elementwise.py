"""Arithmetic, comparisons and mathematical functions."""

from functools import partial
from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor
from frit.torch.table import maps

# PyTorch's arithmetic on truth values.
ON_BOOLS = {"Add": "Or", "Mul": "And", "Max": "Or", "Min": "And"}
ON_BOOLS |= {f"Bitwise{kind}": kind for kind in ("And", "Or", "Xor", "Not")}
OF_SAME_NAME = (
    *("abs", "reciprocal", "sqrt", "exp", "expm1", "log", "log1p", "erf", "sigmoid"),
    *(f"{a}{name}{h}" for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")),
)
SAME_OPERATOR = {
    **{name: name.capitalize() for name in OF_SAME_NAME},
    "mul.Tensor mul.Scalar": "Mul",
    "div.Tensor div.Scalar true_divide.Tensor": "Div",
    "maximum clamp_min clamp_min.Tensor": "Max",
    "minimum clamp_max clamp_max.Tensor": "Min",
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": "Mod",
    "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor": "BitwiseAnd",
    "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor": "BitwiseOr",
    "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor": "BitwiseXor",
    "bitwise_not": "BitwiseNot",
}
COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater"}
COMPARISONS |= {"ge": "GreaterOrEqual"}


def apply(kind: str, b: Builder, *operands: Any, **attributes: object) -> Value:
    """On operands that are promoted to the result's dtype."""
    kind = ON_BOOLS.get(kind, kind) if b.dtype == torch.bool else kind
    return b.op(kind, *b.common(b.dtype, *operands), **attributes)  # type: ignore[arg-type]


def _rounding(kind: str, b: Builder, x: Tensor) -> Value:
    return b.op(kind, x) if x.type.is_floating_point else x


def _compare(kind: str, b: Builder, x: Tensor, y: Any) -> Value:
    other = y.example if isinstance(y, Tensor) else y if isinstance(y, int | float) else 1
    dtype = torch.result_type(x.example, 1.0 if isinstance(other, torch.SymFloat) else other)
    dtype = torch.uint8 if dtype == torch.bool else dtype
    return b.op(kind, b.cast(x, dtype), b.cast(y, dtype))


def _logical(kind: str, b: Builder, *operands: Tensor) -> Value:
    return b.op(kind, *(b.cast(x, torch.bool) for x in operands))


def _classify(kind: str, b: Builder, x: Tensor) -> Value:
    return b.op(kind, x) if x.type.is_floating_point else b.full(False, x.sizes, torch.bool)


for names, kind in SAME_OPERATOR.items():
    maps(names)(partial(apply, kind))
for name, kind in COMPARISONS.items():
    maps(f"{name}.Tensor {name}.Scalar")(partial(_compare, kind))
for kind in ("Floor", "Ceil", "Round"):
    maps(kind.lower())(partial(_rounding, kind))
for kind in ("And", "Or", "Xor", "Not"):
    maps(f"logical_{kind.lower()}")(partial(_logical, kind))
for kind in ("IsNaN", "IsInf"):
    maps(kind.lower())(partial(_classify, kind))
maps("fmod.Tensor fmod.Scalar")(partial(apply, "Mod", fmod=1))
for side in ("left", "right"):
    names = " ".join(
        f"bitwise_{side}_shift.{kind}" for kind in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")
    )
    maps(f"{names} __{side[0]}shift__.Tensor __{side[0]}shift__.Scalar")(
        partial(apply, "BitShift", direction=side.upper())
    )


@maps("neg")
def negate(b: Builder, x: Tensor) -> Value:
    return -x if x.type.is_signed else 0 - x


@maps("pow.Tensor_Tensor pow.Scalar")
def power(b: Builder, x: Any, exponent: Any) -> Value:
    """Narrow integers wrap alike in 64 bits."""
    if b.dtype.is_floating_point:
        return apply("Pow", b, x, exponent)
    return b.cast(x, torch.int64) ** b.cast(exponent, torch.int64)


@maps("ne.Tensor ne.Scalar")
def not_equal(b: Builder, x: Tensor, y: Any) -> Value:
    return ~_compare("Equal", b, x, y)


def _with_multiple(kind: str, b: Builder, x: Any, y: Any, alpha: Any = 1) -> Value:
    if alpha == 1:
        return apply(kind, b, x, y)
    return (
        apply(kind, b, x, apply("Mul", b, y, alpha))
        if b.dtype == torch.bool
        else b.op(kind, b.wide(x), b.wide(y) * b.wide(alpha))
    )


maps("add.Tensor add.Scalar")(partial(_with_multiple, "Add"))
maps("sub.Tensor sub.Scalar")(partial(_with_multiple, "Sub"))


@maps("trunc")
def trunc(b: Builder, x: Value) -> Value:
    if not b.dtype.is_floating_point:
        return x
    return b.where(x < 0, b.op("Ceil", x), b.op("Floor", x))


@maps("div.Tensor_mode div.Scalar_mode")
def divide(b: Builder, x: Any, y: Any, *, rounding_mode: str | None) -> Value:
    x, y = b.wide(x), b.wide(y)
    if rounding_mode != "floor":
        return trunc(b, x / y) if rounding_mode else x / y
    if not b.dtype.is_floating_point:
        return x / y - b.wide(~b.op("Equal", b.op("Mod", x, y, fmod=1), x % y))  # type: ignore[no-any-return]
    # The rounded quotient may reach a whole number that the exact one is short of.
    rest = b.op("Mod", x, y, fmod=1)
    whole = b.op("Round", (x - rest) / y)
    whole = b.where((rest < 0) & (y > 0) | (rest > 0) & (y < 0), whole - 1, whole)
    return b.where(b.op("Equal", y, b.wide(0)), x / y, whole)


@maps("pow.Tensor_Scalar")
def power_of_number(b: Builder, x: Tensor, exponent: Any) -> Value:
    if exponent == -0.5:
        return rsqrt(b, x)
    if exponent == -2:
        return 1 / (b.wide(x) * b.wide(x))
    return b.op("Sqrt", b.wide(x)) if exponent == 0.5 else power(b, x, exponent)


@maps("rsqrt")
def rsqrt(b: Builder, x: Tensor) -> Value:
    return b.op("Reciprocal", b.op("Sqrt", b.cast(x, b.dtype)))


@maps("sign")
def sign(b: Builder, x: Tensor) -> Value:
    """That of NaN is 0."""
    return x if x.type == torch.bool else b.cast(x > 0, x.type) - b.cast(x < 0, x.type)


@maps("where.self")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Value:
    return b.where(b.cast(condition, torch.bool), b.cast(x, b.dtype), b.cast(y, b.dtype))


@maps("masked_fill.Scalar masked_fill.Tensor")
def masked_fill(b: Builder, x: Tensor, mask: Tensor, value: Any) -> Value:
    return where(b, mask, value, x)


@maps("clamp clamp.Tensor")
def clamp(b: Builder, x: Any, low: Any = None, high: Any = None) -> Value:
    for kind, bound in (("Max", low), ("Min", high)):
        x = x if bound is None else apply(kind, b, x, b.cast(bound, b.dtype))
    return b.cast(x, b.dtype)
