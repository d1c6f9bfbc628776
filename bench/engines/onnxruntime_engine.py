"""ONNX Runtime's CPU provider, with all its graph optimisations."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto

from bench.case import DTYPES, Feed, Spelling, Tensor
from bench.engines import Engine, Run
from bench.onnx_graph import OnnxLibrary, onnx_model
from bench.problem import Problem

FATAL_ONLY = 4


def _has_bf16(feed: Feed) -> bool:
    return any(array.dtype == DTYPES["bf16"] for array in feed.values())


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

    def load(self, source: str | bytes, problem: Problem) -> Run:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.settings.threads
        options.log_severity_level = FATAL_ONLY
        session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        run = session.run_with_ort_values if _has_bf16(problem.inputs) else session.run
        return partial(run, names)

    def from_numpy(self, feed: Feed) -> Any:
        if not _has_bf16(feed):
            return feed
        return {name: _to_value(array) for name, array in feed.items()}

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return [x if isinstance(x, np.ndarray) else _from_bf16_value(x) for x in results]
