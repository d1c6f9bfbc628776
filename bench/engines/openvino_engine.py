"""OpenVINO's CPU plugin, tuned for latency and held to f32."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import openvino

from bench.case import DTYPES, Spelling, Tensor
from bench.engines import Engine, Settings
from bench.onnx_graph import OnnxLibrary, onnx_model
from bench.problem import Problem


def _shared(array: Tensor) -> Any:
    if array.dtype == DTYPES["bf16"]:
        return openvino.Tensor(
            array.view("uint16"), openvino.Shape(array.shape), openvino.Type.bf16
        )
    return openvino.Tensor(array, shared_memory=True)


class OpenVino(Engine):
    library = OnnxLibrary

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.core = openvino.Core()

    def describe(self) -> str:
        return f"{openvino.__version__.split('-')[0]}, held to f32"

    def translate(self, problem: Problem, spelling: Spelling) -> str | bytes:
        return onnx_model(problem, spelling)

    def load(self, source: str | bytes, problem: Problem) -> Callable[[], Any]:
        options = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": self.settings.threads,
            "PERFORMANCE_HINT": "LATENCY",
        }
        compiled = self.core.compile_model(self.core.read_model(source), "CPU", options)
        if compiled.get_property("INFERENCE_PRECISION_HINT") != openvino.Type.f32:
            raise RuntimeError("OpenVINO does not compute in f32")
        request = compiled.create_infer_request()
        for port in compiled.inputs:
            request.set_tensor(port, _shared(problem.inputs[port.any_name]))
        return partial(request.infer, share_outputs=True)

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return [
            array.view(DTYPES["bf16"]) if port.element_type == openvino.Type.bf16 else array
            for port, array in results.items()
        ]
