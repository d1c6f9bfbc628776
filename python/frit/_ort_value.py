"""ONNX Runtime's OrtValue: a tensor on either side, a sequence, or nothing."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from frit import _cuda, _device, _inputs, _native
from frit._arguments import count, dtype_of
from frit._device import DeviceArray
from frit._lacking import DENSE_ONLY, refused
from frit._library import array_from, tensor_of
from frit._native import Error

Tensor: TypeAlias = NDArray[Any] | DeviceArray
ElementType: TypeAlias = DTypeLike | int

HOST = -1  # in the place of a GPU's number
_NVIDIA = 0x10DE
_ONE_ELEMENT = np.zeros(1, np.float64)
_PACKED_IN_ONNX = {21, 22, 23, 25, 26, 27, 28}  # the element types of fewer than 8 bits


def gpu_named(device_type: object, device_id: object) -> int:
    kind = str(device_type).lower()
    if kind not in ("cpu", "cuda", "gpu"):
        raise Error(f'there is no device type {device_type!r}; there are "cpu" and "cuda"')
    return HOST if kind == "cpu" else count("device_id", device_id, bits=31)


@dataclass(frozen=True)
class OrtDevice:
    _gpu: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(gpu_named(ort_device_name, device_id))

    def device_id(self) -> int:
        return max(self._gpu, 0)

    def device_type(self) -> int:
        return int(self._gpu != HOST)

    def device_vendor_id(self) -> int:
        return 0 if self._gpu == HOST else _NVIDIA

    def device_mem_type(self) -> int:
        return 0


def _dtype(element_type: ElementType) -> np.dtype[Any]:
    """Of memory that is laid out as ONNX Runtime has it."""
    if isinstance(element_type, int):
        code = count("element_type", element_type, bits=31)
    elif not (code := _native.dtype_code(dtype_of("element_type", element_type))):
        raise Error(f"Frit lacks the element type {element_type!r}")
    dtype, name = _native.dtype_of_code(code)
    if code in _PACKED_IN_ONNX:
        raise Error(
            f"ONNX Runtime packs {name}, and Frit gives each element a byte; "
            f"make the value from an array of ml_dtypes.{dtype}"
        )
    return dtype


def _form(element_type: ElementType, shape: object) -> NDArray[Any]:
    """An array of that dtype and shape, which takes no memory."""
    if not isinstance(shape, Iterable):
        raise Error(f"shape must be a list of sizes, not {shape!r}")
    sizes = [count("a size", size, bits=63) for size in shape]
    try:
        return np.ndarray(sizes, _dtype(element_type), _ONE_ELEMENT, strides=[0] * len(sizes))
    except ValueError as cause:
        raise Error(f"no tensor has the shape {sizes}: {cause}") from cause


def _on_gpu(form: NDArray[Any], gpu: int, address: int, owner: object) -> DeviceArray:
    tensor = _native.device_array_at(form, gpu, address, owner)
    assert isinstance(tensor, DeviceArray)
    return tensor


def _check_gpu(gpu: int) -> None:
    if gpu >= (found := _cuda.gpu_count()):
        raise Error(f"there is no device cuda:{gpu}; this machine has {found} GPUs")


def _allocated(form: NDArray[Any], gpu: int) -> Tensor:
    if gpu == HOST:
        try:
            return np.zeros(form.shape, form.dtype)
        except MemoryError as cause:
            raise Error(f"there is no memory for {form.nbytes} bytes") from cause
    _check_gpu(gpu)
    memory = _cuda.Allocation(gpu, form.nbytes)
    return _on_gpu(form, gpu, memory.address, memory)


def value_at(gpu: int, element_type: ElementType, shape: object, pointer: object) -> OrtValue:
    """Over memory that the caller keeps."""
    form, address = _form(element_type, shape), count("buffer_ptr", pointer, bits=64)
    if not form.size:
        return OrtValue(_allocated(form, gpu))
    if not address or address % form.itemsize:
        raise Error(f"buffer_ptr is {address:#x}, which is no address of a {form.dtype}")
    if gpu != HOST:
        _check_gpu(gpu)
        return OrtValue(_on_gpu(form, gpu, address, None))
    memory = (ctypes.c_char * form.nbytes).from_address(address)
    return OrtValue(np.ndarray(form.shape, form.dtype, memoryview(memory)))


def _dense(value: object) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):
        raise Error(f"expected a NumPy array, not {type(value).__name__}")
    if value.flags.c_contiguous and value.flags.aligned and _native.dtype_code(value.dtype):
        return np.asarray(value)
    array: NDArray[Any] = tensor_of("the array", value).array
    return np.asarray(array, order="C")


def _address(tensor: Tensor) -> int:
    return tensor._fields()[5] if isinstance(tensor, DeviceArray) else tensor.ctypes.data


def _gpu_of(tensor: Tensor) -> int:
    return tensor._fields()[3] if isinstance(tensor, DeviceArray) else HOST


def _size_in_bytes(tensor: Tensor) -> int:
    return math.prod(tensor.shape) * tensor.dtype.itemsize


def _tensor_type(tensor: Tensor) -> str:
    return f"tensor({_native.dtype_of_code(_native.dtype_code(tensor.dtype))[1]})"


class _Capsule:
    """Gives a bare DLPack capsule the protocol's method."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> object:
        return self._capsule


