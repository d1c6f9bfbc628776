"""A Frit graph under construction, as the mapping of an ATen operator sees it."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np
import torch

from frit._graph import Graph
from frit._value import Value
from frit.torch.sizes import Size, sizes_of

DTYPES: dict[Any, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(getattr(ml_dtypes, name, name))
    for name in (
        *("bool", "float16", "bfloat16", "float32", "float64"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
}
NARROW = (torch.float16, torch.bfloat16)
# PyTorch wraps a float that is too large for these, where Frit would saturate.
WRAPPING = (torch.uint8, torch.int8, torch.uint16, torch.int16)


def _real(x: Value) -> Value:
    return x.graph.op("Cast", x, to=np.float64)


def _whole(x: Value) -> Value:
    return x.graph.op("Cast", x, to=np.int64)


def _alike(*operands: Value) -> Sequence[Value]:
    return operands if len({x.dtype for x in operands}) == 1 else [_real(x) for x in operands]


# By the names of SymPy's and PyTorch's classes.
FORMULAS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, _alike(*terms)),
    "Mul": lambda *factors: reduce(operator.mul, _alike(*factors)),
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.truediv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": lambda *parts: parts[0].graph.op("Max", *_alike(*parts)),
    "Min": lambda *parts: parts[0].graph.op("Min", *_alike(*parts)),
    "ToFloat": _real,
    "IntTrueDiv": lambda x, y: _real(x) / _real(y),
    "FloatTrueDiv": lambda x, y: _real(x) / _real(y),
    "TruncToInt": _whole,
    "FloorToInt": lambda x: _whole(x.graph.op("Floor", _real(x))),
    "CeilToInt": lambda x: _whole(x.graph.op("Ceil", _real(x))),
}


class UnsupportedError(Exception):
    """The node is left to PyTorch, for this reason."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise UnsupportedError(otherwise)


class Tensor(Value):
    """An argument, with what PyTorch knows of it. `example` is a fake tensor or a SymFloat."""

    __slots__ = ("example", "sizes", "type")
    example: Any
    sizes: tuple[Size, ...]
    type: Any

    @staticmethod
    def of(value: Value, example: Any, dtype: Any = None) -> "Tensor":
        """`dtype` is the value's, where that is not the example's."""
        made = Tensor._at(value._root, value._address)
        made.example = example
        is_tensor = isinstance(example, torch.Tensor)
        made.sizes = sizes_of(example) if is_tensor else ()
        made.type = dtype or (example.dtype if is_tensor else None)
        return made

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def count(self) -> Size:
        return math.prod(self.sizes)

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)

    def axes(self, dims: int | Iterable[int] | None) -> list[int]:
        """No dims stand for all."""
        listed = [dims] if isinstance(dims, int) else list(dims or range(self.rank))
        return sorted({self.axis(dim) for dim in listed}) if self.rank else []


def computed(dtype: Any) -> Any:
    return torch.float32 if dtype in NARROW else dtype


