"""ONNX Runtime's CPU provider, with all its graph optimisations."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto

from bench.case import DTYPES, Spelling, Tensor
from bench.engines import Engine
from bench.onnx_graph import OnnxLibrary, onnx_model
from bench.problem import Problem

FATAL_ONLY = 4


def _to_value(array: Tensor) -> Any:
    if array.dtype != DTYPES["bf16"]:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array, TensorProto.BFLOAT16)


def _from_bf16_value(value: Any) -> Tensor:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(data, DTYPES["bf16"]).reshape(value.shape())


class OnnxRuntime(Engine):
    library = OnnxLibrary

    def describe(self) -> str:
        held = ", not held to AVX2 and so left out of ratios" if self.settings.avx2 else ""
        return f"{onnxruntime.__version__}{held}"

    def translate(self, problem: Problem, spelling: Spelling) -> str | bytes:
        return onnx_model(problem, spelling)

    def load(self, source: str | bytes, problem: Problem) -> Callable[[], Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.threads
        options.log_severity_level = FATAL_ONLY
        session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        if problem.dtype != "bf16":
            return partial(session.run, names, problem.inputs)
        values = {name: _to_value(array) for name, array in problem.inputs.items()}
        return partial(session.run_with_ort_values, names, values)

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return [x if isinstance(x, np.ndarray) else _from_bf16_value(x) for x in results]
