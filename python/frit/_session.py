"""Sessions: several models by id, and the variables that they share."""

import concurrent.futures
import ctypes
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

from numpy.typing import NDArray

from frit import _inputs, _native
from frit._arguments import path_of, text
from frit._copies import CopyableModel
from frit._library import c, decode, encode, listed, tensor_of
from frit._loops import Loops
from frit._model import Model, Source, opened
from frit._native import Error
from frit._resources import Allocator, Resources
from frit._settings import Options, Settings


class Variables(Mapping[str, NDArray[Any]]):
    """A session's variables by name. Reading one gives a copy, and setting one copies."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    def __iter__(self) -> Iterator[str]:
        return map(decode, list(listed(c.session_variable, self._resources.address)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return any(own == name for own in self)

    def __getitem__(self, name: str) -> NDArray[Any]:
        tensor = tensor_of("a variable", None)
        try:
            c.session_read(self._resources.address, encode("a name", name), tensor)
        except Error as cause:
            raise cause if name in self else _Missing(*cause.args) from None
        return _native.array_at(ctypes.addressof(tensor), None)

    def __setitem__(self, name: str, value: object) -> None:
        if _inputs.is_plain(value):
            try:
                value = _inputs.to_array(value, self[name].dtype)
            except (ValueError, OverflowError) as cause:
                raise Error(f'the new value of variable "{name}" does not fit: {cause}') from cause
        tensor = tensor_of(f'the new value of variable "{name}"', value)
        c.session_write(self._resources.address, encode("a name", name), tensor)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes them all to an ONNX file, whole or not at all."""
        c.session_save(self._resources.address, path_of(path))

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Sets those that the file has, and makes any that the session lacks."""
        c.session_restore(self._resources.address, path_of(path))


class _Missing(Error, KeyError):
    """So that `get` works on the mappings here."""

    __str__ = Error.__str__


def compile(
    source: Source,
    path: str | os.PathLike[str],
    /,
    *,
    operators: Mapping[str, Loops] | None = None,
    **options: Unpack[Options],
) -> None:
    """Writes a .frit file with code for each `target`, or by default for every level."""
    if isinstance(source, Loops):
        raise Error("a loop graph has no file; make it an operator of a graph, and compile that")
    resources = Resources()
    resources.register(operators)
    borrowed: list[object] = []
    with Settings(borrowed) as settings, opened(source, borrowed) as graph:
        settings.set_options(None, **options)
        c.session_compile(resources.address, graph, settings.pointer, path_of(path))


class Session(Mapping[str, Model]):
    """Models by id, which share variables.

    `allocator` is given a size and returns a writable buffer, for all the session's tensors. The
    threads of `thread_pool` help with its runs, in place of Frit's.
    """

    def __init__(
        self,
        *,
        allocator: Allocator | None = None,
        thread_pool: concurrent.futures.Executor | None = None,
        operators: Mapping[str, Loops] | None = None,
    ) -> None:
        self._resources = Resources(allocator, thread_pool)
        self._models: dict[str, CopyableModel] = {}
        self.variables = Variables(self._resources)
        self._resources.register(operators)

    def add(
        self,
        model_id: str,
        source: Source,
        /,
        *,
        picklable: bool | None = None,
        **options: Unpack[Options],
    ) -> Model:
        """Adds an ONNX or .frit model (a path or bytes), a graph or a loop graph."""
        model = CopyableModel(
            self._resources, text("an id", model_id), source, picklable, **options
        )
        self._models[model_id] = model
        return model

    def compile(self, model_id: str) -> None:
        self[model_id].compile()

    def run(
        self,
        model_id: str,
        input_feed: Mapping[str, object],
        output_names: Sequence[str] | None = None,
    ) -> list[NDArray[Any]]:
        return self[model_id].run(output_names, input_feed)

    def remove(self, model_id: str) -> None:
        """The model is freed once nothing else holds it. Variables stay."""
        c.session_remove(self._resources.address, encode("an id", model_id))
        if model := self._models.pop(model_id, None):
            model._recipe.model_id = None  # another may take it

    def __getitem__(self, model_id: str) -> Model:
        model = self._models.get(model_id)
        if model is None:
            raise _Missing(f'the session has no model with id "{model_id}"')
        return model

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._models))

    def __len__(self) -> int:
        return len(self._models)
