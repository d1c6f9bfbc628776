"""ONNX Runtime's options and providers, so that code written for it runs unchanged."""

import enum
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from frit._native import Error

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"the options have no entry {key!r}")
    return entries[key]


@dataclass
class SessionOptions:
    """`intra_op_num_threads` sets the thread count. The rest tune ONNX Runtime and are unused."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = ""
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


@dataclass(slots=True)
class RunOptions:
    """ONNX Runtime's options for one run. They are unused."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def get_available_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Frit does not log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Frit does not log."""


def check_providers(providers: Sequence[Provider] | None) -> None:
    """Providers are an order of preference: one must exist, and passing over others is reported."""
    if providers is None:
        return
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise Error(f"providers must be a list of names, not {providers!r}")
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in providers]
    if names and CPU_PROVIDER not in names:
        raise Error(f"none of the providers {names} is available; Frit has {CPU_PROVIDER}")
    if names and names[0] != CPU_PROVIDER:
        warnings.warn(f"{names[0]} is not available; using {CPU_PROVIDER}", stacklevel=3)
