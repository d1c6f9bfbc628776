"""A session in C, with the user's allocator and threads."""

import concurrent.futures
import contextlib
import copy
import ctypes
import pickle
import tempfile
from collections.abc import Callable, Iterator
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from frit import _native
from frit._arguments import named
from frit._library import c, callback, structure
from frit._loops import Loops, built
from frit._native import Error

Allocator: TypeAlias = Callable[[int], Any]

_Allocate = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_void_p)
_Release = ctypes.CFUNCTYPE(None, c_void_p, c_size_t, c_void_p)
_Work = ctypes.CFUNCTYPE(None, c_void_p, c_int)
_Run = ctypes.CFUNCTYPE(None, c_int, _Work, c_void_p, c_void_p)
_CAllocator = structure(allocate=_Allocate, release=_Release, context=c_void_p)
_CPool = structure(run=_Run, context=c_void_p)

_lent: dict[int, object] = {}  # by address: the buffers that C has not released
_release = callback(_Release, lambda address, _bytes, _context, pop=_lent.pop: pop(address) is None)
# Outputs may be freed at any time, even while the interpreter shuts down.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_release))


def _allocator(allocator: Allocator) -> Any:
    def allocate(size: int, _: object) -> int | None:
        try:
            view = np.frombuffer(allocator(size), np.uint8)
        except Exception:  # C reports that it cannot allocate
            return None
        address: int = view.ctypes.data
        if (
            view.size < size
            or not view.flags.writeable
            or _lent.setdefault(address, view) is not view
        ):
            return None
        return address

    return _CAllocator(callback(_Allocate, allocate), _release)


def _pool(executor: concurrent.futures.Executor) -> Any:
    def run(count: int, work: Any, job: int, _: object) -> None:
        helpers = []
        try:
            with contextlib.suppress(RuntimeError):  # once it is shut down, this thread does all
                for index in range(1, count):
                    helpers.append(executor.submit(work, job, index))
            work(job, 0)
        finally:
            _outwait([helper for helper in helpers if not helper.cancel()])

    return _CPool(callback(_Run, run))


def _outwait(helpers: list[Any]) -> None:
    """Even through Ctrl-C, since they use memory that lasts only until this returns."""
    try:
        concurrent.futures.wait(helpers)
    except BaseException:
        _outwait(helpers)
        raise


class Shared:
    """An option that holds the user's own code or objects. Copies share it, and a pickle has it by
    the rules of `pickle`."""

    def __init__(self, option: str, value: Any) -> None:
        self._option, self.value = option, value

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> Any:
        try:
            pickle.dumps(self.value)
        except Exception as cause:  # objects may raise anything
            raise Error(f"the option {self._option} cannot be pickled: {cause}") from cause
        return Shared, (self._option, self.value)


class Resources:
    """Each model of a session holds this, and so does the session."""

    address: Any = None

    def __init__(
        self,
        allocator: Allocator | None = None,
        thread_pool: concurrent.futures.Executor | None = None,
        parallel_for: c_void_p | None = None,
    ) -> None:
        """`parallel_for` is PyTorch's function of that name, for a session on its threads."""
        self._free = c.session_free
        if allocator is not None and not callable(allocator):
            raise Error(f"allocator must be a function from a size to a buffer, not {allocator!r}")
        if thread_pool is not None and not isinstance(
            thread_pool, concurrent.futures.ThreadPoolExecutor
        ):
            raise Error(f"thread_pool must be a ThreadPoolExecutor, not {thread_pool!r}")
        self._given = Shared("allocator", allocator), Shared("thread_pool", thread_pool)
        self._operators: dict[str, Loops] = {}
        self._parts = [allocator and _allocator(allocator), thread_pool and _pool(thread_pool)]
        if parallel_for:
            self._parts[1] = _CPool(_Run(_native.run_in_parallel_for), parallel_for)
        self.address = c.session_new_with(*(part and ctypes.byref(part) for part in self._parts))

    def register(self, operators: object) -> None:
        for key, loops in named("operators", {} if operators is None else operators):
            if not isinstance(loops, Loops):
                kind = type(loops).__name__
                raise Error(f'the operator "{key}" must be a frit.Loops, not {kind}')
            domain, _, name = key.rpartition(".")
            with built(loops) as address:
                c.session_register_loops(self.address, domain.encode(), name.encode(), address)
            self._operators[key] = copy.deepcopy(loops)

    def __getstate__(self) -> tuple[Any, ...]:
        """Only saving reads all variables between the same two runs."""
        variables = None
        if c.session_variable(self.address, 0) is not None:
            with _variables_file() as path:
                c.session_save(self.address, bytes(path))
                variables = {file.name: file.read_bytes() for file in path.parent.iterdir()}
        return self._given, self._operators, variables

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (allocator, thread_pool), operators, variables = state
        Resources.__init__(self, allocator.value, thread_pool.value)
        self.register(operators)
        if variables:
            with _variables_file() as path:
                for name, content in variables.items():
                    path.with_name(name).write_bytes(content)
                c.session_restore(self.address, bytes(path))

    def __del__(self) -> None:
        if self.address:
            self._free(self.address)


@contextlib.contextmanager
def _variables_file() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "variables.onnx")
    except OSError as cause:
        raise Error(f"copying variables takes a temporary file: {cause}") from cause
