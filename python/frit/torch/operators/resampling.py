"""Interpolation and its gradients."""

from functools import partial
from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.sizes import Size
from frit.torch.table import maps


def _resize(
    kind: str, b: Builder, x: Value, grad: list[Value], sizes: list[Size], *rest: Any
) -> Value:
    """A scale that is given places the samples, unless the corners are aligned."""
    mode, inputs, aligned, *scales = rest
    require(not (aligned and "antialias" in mode), "aligned corners")
    require(b.dtype.is_floating_point, "integers")
    factors = [None] * len(sizes) if aligned else [*scales, *[None] * len(sizes)][: len(sizes)]
    pairs = list(zip(factors, inputs, sizes, strict=True))
    by_size = all(k is None or (k == int(k) and int(k) * m == n) for k, m, n in pairs)
    require(by_size or all(k and isinstance(m, int) for k, m, _ in pairs), "a fractional scale")
    scale = (
        None
        if by_size
        else b.op("Concat", *(b.full(k, [1], torch.float32) for k in factors), axis=0)
    )
    return b.op(
        kind,
        *(x, None, scale, b.ints(sizes) if by_size else None, *grad),
        **mode,
        axes=list(range(2, 2 + len(sizes))),
        coordinate_transformation_mode="align_corners" if aligned else "half_pixel",
    )


def _upsample(mode: dict[str, Any], b: Builder, x: Tensor, sizes: list[Size], *rest: Any) -> Value:
    return _resize("Resize", b, x, [], sizes, mode, x.sizes[2:], *rest)


def _upsample_backward(
    mode: dict[str, Any],
    b: Builder,
    grad: Tensor,
    sizes: list[Size],
    inputs: list[Size],
    *rest: Any,
) -> Value:
    like = b.full(0, inputs, grad.type)
    return _resize("ResizeGrad", b, like, [grad], sizes, mode, inputs[2:], *rest)


SMOOTHED = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
MODES: dict[str, dict[str, Any]] = {
    **{
        f"upsample_{name}": {"mode": "linear"} for name in ("linear1d", "bilinear2d", "trilinear3d")
    },
    "upsample_bicubic2d": {"mode": "cubic"},
    "_upsample_bilinear2d_aa": {"mode": "linear", **SMOOTHED},
    "_upsample_bicubic2d_aa": {"mode": "cubic", **SMOOTHED},
}
for name, mode in MODES.items():
    maps(name)(partial(_upsample, mode))
    maps(f"{name}_backward")(partial(_upsample_backward, mode))


@maps("grid_sampler_2d grid_sampler_3d")
def grid_sample(
    b: Builder, x: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool
) -> Value:
    return b.op(
        "GridSample",
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=aligned,
    )
