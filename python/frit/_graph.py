"""A graph of operators: building, editing, inferring, optimising and saving it."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from frit import _inputs
from frit._arguments import path_of
from frit._descriptions import Shape, description
from frit._handles import Handle, Root, position
from frit._library import array_from, c, decode, encode, free, given, listed, tensor_of
from frit._native import Error
from frit._node import Node
from frit._passes import Pass
from frit._settings import Settings
from frit._value import Value

_entered: contextvars.ContextVar[tuple[Graph, ...]] = contextvars.ContextVar("graphs", default=())


def _is_float(dtype: np.dtype[Any] | None) -> bool:
    return dtype is not None and dtype.kind not in "biu"


class Graph(Handle):
    """Inside `with graph:`, arithmetic and `frit.op` add their nodes to it. Elsewhere they add them
    to the innermost graph of their operands."""

    __slots__ = ()

    def __init__(self, name: str = "graph") -> None:
        self._address = c.graph_new(encode("the name of a graph", name))
        self._root = Root(self._address, [])
        c.graph_take_error(self._address)

    # ---- Files and copies ----

    @classmethod
    def load(cls, path_or_bytes: str | os.PathLike[str] | bytes) -> Graph:
        """Reads an ONNX model, or the graph of a .frit file without its code."""
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            content = bytes(path_or_bytes)
            address = given(c.graph_parse, content, len(content))
        else:
            address = given(c.graph_load, path_of(path_or_bytes))
        return cls._at(Root(address, []), address)

    def save(self, path: str | os.PathLike[str], *, external_data: bool = False) -> None:
        """Writes ONNX. With `external_data`, or past 2 GB, large weights go to path + ".data"."""
        c.graph_save(self._live(), path_of(path), bool(external_data))

    def to_bytes(self) -> bytes:
        with self._serialized() as content:
            return bytes(content)

    @contextlib.contextmanager
    def _serialized(self) -> Iterator[memoryview]:
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        c.graph_serialize(self._live(), ctypes.byref(address), ctypes.byref(size))
        try:
            yield memoryview((ctypes.c_char * size.value).from_address(address.value or 0))
        finally:
            free(address)

    def copy(self) -> Graph:
        """A deep copy of a root graph."""
        address = given(c.graph_copy, self._live())
        return Graph._at(Root(address, list(self._root.borrowed)), address)

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Graph:
        return self.copy()

    def __reduce__(self) -> Any:
        return Graph.load, (self.to_bytes(),)

    # ---- Building ----

    def input(
        self,
        name: str,
        dtype: DTypeLike | None = None,
        shape: Shape | None = None,
        layout: str = "ND",
    ) -> Value:
        """A size is a number, None, a name, or a range such as "batch=1..64". The inputs of a
        subgraph need no description."""
        described = description(f'input "{name}"', dtype, shape, layout)
        address = self._edit(c.described_input, encode("a name", name), described)
        return Value._at(self._root, address)

    def output(
        self,
        name: str,
        value: object,
        dtype: DTypeLike | None = None,
        shape: Shape | None = None,
        layout: str = "ND",
        placement: str = "host",
    ) -> None:
        """Inferring or compiling fails unless the value fits what is given of a description. With
        the placement "device", a session on a GPU always leaves it there."""
        described = description(f'output "{name}"', dtype, shape, layout, placement)
        address = self._literal(value, None)._live()
        self._edit(c.described_output, encode("a name", name), address, described)

    def constant(self, value: object, *, borrow: bool = False) -> Value:
        """With `borrow` the array is not copied, and must not change while anything uses it."""
        tensor = tensor_of("a constant", _plain_array(value))
        address = self._edit(c.borrowed_constant if borrow else c.constant, tensor)
        if borrow:
            self._root.borrowed.append(tensor.array)
        return Value._at(self._root, address)

    def variable(self, name: str, initial: object) -> Value:
        """A tensor that lives in the session, shared by name among its graphs."""
        tensor = tensor_of(f'variable "{name}"', _plain_array(initial))
        return Value._at(self._root, self._edit(c.variable, encode("a name", name), tensor))

    def node(self, kind: str, /, *inputs: object, name: str = "", **attributes: object) -> Node:
        """A node of any type, perhaps "domain.Type", with its inputs in order."""
        address = self._edit(c.node_new, encode("a type", kind), encode("a name", name))
        node = Node._at(self._root, address)
        try:
            for index, value in enumerate(inputs):
                node.connect(index, value)
            if attributes:
                node.attributes.update(attributes)
        except Error:
            node.remove()
            raise
        return node

    def op(self, kind: str, /, *inputs: object, name: str = "", **attributes: object) -> Value:
        """The first output of such a node."""
        return self.node(kind, *inputs, name=name, **attributes).output()

    def _literal(self, value: object, first: Value | None) -> Value:
        """Among a node's inputs, Python's floats take the float dtype of the first."""
        if isinstance(value, Value):
            return value
        if type(value) is float and first is not None and _is_float(first.dtype or np.dtype(float)):
            return self._operand(value, first)
        return self.constant(value)

    def _operand(self, value: object, like: Value) -> Value:
        if not _inputs.is_plain(value):
            return self._literal(value, None)
        dtype = like.dtype
        if dtype is None:
            return self.op("CastLike", array_from("an operand", value), like)
        try:
            return self.constant(_inputs.to_array(value, dtype))
        except (ValueError, OverflowError) as cause:
            raise Error(f"{value!r} cannot be an operand beside {dtype}: {cause}") from cause

    @staticmethod
    def _for(*operands: object) -> Graph:
        graphs = {operand.graph for operand in operands if isinstance(operand, Value)}
        for graph in reversed(_entered.get()):
            if all(other._root is graph._root for other in graphs):
                return graph
        if not graphs:
            raise Error("a node without a value among its inputs needs a graph: use graph.op")
        return graphs.pop() if len(graphs) == 1 else max(graphs, key=Graph._depth)

    def _depth(self) -> int:
        holder = self.holder
        return 0 if holder is None else 1 + holder.graph._depth()

    def __enter__(self) -> Graph:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])

    # ---- Looking and editing ----

    @property
    def name(self) -> str:
        return str(decode(c.graph_name(self._live())))

    @property
    def holder(self) -> Node | None:
        """The node whose branch or body this is."""
        return Node._maybe_at(self._root, c.graph_holder(self._live()))

    @property
    def inputs(self) -> list[Value]:
        return [Value._at(self._root, value) for value in listed(c.graph_input, self._live())]

    @property
    def outputs(self) -> dict[str, Value]:
        values = [Value._at(self._root, value) for value in listed(c.graph_output, self._live())]
        return dict(zip(self._output_names(), values, strict=True))

    def _output_names(self) -> list[str]:
        return [decode(name) for name in listed(c.graph_output_name, self._live())]

    def _output_position(self, output: str | int) -> int:
        if not isinstance(output, str):
            return position(output)
        if output not in (names := self._output_names()):
            raise Error(f'the graph has no output "{output}"; it has: {", ".join(names)}')
        return names.index(output)

    def set_output(self, output: str | int, value: Value) -> None:
        self._edit(c.graph_set_output, self._output_position(output), Value._address_of(value))

    def remove_output(self, output: str | int) -> None:
        self._edit(c.graph_remove_output, self._output_position(output))

    @property
    def nodes(self) -> list[Node]:
        """Its own, as they are listed."""
        nodes, address = [], None
        while address := c.graph_next_node(self._live(), address):
            nodes.append(Node._at(self._root, address))
        return nodes

    def walk(self) -> Iterator[Node]:
        """Its nodes, each followed by those of its subgraphs."""
        for node in self.nodes:
            yield node
            for item in node.attributes.values():
                if isinstance(item, Graph):
                    yield from item.walk()

    def find(self, name: str) -> Node | None:
        """The earliest node of this name, here or in a subgraph."""
        return Node._maybe_at(self._root, c.graph_find_node(self._live(), encode("a name", name)))

    def sort(self) -> list[Node]:
        """Lists the nodes in topological order, and gives them. A cycle is an error."""
        self._edit(c.graph_sort)
        return self.nodes

    def infer(self) -> int:
        """Verifies and infers what edits have reached, and gives the number of those nodes."""
        count: int = given(c.graph_infer, self._live(), kind=ctypes.c_int)
        return count

    def optimize(self, passes: Iterable[Pass] = (), disabled_passes: Iterable[str] = ()) -> None:
        """Runs your passes, those of packages and the built-in ones on the graph itself."""
        with Settings(self._root.borrowed) as settings:
            settings.set_passes(passes, disabled_passes)
            c.graph_optimize(self._live(), settings.pointer)

    def __repr__(self) -> str:
        return f'<frit.Graph "{self.name}">'


def _plain_array(value: object) -> object:
    """Python's floats are float32, and its ints int64."""
    if value is None or isinstance(value, Handle):
        raise Error(f"expected an array, a list or a number, not {value!r}")
    if not _inputs.is_plain(value):
        return value
    array = array_from("a constant", value)
    return array.astype(np.float32 if array.size else np.int64) if array.dtype == float else array


def op(kind: str, /, *inputs: object, name: str = "", **attributes: object) -> Value:
    """`Graph.op`, in the graph that arithmetic on these inputs would use."""
    return Graph._for(*inputs).op(kind, *inputs, name=name, **attributes)
