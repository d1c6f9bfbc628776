"""Checks that turn an argument of the wrong kind into a frit.Error."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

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
