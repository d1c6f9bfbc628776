"""The one table from ATen's operators to Frit's. The files of `operators/` fill it.

A mapping takes the builder and then the operator's own arguments, with a `Tensor` for each tensor
and a `Size` for each SymInt. It gives a value, or a sequence with one for each result, in which
None stands for one that it lacks. It raises UnsupportedError to leave its node to PyTorch.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import torch

Mapping: TypeAlias = Callable[..., Any]
_M = TypeVar("_M", bound=Mapping)

TABLE: dict[Any, Mapping] = {}


def overloads(names: str) -> list[Any]:
    """Of names such as "add.Tensor", "relu" for the default overload, or "prims::erfc"."""
    found = []
    for name in names.split():
        space, _, rest = name.rpartition("::")
        packet, _, overload = rest.partition(".")
        namespace = getattr(torch.ops, space or "aten")
        found.append(getattr(getattr(namespace, packet), overload or "default"))
    return found


def maps(names: str) -> Callable[[_M], _M]:
    def register(mapping: _M) -> _M:
        for target in overloads(names):
            assert target not in TABLE, target
            TABLE[target] = mapping
        return mapping

    return register
