"""The models suite: all-MiniLM-L6-v2, loaded with symbolic batch and length."""

import functools
import os

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from bench.case import Tensor
from bench.problem import Problem, erf

SHAPES = [(1, 16), (1, 128), (8, 64)]
LAYERS, WIDTH, INNER_WIDTH, VOCABULARY = 6, 384, 1536, 30522


class Erf(OpRun):  # type: ignore[misc]
    """ONNX's own reference rounds to f32."""

    def _run(self, x: Tensor) -> tuple[Tensor]:
        return (erf(x),)


def _widen(tensor: TensorProto) -> None:
    if tensor.data_type == TensorProto.FLOAT:
        values = numpy_helper.to_array(tensor).astype(np.float64)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


@functools.cache
def _in_float64(path: str) -> ReferenceEvaluator:
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        _widen(tensor)
    for node in model.graph.node:
        for attribute in node.attribute:
            _widen(attribute.t)
            if node.op_type == "Cast" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.DOUBLE
    return ReferenceEvaluator(model, new_ops=[Erf])


def name(batch: int, length: int) -> str:
    return f"MiniLM-L6 {batch}x{length}"


def pose(batch: int, length: int) -> Problem:
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(0, VOCABULARY, (batch, length))
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    weights = LAYERS * WIDTH * (4 * WIDTH + 2 * INNER_WIDTH)
    return Problem(
        name(batch, length),
        path,
        "f32",
        inputs,
        expected=list(_in_float64(path).run(None, inputs)),
        bytes_read=os.path.getsize(path) - (VOCABULARY - ids.size) * WIDTH * 4,
        flops=ids.size * (2 * weights + LAYERS * 4 * length * WIDTH),
    )
