"""A node of a graph: its ports, attributes and edges."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

import frit
from frit._attributes import Annotations, Attributes
from frit._descriptions import Shape, description
from frit._handles import Handle, position
from frit._library import c, decode, encode, listed
from frit._native import Error
from frit._value import Value

if TYPE_CHECKING:
    from frit._graph import Graph

_MOST_PORTS = 256  # a variadic one has every later position


class Node(Handle):
    """Made by `Graph.node`. A port is given by its name or its position."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return str(decode(c.node_name(self._live())))

    @property
    def type(self) -> str:
        return str(decode(c.node_type(self._live())))

    @property
    def domain(self) -> str | None:
        """Empty for ONNX's; None if none was given and no operator has the type."""
        domain: str | None = decode(c.node_domain(self._live()))
        return domain

    @property
    def graph(self) -> Graph:
        return frit.Graph._at(self._root, c.node_graph(self._live()))

    @property
    def is_registered(self) -> bool:
        return bool(c.node_is_registered(self._live()))

    @property
    def is_removed(self) -> bool:
        return bool(c.node_is_removed(self._live()))

    @property
    def attributes(self) -> Attributes:
        return Attributes(self, frit.Graph)

    @property
    def annotations(self) -> Annotations:
        """Text of your own, which copies and files keep."""
        return Annotations(self)

    def subgraph(self, name: str) -> Graph:
        """A new, empty branch or body. It may use the values of the graphs around it."""
        return frit.Graph._at(self._root, self._edit(c.node_subgraph, encode("a name", name)))

    @property
    def inputs(self) -> list[Value | None]:
        """By position, with None for a port that is left open."""
        positions = range(c.node_input_count(self._live()))
        return [Value._maybe_at(self._root, c.node_input(self._address, i)) for i in positions]

    @property
    def input_ports(self) -> list[str | None]:
        """The name of the port at each of those positions."""
        positions = range(c.node_input_count(self._live()))
        return [decode(c.node_input_port(self._address, i)) for i in positions]

    @property
    def outputs(self) -> list[Value]:
        """As far as the last that has been asked for."""
        return [self.output(i) for i in range(c.node_output_count(self._live()))]

    @property
    def output_ports(self) -> list[str | None]:
        positions = range(c.node_output_count(self._live()))
        return [decode(c.node_output_port(self._address, i)) for i in positions]

    def input(self, port: str | int = 0) -> Value | None:
        if not isinstance(port, str):
            return Value._maybe_at(self._root, c.node_input(self._live(), position(port)))
        ports = self.input_ports
        if port in ports:
            return self.input(ports.index(port))
        if encode("a port", port) in itertools.islice(
            listed(c.node_input_port, self._address), _MOST_PORTS
        ):
            return None
        raise Error(f'{self} has no input "{port}"')

    def output(self, port: str | int = 0) -> Value:
        if isinstance(port, str):
            return Value._at(self._root, self._edit(c.node_output, encode("a port", port)))
        return Value._at(self._root, self._edit(c.node_output_at, position(port)))

    def connect(self, port: str | int, value: object) -> None:
        """Replaces what the port had, but adds to a variadic port that is given by name. None
        leaves it open; an array, a list or a number becomes a constant."""
        if value is not None and not isinstance(value, Value):
            value = self.graph._literal(value, self.input(0))
        address = None if value is None else value._live()
        if isinstance(port, str):
            self._edit(c.node_connect, encode("a port", port), address)
        else:
            self._edit(c.node_connect_at, position(port), address)

    def declare_input(self, port: str, *, variadic: bool = False) -> None:
        """For a type that is not registered."""
        self._edit(c.node_declare_input, encode("a port", port), bool(variadic))

    def declare_output(
        self,
        port: str,
        dtype: DTypeLike | None = None,
        shape: Shape | None = None,
        layout: str = "ND",
    ) -> Value:
        """For a type that is not registered. Inference takes the description for the output's."""
        described = description(f'output "{port}"', dtype, shape, layout)
        address = self._edit(c.node_declare_output, encode("a port", port), described)
        return Value._at(self._root, address)

    @property
    def waits_for(self) -> list[Node]:
        return [Node._at(self._root, node) for node in listed(c.node_waits_for, self._live())]

    def wait_for(self, *earlier: Node) -> None:
        """Adds control edges."""
        for node in earlier:
            self._edit(c.node_wait_for, Node._address_of(node))

    def stop_waiting(self, earlier: Node) -> None:
        self._edit(c.node_stop_waiting, Node._address_of(earlier))

    @property
    def engine(self) -> str | None:
        """What it is pinned to: "generated", "library", "package" or a package's name."""
        engine: str | None = decode(c.node_pinned_to(self._live()))
        return engine

    @engine.setter
    def engine(self, engine: str | None) -> None:
        self._edit(c.node_pin, None if engine is None else encode("an engine", engine))

    def mark(self) -> None:
        """Has the next inference work on it, as any edit does."""
        self._edit(c.node_mark)

    def remove(self) -> None:
        """Nothing may still use its outputs."""
        self._edit(c.node_remove)

    def replace_with(self, replacement: Node) -> None:
        """Gives its uses and control edges to another node, and removes it."""
        self._edit(c.node_replace, Node._address_of(replacement))

    def __repr__(self) -> str:
        return f'node "{self.name}" ({self.type})'
