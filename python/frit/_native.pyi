"""Types of the extension module, which is written in python/native/."""

from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Port: TypeAlias = tuple[str, list[int | str | None], str, np.dtype[Any] | None]

version: str

class Error(Exception): ...

def from_dlpack(capsule: object, /) -> NDArray[Any]: ...
def build_loops(
    name: str, sizes: list[str], axes: list[tuple[str, str]], nodes: list[tuple[object, ...]], /
) -> object: ...

class Model:
    def __init__(
        self,
        source: object,
        is_path: bool,
        operators: list[tuple[str, str, object]],
        device: str | None,
        target: str | None,
        threads: int,
        memory_limit: int,
        interpret: bool,
        states: list[tuple[str, str]],
        precision: str | None,
        exact_nodes: list[str],
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
        *,
        sizes: Mapping[str, SupportsIndex] | None = None,
    ) -> list[NDArray[Any]]: ...
    def reset_state(self) -> None: ...
    def _inputs(self) -> list[_Port]: ...
    def _outputs(self) -> list[_Port]: ...
    def _states(self) -> list[_Port]: ...
    def _description(self) -> str | None: ...
    def _plan(self, loops: bool, /) -> str: ...
