"""Graphs written as their nodes alone, and run between pages that may not be touched."""

import ctypes
import mmap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

import frit
from onnx_models import Array, parse

# Constants that any graph may name.
WORDS = {
    "first": np.array([0]),
    "second": np.array([1]),
    "last": np.array([-1]),
    "outer": np.array([0, 2]),
    "epsilon": np.float32(1e-5),
    "two": np.float32(2),
}


def fenced(array: Array, at_end: bool) -> Array:
    """A copy that ends just before a forbidden page, or begins just after one."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), page, 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass
class Graph:
    """`nodes` is ONNX's text syntax. A node has the name of its first output."""

    nodes: str
    inputs: Mapping[str, Array]
    outputs: str = "y"
    weights: Mapping[str, Any] = field(default_factory=dict)

    def model(self, symbolic: bool | set[int] = False) -> bytes:
        """If `symbolic`, each size but 1 is a symbol, and equal sizes are the same one. A set of
        axes makes those symbols, whatever their sizes."""
        model = parse(f"g () => ({self.outputs}) {{ {self.nodes} }}", opset=23)
        for name, array in self.inputs.items():
            shape = [
                f"n{size}"
                if (axis in symbolic if isinstance(symbolic, set) else symbolic and size != 1)
                else size
                for axis, size in enumerate(array.shape)
            ]
            dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        for name, value in {**WORDS, **self.weights}.items():
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        for node in model.graph.node:
            node.name = node.output[0]
        return model.SerializeToString()

    def load(self, symbolic: bool | set[int] = False, **options: Any) -> frit.InferenceSession:
        return frit.InferenceSession(self.model(symbolic), **options)

    def run(self, session: frit.InferenceSession, at_end: bool = True) -> list[Array]:
        inputs = {name: fenced(array, at_end) for name, array in self.inputs.items()}
        outputs = list(session.run(None, inputs))
        session.verify()
        return outputs

    def interpret(self) -> list[Array]:
        return self.run(self.load(interpret=True))
