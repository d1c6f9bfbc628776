"""OpenVINO's CPU plugin, tuned for latency and held to one precision."""

import itertools
from collections.abc import Sequence
from typing import Any

import openvino

from bench.case import DTYPES, Feed, Spelling, Tensor
from bench.engines import Engine, Run, Settings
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
        return f"{openvino.__version__.split('-')[0]}, held to {self.precision}"

    def translate(self, problem: Problem, spelling: Spelling) -> str | bytes:
        return onnx_model(problem, spelling)

    def _compile(self, source: str | bytes, problem: Problem) -> Any:
        model = self.core.read_model(source)
        if len(problem.calls) == 1:
            model.reshape({name: list(x.shape) for name, x in problem.inputs.items()})
        options = {
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": self.settings.threads,
            "PERFORMANCE_HINT": "LATENCY",
        }
        compiled = self.core.compile_model(model, "CPU", options)
        if compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() != self.precision:
            raise RuntimeError(f"OpenVINO does not compute in {self.precision}")
        return compiled

    def load(self, source: str | bytes, problem: Problem) -> Run:
        compiled = self._compile(source, problem)
        # Two requests take turns in decoding, so that one reads the other's outputs in place.
        count = 2 if problem.state else 1
        requests = itertools.cycle([compiled.create_infer_request() for _ in range(count)])
        bound = None

        def run(feed: Any) -> Any:
            nonlocal bound
            request = next(requests)
            if feed is not bound:
                for name, tensor in feed.items():
                    request.set_tensor(name, tensor)
                bound = feed
            request.infer(share_outputs=True)
            return request.output_tensors

        return run

    def from_numpy(self, feed: Feed) -> Any:
        return {name: _shared(array) for name, array in feed.items()}

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return [
            x.data.view(DTYPES["bf16"]) if x.element_type == openvino.Type.bf16 else x.data
            for x in results
        ]


class Bf16OpenVino(OpenVino):
    precision = "bf16"
