"""Models that can be pickled and copied. A copy is loaded again, and then given the states."""

import copy
import ctypes
import dataclasses
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

from numpy.typing import NDArray

from frit import _native
from frit._library import array_from, c, tensor_of
from frit._model import Model, Source
from frit._native import Error
from frit._originals import Keeper, Original
from frit._packages import package_names
from frit._passes import Pattern
from frit._resources import Resources, Shared
from frit._settings import Options


@dataclasses.dataclass
class _Recipe:
    model_id: str | None
    original: Original
    options: dict[str, Any]
    passes: Shared
    packages: set[str]


def _snapshot(value: Any) -> Any:
    """Of an option that has been accepted, and that its owner may go on to change."""
    if isinstance(value, Mapping):
        return {key: _snapshot(item) for key, item in value.items()}
    if isinstance(value, Pattern):
        return Pattern(value.name, value.pattern.copy(), value.replacement.copy(), value.when)
    if isinstance(value, str | bytes) or callable(value):
        return value
    try:
        items = iter(value)
    except TypeError:
        return value
    return [_snapshot(item) for item in items]


def _listed(value: Any) -> Any:
    """An iterator can be read only once."""
    if isinstance(value, Mapping):
        return {key: _listed(item) for key, item in value.items()}
    return list(value) if isinstance(value, Iterator) else value


def _compare_packages(needed: set[str]) -> None:
    """They replace operators and add passes, so they are a part of a model."""
    present = package_names()
    if missing := sorted(needed - present):
        raise Error(
            f"the model was loaded with the packages {missing}; "
            "load them here first, with frit.load_package or FRIT_OP_PATH"
        )
    if added := sorted(present - needed):
        warnings.warn(f"the copy has the packages {added}, which its model lacked", stacklevel=3)


def _tensors(parts: list[Any]) -> Any:
    return ctypes.create_string_buffer(b"".join(map(bytes, parts)))


class CopyableModel(Model):
    """Pickling or copying it takes its session's variables and operators along."""

    def __init__(
        self,
        resources: Resources,
        model_id: str | None,
        source: Source,
        picklable: bool | None,
        /,
        **options: Unpack[Options],
    ) -> None:
        given: dict[str, Any] = _listed(options)
        packages = package_names()
        with Keeper(source, picklable) as keeper:
            self._load(resources, model_id, source, given)
        given.pop("dump", None)  # it is about this load, and not the model
        constants = given.pop("constants", None) or {}
        given = {} if picklable is False else _snapshot(given)
        if constants and picklable is not False:
            given["constants"] = {name: array_from(name, x).copy() for name, x in constants.items()}
        passes = Shared("passes", given.pop("passes", None) or [])
        self._recipe = _Recipe(model_id, keeper.original, given, passes, packages)

    def _load(
        self, resources: Resources, model_id: str | None, source: Source, options: dict[str, Any]
    ) -> None:
        before = set(vars(self))
        super().__init__(resources, model_id, source, **options)
        self._made_by_loading = vars(self).keys() - before - {"_resources", "_facts"}

    def _read_states(self) -> list[NDArray[Any] | None]:
        empty, count = tensor_of("a state", None), len(self.get_states())
        tensors, size = _tensors([empty] * count), len(empty)
        c.model_read_states(self._address(), tensors, count)
        return [
            _native.array_at(ctypes.addressof(tensors) + start, None)
            if any(tensors.raw[start : start + size])
            else None
            for start in range(0, count * size, size)
        ]

    def __getstate__(self) -> tuple[dict[str, Any], list[NDArray[Any] | None], int]:
        runs = c.model_run_count(self._address())
        left_out = {*self._made_by_loading, "_made_by_loading"}
        attributes = {name: item for name, item in vars(self).items() if name not in left_out}
        return attributes, self._read_states(), runs

    def __reduce__(self) -> Any:
        return _empty, (type(self),), self.__getstate__()

    def __setstate__(self, state: tuple[dict[str, Any], list[NDArray[Any] | None], int]) -> None:
        attributes, states, runs = state
        recipe: _Recipe = attributes["_recipe"]
        _compare_packages(recipe.packages)
        options = recipe.options | {"passes": recipe.passes.value}
        with recipe.original.opened() as source:
            self._load(attributes["_resources"], recipe.model_id, source, options)
        vars(self).update(attributes, _recipe=copy.copy(recipe))
        tensors = [tensor_of("a state", value) for value in states]
        c.model_write_states(self._address(), _tensors(tensors), len(tensors))
        c.model_set_run_count(self._address(), runs)


def _empty(kind: type[CopyableModel]) -> CopyableModel:
    return kind.__new__(kind)
