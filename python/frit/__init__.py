"""Frit compiles ONNX models to fused native code and runs them, with ONNX Runtime's interface.

session = frit.InferenceSession("model.onnx")
outputs = session.run(None, {"input_ids": ids})
"""

from typing import TYPE_CHECKING

from frit import _lacking
from frit._check import check
from frit._device import DeviceArray
from frit._graph import Graph, op
from frit._inference_session import InferenceSession
from frit._io_binding import IOBinding
from frit._jobs import Job
from frit._loops import Loops
from frit._model import Model, ModelMetadata, NodeArg
from frit._native import Error
from frit._native import version as __version__
from frit._node import Node
from frit._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
)
from frit._ort_value import OrtDevice, OrtValue
from frit._packages import get_include, get_library, load_package, registry
from frit._passes import Pattern
from frit._session import Session, Variables, compile
from frit._tuning import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from frit._value import Value

__all__ = [
    "DeviceArray",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "Graph",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "Job",
    "Loops",
    "Model",
    "ModelMetadata",
    "Node",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Pattern",
    "RunOptions",
    "Session",
    "SessionOptions",
    "Value",
    "Variables",
    "__version__",
    "check",
    "compile",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_include",
    "get_library",
    "get_version_string",
    "load_package",
    "op",
    "preload_dlls",
    "registry",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
]


def get_version_string() -> str:
    return __version__


if not TYPE_CHECKING:  # a type checker would take every name for good
    __getattr__ = _lacking.module_attribute
