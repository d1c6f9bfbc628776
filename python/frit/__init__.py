"""Frit compiles ONNX models to fused native code and runs them, with ONNX Runtime's interface.

session = frit.InferenceSession("model.onnx")
outputs = session.run(None, {"input_ids": ids})
"""

from frit._loops import Loops
from frit._native import Error
from frit._native import version as __version__
from frit._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from frit._session import InferenceSession, ModelMetadata, NodeArg

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "Loops",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
