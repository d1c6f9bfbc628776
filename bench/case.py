"""A case: a function of arrays, and the sizes and dtype that it is timed at."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from bench.arrays import Array, Arrays

Tensor: TypeAlias = NDArray[Any]
Feed: TypeAlias = dict[str, Tensor]
Sizes: TypeAlias = Mapping[str, int]

DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
}
NARROW = ("f16", "bf16")


@dataclass(frozen=True)
class Input:
    """An axis is a number, the name of a size, or a multiple of one such as 4*hidden."""

    name: str
    axes: str
    values: Literal["normal", "positive", "weights", "pixels", "row indices", "causal"] = "normal"
    constant: bool = False

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(
            math.prod(int(factor) if factor.isdigit() else sizes[factor] for factor in factors)
            for factors in (axis.split("*") for axis in self.axes.split())
        )

    def symbolic_shape(self) -> list[int | str]:
        return [
            int(axis) if axis.isdigit() else "_x".join(reversed(axis.split("*")))
            for axis in self.axes.split()
        ]

    def draw(self, sizes: Sizes, dtype: str, random: np.random.Generator) -> Tensor:
        shape = self.shape(sizes)
        values: Tensor
        match self.values:
            case "pixels":
                return random.integers(0, 256, shape, np.uint8)
            case "row indices":
                return random.integers(0, sizes["rows"], shape, np.int64)
            case "causal":
                values = np.triu(np.full(shape, -1e4), 1)
            case "positive":
                values = random.uniform(0.5, 1.5, shape)
            case "weights":
                values = random.standard_normal(shape) / math.sqrt(shape[0])
            case "normal":
                values = random.standard_normal(shape, np.float32)
        return values.astype(DTYPES[dtype])


@dataclass(frozen=True)
class Spelling:
    """One way to hand a case to an engine."""

    library: bool = False  # with the engine's own calls for composites
    widened: bool = False  # with narrow inputs cast to f32 and the results cast back

    def __str__(self) -> str:
        return ("library" if self.library else "primitives") + (" in f32" if self.widened else "")


def _as_tuple(results: Any) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


@dataclass(frozen=True)
class Case:
    kind: str
    # Takes the Arrays, the sizes and each input, and gives an array or a tuple of them.
    body: Callable[..., Any]
    inputs: Sequence[Input]
    sizes: Sizes = field(default_factory=dict)
    dtype: str = "f32"
    any_float: bool = True  # whether the kind also makes sense in f16 and bf16
    flops: Callable[[Sizes], float] | None = None
    share_read: Callable[[Sizes], float] | None = None  # of the input bytes, if not all

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.inputs[0].shape(self.sizes)))
        return f"{self.kind} {'u8' if self.inputs[0].values == 'pixels' else self.dtype} {shape}"

    def function(
        self, xp: Arrays, spelling: Spelling, constants: Mapping[str, Array]
    ) -> Callable[..., tuple[Array, ...]]:
        """The case as a function of the inputs that are not constant, which come first."""
        body, sizes, dtype, bound = self.body, self.sizes, self.dtype, tuple(constants.values())
        is_float = [spec.values not in ("pixels", "row indices") for spec in self.inputs]

        def plain(*arrays: Array) -> tuple[Array, ...]:
            return _as_tuple(body(xp, sizes, *arrays, *bound))

        def widened(*arrays: Array) -> tuple[Array, ...]:
            pairs = zip((*arrays, *bound), is_float, strict=True)
            results = body(xp, sizes, *(xp.cast(x, "f32") if wide else x for x, wide in pairs))
            return tuple(xp.cast(x, dtype) for x in _as_tuple(results))

        return widened if spelling.widened else plain