class OrtValue:
    """Its class methods make one. A tensor is dense, and a value on the processor shares the memory
    of the array that it was made from."""

    def __init__(self, content: Tensor | list[Tensor] | None, declared_type: str = "") -> None:
        if not isinstance(content, np.ndarray | DeviceArray | list | None):
            raise Error("make an OrtValue with one of its class methods")
        self._content, self._declared_type = content, declared_type

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        array, gpu = _dense(numpy_obj), gpu_named(device_type, device_id)
        if gpu == HOST:
            return cls(array)
        value = cls(_allocated(array, gpu))
        value.update_inplace(array)
        return value

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> OrtValue:
        """Takes the array's bits for another dtype of that size, such as bfloat16."""
        array, dtype = _dense(data), _dtype(onnx_element_type)
        if array.itemsize != dtype.itemsize:
            raise Error(f"{array.dtype} cannot hold the bits of {dtype}, which has another size")
        return cls(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: object = None,
    ) -> OrtValue:
        if memory_info is not None:
            raise Error("memory_info cannot choose the memory; give device_type and device_id")
        return cls(_allocated(_form(element_type, shape), gpu_named(device_type, device_id)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        """Shares the memory of a contiguous tensor, on either side."""
        tensor: Any
        if (gpu := _inputs.gpu_of(data)) is not None:
            tensor = _device.borrow(data, gpu, 0)
            is_dense = tensor._fields()[2]
        else:
            tensor = array_from("data", data if hasattr(data, "__dlpack__") else _Capsule(data))
            is_dense = tensor.flags.c_contiguous
        if not is_dense:
            raise Error("an OrtValue can share only a contiguous tensor")
        return cls(tensor if gpu is not None else _dense(tensor))

    ort_value_from_sparse_tensor = refused(DENSE_ONLY)
    as_sparse_tensor = refused(DENSE_ONLY)

    @property
    def _tensor(self) -> Tensor:
        if self._content is None or isinstance(self._content, list):
            held = "nothing" if self._content is None else "a sequence"
            raise Error(f"the OrtValue holds {held}, and not a tensor")
        return self._content

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return self.has_value() and not self.is_tensor_sequence()

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return _tensor_type(self._tensor) if self.is_tensor() else self._declared_type

    def element_type(self) -> int:
        return _native.dtype_code(self._tensor.dtype)

    def tensor_size_in_bytes(self) -> int:
        return _size_in_bytes(self._tensor)

    def data_ptr(self) -> int:
        return _address(self._tensor)

    def device_name(self) -> str:
        return "cpu" if _gpu_of(self._tensor) == HOST else "cuda"

    def numpy(self) -> NDArray[Any]:
        """A view of host memory, or a copy of a GPU's."""
        return np.asarray(self._tensor).view()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._tensor, dtype) if copy else np.asarray(self._tensor, dtype)

    def __dlpack__(self, **keywords: Any) -> object:
        return self._tensor.__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Copies in as many elements as it has, of its dtype, from either side."""
        target, source = self._tensor, data._tensor if isinstance(data, OrtValue) else _dense(data)
        if (source.dtype, _size_in_bytes(source)) != (target.dtype, _size_in_bytes(target)):
            raise Error(
                f"the OrtValue is {target.dtype} {list(target.shape)}, "
                f"and cannot be updated from {source.dtype} {list(source.shape)}"
            )
        if isinstance(target, np.ndarray):
            if not target.flags.writeable:
                raise Error("the OrtValue was made from a read-only array")
            target[...] = np.asarray(source).reshape(target.shape)
        else:
            _cuda.copy(_gpu_of(target), _address(target), _address(source), _size_in_bytes(target))


def checked_value(what: str, value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise Error(f"{what} must be an OrtValue, not {type(value).__name__}")
    return value
