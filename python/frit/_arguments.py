"""Checks that turn an argument of the wrong kind into a frit.Error."""

import importlib
import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from frit._native import Error


def text(what: str, value: object) -> str:
    if isinstance(value, str) and value.isprintable():
        return value
    raise Error(f"{what} must be a name, not {value!r}")


def names(what: str, value: object) -> list[str]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise Error(f"{what} must be a list of names, not {value!r}")
    return [text(f"an item of {what}", item) for item in value]


def count(what: str, value: Any, bits: int) -> int:
    try:
        if 0 <= operator.index(value) < 1 << bits:
            return operator.index(value)
    except TypeError:
        pass
    raise Error(f"{what} must be a whole number from 0 to 2^{bits} - 1, not {value!r}")


def named(what: str, value: object) -> list[tuple[str, object]]:
    if not isinstance(value, Mapping):
        raise Error(f"{what} must be a dict by name, not {value!r}")
    return [(text(f"a key of {what}", key), item) for key, item in value.items()]


def dtype_of(owner: str, value: DTypeLike | None) -> np.dtype[Any] | None:
    if isinstance(value, str) and value not in np.sctypeDict:
        importlib.import_module("ml_dtypes")  # teaches NumPy the name
    try:
        return None if value is None else np.dtype(value)
    except (TypeError, ValueError, SyntaxError) as cause:
        raise Error(f"{owner}: {value!r} is not a dtype") from cause


def path_of(value: object) -> bytes:
    if not isinstance(value, str | os.PathLike):
        raise Error(f"expected a path, not {value!r}")
    path = os.fsencode(value)
    if b"\0" in path:
        raise Error(f"the path {value!r} contains a null character")
    return path
