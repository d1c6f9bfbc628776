"""Operator packages, and the registry that they add to."""

import os
from pathlib import Path
from typing import Any

from frit._arguments import path_of
from frit._library import c, given_json

_loaded_paths: list[object] = []


def load_package(path: str | os.PathLike[str]) -> None:
    """Loads a shared library of operators and passes, for the rest of the process."""
    c.package_load(path_of(path))
    _loaded_paths.append(path)


def registry() -> dict[str, list[dict[str, Any]]]:
    """The "operators" and "passes" that there are, each with the "package" that supplies it."""
    described: dict[str, list[dict[str, Any]]] = given_json(c.registry_describe)
    return described


def package_names() -> set[str]:
    """Listing the registry takes milliseconds, which a process without packages is spared."""
    if not _loaded_paths and not os.environ.get("FRIT_OP_PATH"):
        return set()
    return {entry["package"] for part in registry().values() for entry in part} - {None}


def get_include() -> str:
    """The folder of the C headers, for building a package."""
    return str(Path(__file__).with_name("include"))


def get_library() -> str:
    """The library that a package links."""
    return str(next(Path(__file__).parent.glob("libfrit.so.*")))
