"""What graphs, nodes and values have in common: an address that lasts as long as their root."""

import operator
from typing import Any, Self

from frit._library import c
from frit._native import Error


class Root:
    """A root graph in C. One that a pass is only lent ends when the pass returns."""

    def __init__(self, address: int, borrowed: list[object], *, owned: bool = True) -> None:
        self.address: int | None = address
        self.borrowed = borrowed  # arrays that its constants lie in
        self._free = c.graph_free if owned else None

    def __del__(self) -> None:
        if self._free:
            self._free(self.address)


class Handle:
    __slots__ = ("_address", "_root")
    _root: Root
    _address: int

    @classmethod
    def _at(cls, root: Root, address: int) -> Self:
        handle = object.__new__(cls)
        handle._root, handle._address = root, address
        return handle

    @classmethod
    def _maybe_at(cls, root: Root, address: int | None) -> Self | None:
        return cls._at(root, address) if address else None

    @classmethod
    def _address_of(cls, handle: object) -> int:
        if not isinstance(handle, cls):
            raise Error(f"expected a frit.{cls.__name__}, not {handle!r}")
        return handle._live()

    def _live(self) -> int:
        if self._root.address is None:
            raise Error("the graph was lent to a pass, which has returned")
        return self._address

    def _edit(self, function: Any, *arguments: object) -> Any:
        made = function(self._live(), *arguments)
        c.graph_take_error(self._root.address)
        return made

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __reduce__(self) -> Any:
        raise Error("only a root graph can be copied or pickled, with all its nodes and values")


def position(index: object) -> int:
    try:
        if 0 <= (number := operator.index(index)) < 1 << 31:  # type: ignore[arg-type]
            return number
    except TypeError:
        pass
    raise Error(f"expected a position from 0, not {index!r}")
