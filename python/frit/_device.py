"""Tensors in a GPU's memory: the outputs that stay there, and those that other libraries lend."""

import collections
import contextlib
import enum
import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from frit import _cuda, _inputs, _native
from frit._native import Error

_HOST, _CUDA = (1, 0), 2  # as DLPack numbers devices
_NO_STREAM = -1  # the consumer sees to the order itself


class Side(enum.Enum):
    """In the place of a buffer in `out`: where the run is to allocate that output."""

    HOST = False
    GPU = True


class DeviceArray(_native.DeviceArray):
    """An output on a GPU. It is ready in the order of the stream that its run went on."""

    __slots__ = ()
    _wait_for_gpu = staticmethod(_cuda.wait_for_gpu)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._fields()[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._fields()[1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def device(self) -> str:
        return f"cuda:{self._fields()[3]}"

    def __repr__(self) -> str:
        return f"<frit.DeviceArray {self.dtype} {list(self.shape)} on {self.device}>"

    def __reduce__(self) -> Any:
        raise Error(f"a tensor on {self.device} cannot be pickled or copied; numpy() can")

    def wait(self) -> None:
        """Returns when its stream has finished all that it holds."""
        _cuda.wait_for_stream(*self._fields()[3:5])

    def numpy(self) -> NDArray[Any]:
        """Waits for it, and gives a copy in host memory."""
        dtype, shape, _, gpu, stream, address = self._fields()
        array = np.empty(shape, dtype)
        _cuda.download(gpu, stream, address, array)
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"a tensor on {self.device} reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._fields()[3]

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device == _HOST and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version)
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"it can be shared on {self.device}, or copied to the host")
        gpu, own = self._fields()[3:5]
        theirs = None if stream == _NO_STREAM else _cuda.stream_handle(stream or 0)
        if theirs not in (None, own):
            _cuda.Event(gpu, own).hold_back(theirs or 0)
        return self._capsule(max_version is not None and max_version[0] >= 1, theirs != own)


_native.set_device_class(DeviceArray)


def borrow(value: Any, own_gpu: int, stream: int) -> _native.DeviceArray | None:
    """A view that is ready in the order of `stream`. None, unless the value is on a GPU."""
    if (view := _native.view_on_device(value)) and view._fields()[3:5] == (own_gpu, stream):
        return view
    gpu = _inputs.gpu_of(value)
    if gpu is None:
        return None
    if gpu != own_gpu:
        own = f"cuda:{own_gpu}" if own_gpu >= 0 else "the processor, in host memory"
        raise ValueError(f"it is on cuda:{gpu}, but the session runs on {own}")
    return _native.borrow(_inputs.export(value, stream=stream or _cuda.LEGACY_STREAM), stream)


def read(value: Any, expected: np.dtype[Any] | None, own_gpu: int, stream: int) -> object:
    """An input, on either side. Asking where it lies is slow, so the processor asks last."""
    if own_gpu >= 0:
        return borrow(value, own_gpu, stream) or _inputs.to_array(value, expected)
    try:
        return _inputs.to_array(value, expected)
    except Exception:
        borrow(value, own_gpu, stream)  # which raises the better reason, if there is one
        raise


class Loans:
    """What runs have borrowed, which its owners could reuse while the GPU still reads it."""

    def __init__(self) -> None:
        self._held: collections.deque[tuple[_cuda.Event, object]] = collections.deque()
        self._lock = threading.RLock()

    def hold(self, gpu: int, stream: int, borrowed: object) -> None:
        with self._lock:
            self._held.append((_cuda.Event(gpu, stream), borrowed))
            while self._held and self._held[0][0].has_passed():
                self._held.popleft()

    def __del__(self) -> None:
        with contextlib.suppress(Error):  # a GPU that has failed reads nothing more
            for event, _ in self._held:
                event.wait()
