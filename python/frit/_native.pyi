"""Types of the extension module, which is written in python/native/."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

# Its number or name, and its least and greatest value.
_Size: TypeAlias = tuple[int | str | None, int, int | None]
# Name, dtype, ONNX's name for that, sizes and layout.
_Port: TypeAlias = tuple[str, np.dtype[Any] | None, str, list[_Size] | None, str]

version: str
terminated: str
options_size: int
run_in_parallel_for: int

class Error(Exception): ...

def from_dlpack(capsule: object, /) -> NDArray[Any]: ...
def borrow(capsule: object, stream: int, /) -> DeviceArray: ...
def view_on_device(value: object, /) -> DeviceArray | None: ...
def device_array_at(
    form: NDArray[Any], gpu: int, address: int, owner: object, /
) -> DeviceArray: ...
def set_device_class(kind: type[DeviceArray], /) -> None: ...
def build_loops(
    name: str, sizes: list[str], axes: list[tuple[str, str]], nodes: list[tuple[object, ...]], /
) -> int: ...
def watching_signals(
    function: Callable[..., object], arguments: tuple[object, ...], /
) -> object: ...
def call_back(
    function: Callable[..., object], fallback: Callable[[], object], /, *arguments: object
) -> object: ...
def dtype_code(dtype: object, /) -> int: ...
def dtype_of_code(code: int, /) -> tuple[np.dtype[Any], str]: ...
def tensor_over(array: NDArray[Any] | None, /) -> bytearray | None: ...
def array_at(address: int, owner: object, /) -> NDArray[Any]: ...
def port_at(address: int, /) -> _Port: ...

@disjoint_base
class DeviceArray:
    # Dtype, shape, whether it is dense, GPU, stream and address.
    def _fields(self) -> tuple[np.dtype[Any], tuple[int, ...], bool, int, int, int]: ...
    def _capsule(self, versioned: bool, shared: bool, /) -> object: ...

@disjoint_base
class Model:
    def __init__(self, address: int, /) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
        *,
        sizes: Mapping[str, SupportsIndex] | None = None,
        out: Mapping[str, object] | None = None,
        stream: object = None,
    ) -> list[NDArray[Any]]: ...
    def _exchange(
        self,
        exchange: object,
        plan: bytes,
        arguments: tuple[object, ...],
        brought: list[Any] = ...,
        /,
    ) -> list[Any] | None: ...
    def _submit(
        self,
        names: object,
        feed: object,
        out: object,
        stream: int,
        finish: Callable[[Any], None],
        /,
    ) -> int: ...
    def _address(self) -> int: ...