class Builder:
    """`dtype` and `sizes` are those of the first result of the node in hand. What its mapping gives
    is cast to the dtype of each result."""

    def __init__(self, name: str) -> None:
        self.graph = Graph(name)
        self.node, self.op = self.graph.node, self.graph.op
        self.formulas: dict[Size, Value] = {}
        self.seed: Value | None = None
        self.results: list[Any] = []  # fake tensors
        self._constants: dict[object, Value] = {}
        self._draws = 0

    @property
    def dtype(self) -> Any:
        return next(result.dtype for result in self.results if result is not None)

    @property
    def sizes(self) -> tuple[Size, ...]:
        return sizes_of(self.results[0])

    # ---- Numbers and sizes ----

    def _constant(self, value: object, dtype: Any) -> Value:
        key = repr(value), dtype  # which tells the zeros apart
        if key not in self._constants:
            with np.errstate(over="ignore", invalid="ignore"):
                array = np.asarray(value).astype(DTYPES[dtype])
            self._constants[key] = self.graph.constant(array)
        return self._constants[key]

    def size(self, size: Size) -> Value:
        """As an i64 without axes. A number that does not follow from sizes is a value already."""
        if isinstance(size, Value):
            return size
        if isinstance(size, int) or size.is_Integer:
            return self._constant(int(size), torch.int64)
        if size.is_Float:
            return self._constant(float(size), torch.float64)
        if size not in self.formulas:
            kind, parts = type(size).__name__, size.args
            if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
                kind, parts = "Mul", [parts[0]] * int(parts[1])
            require(kind in FORMULAS, f"the size {size}")
            self.formulas[size] = FORMULAS[kind](*map(self.size, parts))
        return self.formulas[size]

    def ints(self, sizes: Iterable[Size]) -> Value:
        """As a row of i64."""
        key = tuple(sizes)
        if all(isinstance(size, int) for size in key):
            return self._constant(key, torch.int64)
        if key not in self.formulas:
            parts = [self.op("Unsqueeze", self.size(size), self.ints([0])) for size in key]
            self.formulas[key] = self.op("Concat", *parts, axis=0)
        return self.formulas[key]

    def measure(self, x: Value, axis: int) -> Value:
        return self.op("Gather", self.op("Shape", x), self.size(axis))

    # ---- Dtypes ----

    def cast(self, x: Any, dtype: Any) -> Value:
        """Of a value, a number or a size."""
        require(not isinstance(x, complex), "a complex number")
        if isinstance(x, int | float):
            return self._constant(x, dtype)
        value: Value = x if isinstance(x, Value) else self.size(x)
        own = DTYPES[x.type] if isinstance(x, Tensor) and x.type else value.dtype
        if own is None:
            self.graph.infer()  # which raises the cause
        if own == DTYPES[dtype]:
            return value
        if dtype in WRAPPING and own is not None and own.kind not in "biu":
            value = _whole(value)
        return self.op("Cast", value, to=DTYPES[dtype])

    def common(self, dtype: Any, *operands: Any) -> list[Value]:
        """In `dtype`, or in f32 if that would round a number among them, as PyTorch does not."""
        if dtype in NARROW and not all(_is_exact(x, dtype) for x in operands):
            dtype = torch.float32
        return [self.cast(x, dtype) for x in operands]

    def wide(self, x: Any) -> Value:
        """In the dtype that the result is computed in."""
        return self.cast(x, computed(self.dtype))

    # ---- Steps ----

    def reshape(self, x: Value, sizes: Iterable[Size]) -> Value:
        return self.op("Reshape", x, self.ints(sizes), allowzero=1)

    def expand(self, x: Value, sizes: Iterable[Size]) -> Value:
        return self.op("Expand", x, self.ints(sizes))

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        return x if list(order) == sorted(order) else self.op("Transpose", x, perm=list(order))

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        """One side may be a number."""
        like = yes if isinstance(yes, Value) else no
        return self.op("Where", condition, *(self.graph._operand(x, like) for x in (yes, no)))

    def reduce(self, kind: str, x: Value, axes: Sequence[int], keep: bool = True) -> Value:
        """Over no axis, if none is listed."""
        return self.op(kind, x, self.ints(axes), keepdims=int(keep), noop_with_empty_axes=1)

    def full(self, number: Any, sizes: Iterable[Size], dtype: Any) -> Value:
        return self.expand(self.cast(number, dtype), sizes)

    def part(self, x: Value, axis: int, start: Size, end: Size, step: Size = 1) -> Value:
        return self.op("Slice", x, *(self.ints([number]) for number in (start, end, axis, step)))

    def column(self, x: Value) -> Value:
        return self.op("Unsqueeze", x, self.ints([1]))

    def positions(self, count: Size, inner: int = 0) -> Value:
        """From 0 up, with `inner` axes of size 1 after their own."""
        row = self.op("Range", self.size(0), self.size(count), self.size(1))
        return self.reshape(row, [count] + [1] * inner) if inner else row

    def next_seed(self) -> Value:
        """Two i64, which follow from what PyTorch's generator gives in each run."""
        assert self.seed is not None
        self._draws += 1
        return self.seed + self.ints([0, self._draws])

    def draw(
        self, distribution: str, sizes: Iterable[Size], dtype: Any, seed: Value | None = None
    ) -> Value:
        """ "Uniform" or "Normal" numbers."""
        seed = self.next_seed() if seed is None else seed
        return self.op(
            f"StatelessRandom{distribution}", self.ints(sizes), seed, dtype=DTYPES[dtype]
        )


def _is_exact(x: Any, dtype: Any) -> bool:
    if not isinstance(x, int | float):
        return isinstance(x, Value) and not (
            isinstance(x, Tensor) and x.type != dtype and not x.rank
        )
    with np.errstate(over="ignore"):
        return bool(float(np.float64(x).astype(DTYPES[dtype])) == x)
