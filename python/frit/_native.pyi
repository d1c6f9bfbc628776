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
options_size: int

class Error(Exception): ...

def from_dlpack(capsule: object, /) -> NDArray[Any]: ...
def build_loops(
    name: str, sizes: list[str], axes: list[tuple[str, str]], nodes: list[tuple[object, ...]], /
) -> int: ...
def dtype_code(dtype: object, /) -> int: ...
def tensor_over(array: NDArray[Any] | None, /) -> bytearray | None: ...
def array_at(address: int, owner: object, /) -> NDArray[Any]: ...
def port_at(address: int, /) -> _Port: ...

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
        out: Mapping[str, NDArray[Any]] | None = None,
    ) -> list[NDArray[Any]]: ...
    def _submit(
        self, names: object, feed: object, out: object, finish: Callable[[Any], None], /
    ) -> int: ...
    def _address(self) -> int: ...
