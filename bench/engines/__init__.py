"""The engines that can be timed. Each is imported only in its own process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from bench.arrays import Arrays
from bench.case import NARROW, Spelling, Tensor
from bench.problem import Problem

# Name: (module, class).
ENGINES = {
    "frit": ("frit_engine", "Frit"),
    "frit-symbolic": ("frit_engine", "SymbolicFrit"),
    "onnxruntime": ("onnxruntime_engine", "OnnxRuntime"),
    "openvino": ("openvino_engine", "OpenVino"),
    "torch": ("torch_engine", "Eager"),
    "inductor": ("torch_engine", "Inductor"),
    "jax": ("jax_engine", "Jax"),
}
PEERS = [name for name in ENGINES if not name.startswith("frit")]

# What holds oneDNN, MKL, ATen with Inductor, and XLA to AVX2. ONNX Runtime has no such switch.
AVX2_ENVIRONMENT = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
NOT_HELD_TO_AVX2 = ["onnxruntime"]


@dataclass(frozen=True)
class Settings:
    threads: int
    target: str | None

    @property
    def avx2(self) -> bool:
        return self.target == "x86-64-v3"


class Engine(ABC):
    # The class whose methods are this engine's library calls.
    library: ClassVar[type[Arrays] | None] = None
    # False if the engine computes narrow floats in f32 by itself.
    tries_widening: ClassVar[bool] = True

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def describe(self) -> str:
        """The version, and whatever shows that the engine runs at full strength."""

    @abstractmethod
    def translate(self, problem: Problem, spelling: Spelling) -> Any:
        """The problem in the engine's own form. This is not timed."""

    @abstractmethod
    def load(self, source: Any, problem: Problem) -> Callable[[], Any]:
        """A call that runs the problem to completion."""

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return list(results)

    def spellings(self, problem: Problem) -> list[Spelling]:
        has_library = self.library and problem.functions_used & vars(self.library).keys()
        widens = self.tries_widening and problem.dtype in NARROW
        return [
            Spelling(library, widened)
            for library in ([False, True] if has_library else [False])
            for widened in ([False, True] if widens else [False])
        ]
