"""Types of the extension module, which is written in python/native/."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Port: TypeAlias = tuple[str, list[int | str | None], str, np.dtype[Any] | None]

version: str

class Error(Exception): ...

def from_dlpack(capsule: object, /) -> NDArray[Any]: ...

class Model:
    def __init__(
        self,
        source: bytes | bytearray | memoryview,
        is_path: bool,
        device: str | None,
        target: str | None,
        threads: int,
        memory_limit: int,
        interpret: bool,
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[NDArray[Any]]: ...
    def _inputs(self) -> list[_Port]: ...
    def _outputs(self) -> list[_Port]: ...
    def _description(self) -> str: ...
    def _plan(self, loops: bool, /) -> str: ...
