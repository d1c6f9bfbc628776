"""The few calls of CUDA's driver that handing tensors between libraries and streams takes."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from numpy.typing import NDArray

from frit._arguments import count
from frit._native import Error

LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2
_SONAME = "libcuda.so.1"
_NOT_READY = 600
_EVENT_WITHOUT_TIMING = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    """As the library finds it."""
    chosen = os.path.join(os.environ.get("FRIT_CUDA_LIBRARIES", ""), _SONAME)
    return ctypes.CDLL(chosen if os.path.exists(chosen) else _SONAME)


def _call(name: str, *arguments: object, allowed: int = 0) -> bool:
    """False for the status that is `allowed`."""
    status: int = getattr(_driver(), name)(*arguments)
    if status not in (0, allowed):
        reason = c_char_p(b"")
        _driver().cuGetErrorString(status, byref(reason))
        raise Error(f"{name} failed: {(reason.value or b'').decode()} ({status})")
    return not status


def gpu_count() -> int:
    found = c_int()
    with contextlib.suppress(OSError, Error):
        _call("cuInit", 0)
        _call("cuDeviceGetCount", byref(found))
    return found.value


@functools.cache
def _context(gpu: int) -> c_void_p:
    device, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(device), gpu)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


@contextlib.contextmanager
def _on(gpu: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _context(gpu))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def stream_handle(stream: Any) -> int:
    """Of a number, or of PyTorch's, CuPy's or another library's stream. The default one is 0."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    number = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    handle = count("stream, unless it is a CUDA stream,", number, bits=64)
    if handle == _PER_THREAD_STREAM:
        raise Error("the per-thread default stream cannot be used: any thread may free a tensor")
    return 0 if handle == LEGACY_STREAM else handle


class Event:
    """The end of the work that a stream holds now."""

    def __init__(self, gpu: int, stream: int) -> None:
        self._gpu, self._handle, self._destroy = gpu, c_void_p(), _driver().cuEventDestroy_v2
        with _on(gpu):
            _call("cuEventCreate", byref(self._handle), _EVENT_WITHOUT_TIMING)
            _call("cuEventRecord", self._handle, c_void_p(stream))

    def has_passed(self) -> bool:
        with _on(self._gpu):
            return _call("cuEventQuery", self._handle, allowed=_NOT_READY)

    def wait(self) -> None:
        with _on(self._gpu):
            _call("cuEventSynchronize", self._handle)

    def hold_back(self, stream: int) -> None:
        with _on(self._gpu):
            _call("cuStreamWaitEvent", c_void_p(stream), self._handle, 0)

    def __del__(self) -> None:
        if self._handle:
            self._destroy(self._handle)


def wait_for_stream(gpu: int, stream: int) -> None:
    with _on(gpu):
        _call("cuStreamSynchronize", c_void_p(stream))


def wait_for_gpu(gpu: int) -> None:
    with _on(gpu):
        _call("cuCtxSynchronize")


class Allocation:
    """Device memory. Freeing it waits for the GPU."""

    def __init__(self, gpu: int, size: int) -> None:
        self._gpu, self.address = gpu, 0
        with _on(gpu):
            _call("cuMemAlloc_v2", byref(address := c_void_p()), c_size_t(max(size, 1)))
        self.address = address.value or 0

    def __del__(self) -> None:
        if self.address and not sys.is_finalizing():
            with contextlib.suppress(Error), _on(self._gpu):  # a GPU that has failed frees nothing
                _call("cuCtxSynchronize")
                _call("cuMemFree_v2", c_void_p(self.address))


def copy(gpu: int, target: int, source: int, size: int) -> None:
    """Between any two addresses, on the default stream. It has finished on return."""
    with _on(gpu):
        if size:
            _call("cuMemcpyAsync", c_void_p(target), c_void_p(source), c_size_t(size), None)
        _call("cuStreamSynchronize", None)


def download(gpu: int, stream: int, address: int, array: NDArray[Any]) -> None:
    with _on(gpu):
        if array.size:
            where = c_void_p(array.ctypes.data), c_void_p(address), c_size_t(array.nbytes)
            _call("cuMemcpyDtoHAsync_v2", *where, c_void_p(stream))
        _call("cuStreamSynchronize", c_void_p(stream))
