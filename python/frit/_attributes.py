"""A node's attributes and annotations, as dicts."""

import ctypes
import numbers
from collections.abc import Iterator, MutableMapping
from ctypes import c_char_p, c_double, c_float, c_int, c_int64, c_void_p
from typing import Any

import numpy as np

from frit import _native
from frit._handles import Handle
from frit._library import array_of, c, decode, encode, listed, structure, tensor_of
from frit._native import Error

_Attribute = structure(
    name=c_char_p, kind=c_int, count=c_int, whole=c_int64, real=c_double, string=c_char_p,
    strings=ctypes.POINTER(c_char_p), tensor=c_void_p, subgraph=c_void_p,
)  # fmt: skip
_INT, _FLOAT, _STRING, _INTS, _FLOATS, _STRINGS, _TENSOR, _GRAPH = range(8)


def _whole(what: str, value: Any) -> int:
    if not -(1 << 63) <= value < 1 << 63:
        raise Error(f"{what} is {value}, which 64 bits cannot hold")
    return int(value)


def _setting(what: str, value: Any) -> tuple[Any, ...]:
    """The function that sets an attribute of the value's kind, and its last arguments."""
    if isinstance(value, numbers.Integral | np.bool_):
        return c.node_set_int, _whole(what, value)
    if isinstance(value, numbers.Real):
        return c.node_set_float, float(value)
    if isinstance(value, str):
        return c.node_set_string, encode(what, value)
    if isinstance(value, type | np.dtype) and (code := _native.dtype_code(np.dtype(value))):
        return c.node_set_int, code
    if isinstance(value, np.ndarray):
        return c.node_set_tensor, tensor_of(what, value)
    if not isinstance(value, list | tuple | range):
        raise Error(f"{what} must be a number, text, a list of those or an array, not {value!r}")
    if all(isinstance(item, numbers.Integral) for item in value):
        return c.node_set_ints, array_of(c_int64, [_whole(what, x) for x in value]), len(value)
    if all(isinstance(item, numbers.Real) for item in value):
        return c.node_set_floats, array_of(c_float, value), len(value)
    return c.node_set_strings, array_of(c_char_p, [encode(what, x) for x in value]), len(value)


class _Table(MutableMapping[str, Any]):
    def __init__(self, node: Handle) -> None:
        self._node = node

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


class Attributes(_Table):
    """A subgraph is read here, and made by `Node.subgraph`."""

    def __init__(self, node: Handle, graph_class: type[Handle]) -> None:
        super().__init__(node)
        self._graph_class = graph_class

    def __iter__(self) -> Iterator[str]:
        found = _Attribute()

        def name_at(node: int, index: int) -> Any:
            return found.name if c.node_attribute_at(node, index, ctypes.byref(found)) else None

        return iter([decode(name) for name in listed(name_at, self._node._live())])

    def __getitem__(self, name: str) -> Any:
        found = _Attribute()
        if not c.node_attribute(self._node._live(), encode("a name", name), ctypes.byref(found)):
            raise KeyError(name)
        if found.tensor:
            array = _native.array_at(found.tensor, None)
            return array.copy() if found.kind == _TENSOR else array.tolist()
        if found.kind == _STRINGS:
            return [decode(found.strings[index]) for index in range(found.count)]
        if found.kind == _GRAPH:
            return self._graph_class._at(self._node._root, found.subgraph)
        return {_INT: found.whole, _FLOAT: found.real, _STRING: decode(found.string)}.get(
            found.kind
        )

    def __setitem__(self, name: str, value: object) -> None:
        function, *arguments = _setting(f'attribute "{name}"', value)
        self._node._edit(function, encode("a name", name), *arguments)

    def __delitem__(self, name: str) -> None:
        self[name]
        self._node._edit(c.node_unset, encode("a name", name))


class Annotations(_Table):
    def __iter__(self) -> Iterator[str]:
        return iter([decode(key) for key in listed(c.node_annotation_key, self._node._live())])

    def __getitem__(self, key: str) -> Any:
        value = c.node_annotation(self._node._live(), encode("a key", key))
        if value is None:
            raise KeyError(key)
        return decode(value)

    def __setitem__(self, key: str, value: object) -> None:
        self._node._edit(c.node_annotate, encode("a key", key), encode("an annotation", value))

    def __delitem__(self, key: str) -> None:
        self[key]
        self._node._edit(c.node_annotate, encode("a key", key), None)
