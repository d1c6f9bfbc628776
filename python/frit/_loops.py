"""The loop builder. It records declarations, which the C library checks when a session is made."""

import contextlib
import numbers
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from numpy.typing import DTypeLike

from frit import _native
from frit._arguments import dtype_of, text
from frit._library import c
from frit._native import Error

Formula: TypeAlias = str | int
Formulas: TypeAlias = str | Sequence[Formula]

MAX_INPUTS = 3


class Loops:
    """A computation written as loops: a model for InferenceSession, or one of its `operators`.

    Declarations refer to each other by name and may come in any order. A list of axes or formulas
    is a sequence, or text with commas.
    """

    def __init__(self, name: str = "loops") -> None:
        self.name = name
        self._sizes: list[str] = []
        self._axes: list[tuple[str, str]] = []
        self._nodes: list[tuple[object, ...]] = []

    def size(self, *names: str) -> None:
        """Declares sizes, which each run binds by name or deduces from the shapes of its inputs."""
        self._sizes += [text("a size", name) for name in names]

    def axis(self, name: str, extent: Formula) -> None:
        """Declares an index that runs from 0 up to a formula, such as "2*rows - 1"."""
        self._axes.append((text("an axis", name), _formula(f'axis "{name}"', extent)))

    def node(
        self,
        name: str,
        op: str,
        *inputs: str,
        loops: Formulas | None = None,
        dtype: DTypeLike | None = None,
        axes: Formulas | None = None,
        extents: Formulas | None = None,
        strides: Formulas | None = None,
        offset: Formula | None = None,
        value: float = 0,
    ) -> str:
        """Declares a node and returns its name. "data" and "output" nodes are the ports."""
        label = f'node "{text("a node", name)}"'
        if len(inputs) > MAX_INPUTS:
            raise Error(f"{label} has {len(inputs)} inputs; no operation takes over {MAX_INPUTS}")
        names = [text(f"an input of {label}", given) for given in inputs]
        self._nodes.append(
            (
                name,
                text(f"the op of {label}", op),
                (*names, *[None] * (MAX_INPUTS - len(names))),
                _formulas(label, loops),
                dtype_of(label, dtype),
                _formulas(label, axes),
                _formulas(label, extents),
                _formulas(label, strides),
                None if offset is None else _formula(label, offset),
                _number(label, value),
            )
        )
        return name


@contextlib.contextmanager
def built(loops: Loops) -> Iterator[int]:
    """The address of the declarations so far, in C."""
    name = text("the name of a loop graph", loops.name)
    address = _native.build_loops(name, loops._sizes, loops._axes, loops._nodes)
    try:
        yield address
    finally:
        c.loops_free(address)


def _formula(owner: str, value: object) -> str:
    if isinstance(value, numbers.Integral) or (isinstance(value, str) and value.isprintable()):
        return str(value)
    raise Error(f"{owner}: expected text or a whole number, not {value!r}")


def _formulas(owner: str, value: object) -> str | None:
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ",".join(_formula(owner, item) for item in value)
    return None if value is None else _formula(owner, value)


def _number(owner: str, value: float) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError) as cause:
        raise Error(f"{owner}: its value must be a number, not {value!r}") from cause
