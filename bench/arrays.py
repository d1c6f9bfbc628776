"""The array interface that each case is written against, once.

Arithmetic uses Python's operators on an engine's own arrays. An engine supplies the primitives,
and in a subclass replaces the composites for which it has a library call.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from bench.convolution import Geometry

Array: TypeAlias = Any

EPSILON = 1e-5


class Arrays:
    abs: Callable[[Array], Array]
    erf: Callable[[Array], Array]
    exp: Callable[[Array], Array]
    log: Callable[[Array], Array]
    relu: Callable[[Array], Array]
    sigmoid: Callable[[Array], Array]
    sqrt: Callable[[Array], Array]
    tanh: Callable[[Array], Array]

    # (x, axis, keep that axis)
    max: Callable[[Array, int, bool], Array]
    mean: Callable[[Array, int, bool], Array]
    min: Callable[[Array, int, bool], Array]
    sum: Callable[[Array, int, bool], Array]

    cast: Callable[[Array, str], Array]
    transpose: Callable[[Array, tuple[int, ...]], Array]
    take_rows: Callable[[Array, Array], Array]
    convolve: Callable[[Array, Array, Array, Geometry], Array]  # (x, weights, bias, geometry)
    # These two work along the last axis.
    concat: Callable[[Sequence[Array]], Array]
    split: Callable[[Array, int], Sequence[Array]]

    def halves(self, x: Array) -> tuple[Array, Array]:
        middle = x.shape[-1] // 2
        return x[..., :middle], x[..., middle:]

    # The composites.

    def softmax(self, x: Array) -> Array:
        exponentials = self.exp(x - self.max(x, -1, True))
        return exponentials / self.sum(exponentials, -1, True)

    def log_sum_exp(self, x: Array) -> Array:
        largest = self.max(x, -1, True)
        return self.log(self.sum(self.exp(x - largest), -1, True)) + largest

    def standardise(self, x: Array, axis: int) -> Array:
        centred = x - self.mean(x, axis, True)
        return centred / self.sqrt(self.mean(centred * centred, axis, True) + EPSILON)

    def standardise_columns(self, x: Array) -> Array:
        return self.standardise(x, 0)

    def layer_norm(self, x: Array, scale: Array, bias: Array) -> Array:
        return self.standardise(x, -1) * scale + bias

    def rms_norm(self, x: Array, scale: Array) -> Array:
        return x / self.sqrt(self.mean(x * x, -1, True) + EPSILON) * scale

    def gelu(self, x: Array) -> Array:
        return x * (self.erf(x / math.sqrt(2)) + 1) * 0.5

    def silu(self, x: Array) -> Array:
        return x * self.sigmoid(x)

    def softplus_grad(self, gradients: Array, features: Array) -> Array:
        return gradients * self.sigmoid(features)

    def mean_of_rows(self, table: Array, indices: Array) -> Array:
        return self.mean(self.take_rows(table, indices), 1, False)

    def distances(self, points: Array, centres: Array) -> Array:
        """Squared, from [n, 1, d] and [1, m, d]."""
        difference = points - centres
        return self.sum(difference * difference, -1, False)

    def flipped(self, x: Array) -> Array:
        """With the last two axes exchanged, as an operand of a product."""
        return self.transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))

    def product(self, a: Array, b: Array, flip_a: bool, flip_b: bool) -> Array:
        return (self.flipped(a) if flip_a else a) @ (self.flipped(b) if flip_b else b)

    def linear(self, x: Array, weights: Array, bias: Array) -> Array:
        return x @ weights + bias

    def attention(self, q: Array, k: Array, v: Array, mask: Array, scale: float) -> Array:
        return self.softmax(q @ self.transpose(k, (0, 1, 3, 2)) * scale + mask) @ v


class NumpyLikeArrays(Arrays):
    """The primitives that NumPy and jax.numpy spell alike."""

    def __init__(self, np: Any) -> None:
        self.abs, self.exp, self.log, self.sqrt, self.tanh = (
            np.abs,
            np.exp,
            np.log,
            np.sqrt,
            np.tanh,
        )
        self.relu = lambda x: np.maximum(x, 0)
        self.max = lambda x, axis, keep: np.max(x, axis, keepdims=keep)
        self.mean = lambda x, axis, keep: np.mean(x, axis, keepdims=keep)
        self.min = lambda x, axis, keep: np.min(x, axis, keepdims=keep)
        self.sum = lambda x, axis, keep: np.sum(x, axis, keepdims=keep)
        self.transpose = np.transpose
        self.take_rows = lambda table, indices: table[indices]
        self.concat = lambda parts: np.concatenate(parts, -1)
        self.split = lambda x, count: np.split(x, count, -1)
