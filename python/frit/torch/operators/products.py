"""Matrix products and attention."""

import math
from typing import Any

import torch

from frit._value import Value
from frit.torch.builder import Builder, Tensor, require
from frit.torch.table import maps


@maps("mm bmm mv dot")
def product(b: Builder, x: Tensor, y: Tensor) -> Value:
    return x @ y


@maps("addmm baddbmm")
def add_product(
    b: Builder, bias: Tensor, x: Tensor, y: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    """With a `beta` of 0, even NaN in the bias is ignored."""
    if alpha == 1 and beta == 1:
        return x @ y + bias
    scaled = b.wide(x @ y) * b.wide(alpha)
    return scaled if beta == 0 else scaled + b.wide(bias) * b.wide(beta)


def _as_factor(b: Builder, x: Value) -> Value:
    """Eager mode rounds it too, and a product of two bf16 tensors is twice as fast."""
    return b.wide(b.cast(x, b.dtype)) if b.dtype == torch.bfloat16 else x


def _flipped(b: Builder, x: Value) -> Value:
    return b.permute(x, [0, 1, 3, 2])


def _for_each_head(b: Builder, x: Tensor, heads: int) -> Value:
    batch, groups, length, width = x.sizes
    if groups == heads:
        return x
    shared = b.reshape(x, [batch, groups, 1, length, width])
    repeated = b.expand(shared, [batch, groups, b.size(heads) / b.size(groups), length, width])
    return b.reshape(repeated, [batch, heads, length, width])


def _scale(b: Builder, q: Tensor, scale: float | None) -> Value:
    return b.wide(scale) if scale is not None else 1 / b.op("Sqrt", b.wide(q.sizes[-1]))


def _scores(b: Builder, q: Tensor, k: Tensor, causal: bool, mask: Any, scale: Any) -> Value:
    keys = _flipped(b, b.wide(_for_each_head(b, k, q.sizes[1])))
    scores = b.wide(q) @ keys * _scale(b, q, scale)
    if mask is not None:
        scores = scores + b.wide(mask)
    if causal:
        rows = b.positions(q.sizes[2], 1)
        scores = b.where(b.positions(k.sizes[2]) <= rows, scores, -math.inf)
    return scores


@maps("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Value, Value]:
    """A query that may see no key gives zeros."""
    require(not dropout, "dropout")
    scores = _scores(b, q, k, causal, attn_mask, scale)
    peak = b.reduce("ReduceMax", scores, [3])
    blind = b.op("Equal", peak, b.wide(-math.inf))
    peak = b.where(blind, 0, peak)
    weights = b.op("Exp", scores - peak)
    total = b.where(blind, 1, b.reduce("ReduceSum", weights, [3]))
    result = _as_factor(b, weights / total) @ b.wide(_for_each_head(b, v, q.sizes[1]))
    return result, b.reshape(peak + b.op("Log", total), q.sizes[:3])


@maps("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    b: Builder,
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    result: Tensor,
    log_total: Tensor,
    dropout: float,
    causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Value, Value, Value]:
    require(not dropout, "dropout")
    batch, heads = q.sizes[:2]
    keys, values = (b.wide(_for_each_head(b, x, heads)) for x in (k, v))
    scores, wide = _scores(b, q, k, causal, attn_mask, scale), b.wide(grad)
    weights = b.op("Exp", scores - b.reshape(b.wide(log_total), [*q.sizes[:3], 1]))
    along = b.reduce("ReduceSum", wide * b.wide(result), [3])
    of_scores = weights * (wide @ _flipped(b, values) - along) * _scale(b, q, scale)
    weights, of_scores = _as_factor(b, weights), _as_factor(b, of_scores)

    def of_groups(x: Value, like: Tensor) -> Value:
        groups = like.sizes[1]
        split = b.reshape(x, [batch, groups, b.size(heads) / b.size(groups), *like.sizes[2:]])
        return x if groups == heads else b.reduce("ReduceSum", split, [2], keep=False)

    of_keys, of_values = _flipped(b, of_scores) @ b.wide(q), _flipped(b, weights) @ wide
    return of_scores @ keys, of_groups(of_keys, k), of_groups(of_values, v)
