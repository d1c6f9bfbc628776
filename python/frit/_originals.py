"""What a model was loaded from, in a form that can be loaded again.

A loaded model has only code and packed weights, so a copy has to start from the original. A large
file is left where it is, and known by its stamp. Anything else is held in memory, and never spilled
to a disk: bytes may be a model that was decrypted for just this process.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import os
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from ctypes import c_char_p, c_void_p
from pathlib import Path
from typing import Any, NoReturn, Self

from frit._arguments import path_of
from frit._graph import Graph
from frit._library import c, callback
from frit._loops import Loops
from frit._model import Source
from frit._native import Error

HELD_BYTES = 1 << 20
_SECOND = 1_000_000_000
_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # the longest that a file's times stand still
_NAME = "model"
_Found = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)


class _Held:
    def __init__(self, content: bytes) -> None:
        self._content = content

    def read(self) -> bytes:
        return self._content


class _InPlace:
    """A file of the user's. Any write, and any replacement, changes its stamp."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = self._current_stamp()
        self.size, self._changed = self._stamp[-2:]

    def _current_stamp(self) -> tuple[int, ...]:
        facts = self.path.stat()
        return facts.st_dev, facts.st_ino, facts.st_mtime_ns, facts.st_size, facts.st_ctime_ns

    def outlast_tick(self) -> None:
        """A write in the same tick of the clock as the latest would leave the stamp as it is."""
        tick = _TICK if self._changed % _SECOND else _COARSE_TICK
        if 0 < (left := self._changed + tick - time.time_ns()) <= tick:
            time.sleep(left / _SECOND)

    def check(self) -> None:
        with contextlib.suppress(OSError):
            if self._current_stamp() == self._stamp:
                return
        raise Error(
            f'"{self.path}" has changed or gone since the model was loaded from it; '
            "with picklable=True, a model keeps a copy of its files"
        )

    def read(self) -> bytes:
        self.check()
        content = self.path.read_bytes()
        self.check()
        return content


@contextlib.contextmanager
def _copying() -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as cause:
        raise Error(f"the model cannot be pickled or copied: {cause}") from cause


class Original:
    """None changes, so the copies of a model share it."""

    def confirm(self) -> None:
        """After the load: fails unless that has read the same."""

    def opened(self) -> contextlib.AbstractContextManager[Source]:
        raise NotImplementedError

    def __deepcopy__(self, _: object) -> Self:
        return self


class _Lost(Original):
    def __init__(self, reason: str) -> None:
        self._reason = reason

    def opened(self) -> NoReturn:
        with _copying():
            raise Error(self._reason)

    __reduce__ = opened


class _Files(Original):
    """By name: the model's file, and then those of its external data."""

    def __init__(
        self, files: Mapping[str, _Held | _InPlace], loaded_from: Iterable[_InPlace] = ()
    ) -> None:
        self._files, self._loaded_from = files, loaded_from

    def confirm(self) -> None:
        for file in self._loaded_from:
            file.check()

    @contextlib.contextmanager
    def opened(self) -> Iterator[Source]:
        (name, first), *others = self._files.items()
        with contextlib.ExitStack() as stack:
            with _copying():
                source: Source
                if others:
                    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                    for location, file in self._files.items():
                        (folder / location).parent.mkdir(parents=True, exist_ok=True)
                        (folder / location).write_bytes(file.read())
                    source = folder / name
                else:
                    source = first.read()
            yield source

    def __reduce__(self) -> Any:
        with _copying():
            return _unpickled, ({name: file.read() for name, file in self._files.items()},)


def _unpickled(contents: Mapping[str, bytes]) -> _Files:
    return _Files({name: _Held(content) for name, content in contents.items()})


class _Built(Original):
    """A loop graph, or a graph, which shares its weights with the caller's."""

    def __init__(self, source: Graph | Loops) -> None:
        self._source = copy.deepcopy(source)

    def opened(self) -> contextlib.AbstractContextManager[Source]:
        return contextlib.nullcontext(self._source)

    def __reduce__(self) -> Any:
        if isinstance(self._source, Loops):
            return _Built, (self._source,)
        with _copying():
            files = _of_graph(self._source)
        return files.__reduce__()


def _files_at(path: Path) -> dict[str, _InPlace]:
    files, locations = {path.name: _InPlace(path)}, []
    found = callback(_Found, lambda location, _: locations.append(os.fsdecode(location)))
    c.data_files(os.fsencode(path), found, None)
    return files | {location: _InPlace(path.parent / location) for location in sorted(locations)}


def _copies_of(files: Mapping[str, _InPlace]) -> dict[str, _Held]:
    return {name: _Held(file.read()) for name, file in files.items()}


def _of_path(given: object, copies: bool) -> _Files:
    files = _files_at(Path(os.fsdecode(path_of(given))).absolute())
    if copies or sum(file.size for file in files.values()) <= HELD_BYTES:
        return _Files(_copies_of(files), files.values())
    for file in files.values():
        file.outlast_tick()
    return _Files(files, files.values())


def _of_bytes(content: bytes | bytearray | memoryview) -> _Files:
    return _Files({_NAME: _Held(bytes(content))})


def _of_graph(source: Graph) -> _Files:
    graph = source.copy()
    with contextlib.suppress(Error), graph._serialized() as content:
        return _of_bytes(content)
    with tempfile.TemporaryDirectory() as folder:  # one file of ONNX holds at most 2 GB
        graph.save(path := Path(folder, _NAME))
        return _Files(_copies_of(_files_at(path)))


def _original(source: Source, copies: bool) -> Original:
    if isinstance(source, Graph | Loops):
        return _Built(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _of_bytes(source)
    return _of_path(source, copies)


class Keeper:
    """Enter it around the load. Unless `picklable` is True, a failure waits for the first copy."""

    def __init__(self, source: Source, picklable: object) -> None:
        if not isinstance(picklable, bool | None):
            raise Error(f"picklable must be True, False or None, not {picklable!r}")
        self._is_required = bool(picklable)
        self.original: Original = _Lost("it was loaded with picklable=False")
        self._source = None if picklable is False else source

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (Error, OSError) as cause:
            self.original = _Lost(str(cause))

    def __enter__(self) -> Self:
        if self._source is not None:
            with self._noting_failure():
                self.original = _original(self._source, self._is_required)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._noting_failure():
            self.original.confirm()
        if not failure and self._is_required and isinstance(self.original, _Lost):
            self.original.opened()
