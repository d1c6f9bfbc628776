"""A tensor in a graph, with what inference knows of it, and arithmetic that adds nodes."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import frit
from frit import _native
from frit._descriptions import LAYOUTS
from frit._handles import Handle
from frit._library import c, decode, given
from frit._native import Error

if TYPE_CHECKING:
    from frit._graph import Graph
    from frit._node import Node


def _binary(
    kind: str, on_bools: str | None = None, *, swapped: bool = False
) -> Callable[[Value, object], Value]:
    def apply(self: Value, other: object) -> Value:
        graph = frit.Graph._for(self, other)
        operands = (self, graph._operand(other, self))
        chosen = on_bools if on_bools and self.dtype == np.bool_ else kind
        return graph.op(chosen, *(reversed(operands) if swapped else operands))

    return apply


def _floor_quotient(a: Any, b: Any, like: Value) -> Any:
    is_integer = like.dtype is not None and like.dtype.kind in "iu"
    return (a - a % b) / b if is_integer else frit.op("Floor", a / b)


class Value(Handle):
    """Python's numbers take the dtype of the value beside them. `==` compares the two values
    themselves, and not their elements."""

    __slots__ = ()
    __array_ufunc__ = None  # so that an array on the left leaves the work to this class

    @property
    def name(self) -> str | None:
        name: str | None = decode(c.value_name(self._live()))
        return name

    @property
    def graph(self) -> Graph:
        return frit.Graph._at(self._root, c.value_graph(self._live()))

    @property
    def node(self) -> Node | None:
        """What makes it; None for an input, a constant or a variable."""
        return frit.Node._maybe_at(self._root, c.value_node(self._live()))

    @property
    def readers(self) -> list[Node]:
        nodes = (ctypes.c_void_p * c.value_readers(self._live(), None, 0))()
        c.value_readers(self._address, nodes, len(nodes))
        return [frit.Node._at(self._root, node) for node in dict.fromkeys(reversed(nodes))]

    @property
    def constant(self) -> NDArray[Any] | None:
        """A copy of a constant's data; None for any other value."""
        tensor = c.value_constant(self._live())
        return _native.array_at(tensor, None).copy() if tensor else None

    @property
    def is_variable(self) -> bool:
        return bool(c.value_is_variable(self._live()))

    def _type(self) -> _native._Port:
        return _native.port_at(given(c.value_type, self._live()))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """None if it is not known, as with the three that follow."""
        return self._type()[1]

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """Each size is a number, or a formula in the names of sizes."""
        sizes = self._type()[3]
        return None if sizes is None else tuple(size for size, _, _ in sizes)

    @property
    def ranges(self) -> tuple[tuple[int, int | None], ...] | None:
        """The least and the greatest value of each size."""
        sizes = self._type()[3]
        return None if sizes is None else tuple((least, most) for _, least, most in sizes)

    @property
    def layout(self) -> str:
        """What the axes mean, such as "NCHW", however it is stored; "ND" if nothing says."""
        code: int = given(c.value_layout, self._live(), kind=ctypes.c_int)
        return LAYOUTS[code]

    def replace_with(self, replacement: Value) -> None:
        """Makes nodes and outputs use `replacement` instead, but for the node that makes that."""
        self._edit(c.value_replace, Value._address_of(replacement))

    __add__, __radd__ = _binary("Add"), _binary("Add", swapped=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", swapped=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", swapped=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", swapped=True)
    __mod__, __rmod__ = _binary("Mod"), _binary("Mod", swapped=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", swapped=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", swapped=True)
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__ = __rand__ = _binary("BitwiseAnd", "And")
    __or__ = __ror__ = _binary("BitwiseOr", "Or")
    __xor__ = __rxor__ = _binary("BitwiseXor", "Xor")

    def __floordiv__(self, other: object) -> Value:
        quotient: Value = _floor_quotient(self, other, self)
        return quotient

    def __rfloordiv__(self, other: object) -> Value:
        quotient: Value = _floor_quotient(other, self, self)
        return quotient

    def __neg__(self) -> Value:
        return frit.op("Neg", self)

    def __abs__(self) -> Value:
        return frit.op("Abs", self)

    def __invert__(self) -> Value:
        return frit.op("Not" if self.dtype == np.bool_ else "BitwiseNot", self)

    def __bool__(self) -> NoReturn:
        raise Error("a value has no truth until the graph runs; use an If node, or `is None`")

    def __repr__(self) -> str:
        return f"<frit.Value {self.name or self.node or 'constant'}>"
