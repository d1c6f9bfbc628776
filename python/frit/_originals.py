"""What a model was loaded from, in a form that can be loaded again.

A loaded model has only code and packed weights, so a copy has to start from the original. Holding a
large one would double the model's memory. So a file is left where it is, and known by its stamp,
and anything else goes to a temporary file that has no name.
"""

from __future__ import annotations

import contextlib
import copy
import ctypes
import mmap
import os
import tempfile
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, NoReturn, Self, TypeAlias

from frit._arguments import path_of
from frit._graph import Graph
from frit._library import c, callback
from frit._loops import Loops
from frit._model import Source
from frit._native import Error

HELD_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 20
_SECOND = 1_000_000_000
_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND  # the longest that a file's times stand still
_NAME = "model"
_Found = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
_MAP_FAILED = c_void_p(-1).value
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = c_void_p
_libc.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_int64]

Chunks: TypeAlias = Iterable[bytes | memoryview]


class _Held:
    def __init__(self, chunks: Chunks) -> None:
        self._content = b"".join(chunks)

    def read(self) -> bytes:
        return self._content


class _Spilled:
    """A mapping keeps the file, since a process has few descriptors and `mmap.mmap` holds one."""

    def __init__(self, chunks: Chunks) -> None:
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.flush()
            size = file.tell()
            address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
        if address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self._span = c_void_p(address), c_size_t(size)
        self._content = (ctypes.c_char * size).from_address(address)
        weakref.finalize(self, _libc.munmap, *self._span).atexit = False

    def read(self) -> bytes:
        content = bytes(self._content)
        _libc.madvise(*self._span, mmap.MADV_DONTNEED)  # or the pages would count as resident
        return content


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

    def chunks(self) -> Iterator[bytes]:
        self.check()
        with self.path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
        self.check()

    def read(self) -> bytes:
        self.check()
        content = self.path.read_bytes()
        self.check()
        return content


def _kept(chunks: Chunks, size: int) -> _Held | _Spilled:
    return _Held(chunks) if size <= HELD_BYTES else _Spilled(chunks)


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
        self, files: Mapping[str, _Held | _Spilled | _InPlace], loaded_from: Iterable[_InPlace] = ()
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
    try:
        return _Files({name: _kept([content], len(content)) for name, content in contents.items()})
    except OSError:  # the model has to load all the same
        return _Files({name: _Held([content]) for name, content in contents.items()})


class _Built(Original):
    """What costs little to hold: a loop graph, or a graph whose weights are the caller's."""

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


def _copies_of(files: Mapping[str, _InPlace]) -> dict[str, _Held | _Spilled]:
    return {name: _kept(file.chunks(), file.size) for name, file in files.items()}


def _of_path(given: object, copies: bool) -> _Files:
    files = _files_at(Path(os.fsdecode(path_of(given))).absolute())
    if copies or sum(file.size for file in files.values()) <= HELD_BYTES:
        return _Files(_copies_of(files), files.values())
    for file in files.values():
        file.outlast_tick()
    return _Files(files, files.values())


def _of_bytes(content: bytes | bytearray | memoryview) -> _Files:
    view = memoryview(content)
    return _Files({_NAME: _kept([view if view.c_contiguous else view.tobytes()], view.nbytes)})


def _of_graph(source: Graph) -> _Files:
    graph = source.copy()
    with contextlib.suppress(Error), graph._serialized() as content:
        return _of_bytes(content)
    with tempfile.TemporaryDirectory() as folder:  # one file of ONNX holds at most 2 GB
        graph.save(path := Path(folder, _NAME))
        return _Files(_copies_of(_files_at(path)))


def _original(source: Source, copies: bool) -> Original:
    if isinstance(source, Loops):
        return _Built(source)
    if isinstance(source, Graph):
        return _Built(source) if source._root.borrowed else _of_graph(source)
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
