"""A case as an ONNX model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bench.arrays import EPSILON, Arrays
from bench.case import DTYPES, Case, Spelling, Tensor
from bench.convolution import Geometry
from bench.problem import Problem


def _operator(op_type: str) -> Callable[..., "Value"]:
    return lambda *operands: operands[0].graph.node(op_type, *operands)


@dataclass(frozen=True)
class Value:
    graph: "OnnxArrays"
    name: str
    dtype: np.dtype[Any]
    ndim: int | None = None  # known for inputs and constants

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __matmul__ = _operator("MatMul")
    __neg__ = _operator("Neg")


class OnnxArrays(Arrays):
    opset = 18

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        for name in ("abs", "erf", "exp", "log", "relu", "sigmoid", "sqrt", "tanh"):
            setattr(self, name, partial(self.node, name.capitalize()))
        for name in ("max", "mean", "min", "sum"):
            setattr(self, name, partial(self.reduce, f"Reduce{name.capitalize()}"))
        self.cast = lambda x, dtype: self.retyped(x, DTYPES[dtype])
        self.transpose = lambda x, order: self.node("Transpose", x, perm=order)
        self.take_rows = partial(self.node, "Gather")
        self.convolve = self.convolution
        self.concat = lambda parts: self.node("Concat", *parts, axis=-1)
        self.split = lambda x, count: self.emit("Split", [x], count, axis=-1, num_outputs=count)

    def constant(self, array: Tensor) -> Value:
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype, array.ndim)

    def integer(self, value: int) -> Value:
        return self.constant(np.array([value], np.int64))

    def emit(
        self, op_type: str, operands: Sequence[Any], count: int, **attributes: Any
    ) -> list[Value]:
        """Python numbers, and the results, take the first operand's dtype."""
        dtype = operands[0].dtype
        values = [
            x if isinstance(x, Value) else self.constant(np.array(x, dtype)) for x in operands
        ]
        name = f"{op_type}{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        inputs = [value.name for value in values]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, name, **attributes))
        return [Value(self, output, dtype) for output in outputs]

    def node(self, op_type: str, *operands: Value | float, **attributes: Any) -> Value:
        return self.emit(op_type, operands, 1, **attributes)[0]

    def reduce(self, op_type: str, x: Value, axis: int, keep: bool) -> Value:
        return self.node(op_type, x, self.integer(axis), keepdims=int(keep))

    def retyped(self, x: Value, dtype: np.dtype[Any]) -> Value:
        cast = self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))
        return Value(self, cast.name, dtype)

    def convolution(self, x: Value, weights: Value, bias: Value, geometry: Geometry) -> Value:
        return self.node(
            "ConvTranspose" if geometry.transposed else "Conv",
            *(x, weights, bias),
            kernel_shape=geometry.kernel,
            strides=geometry.strides,
            dilations=geometry.dilations,
            pads=geometry.pads * 2,
            group=geometry.groups,
        )

    def halves(self, x: Value) -> tuple[Value, Value]:
        """From the shape, as exporters write it."""
        length, last_axis = self.node("Shape", x, start=-1), self.integer(-1)
        middle = self.node("Div", length, self.integer(2))
        return (
            self.node("Slice", x, self.integer(0), middle, last_axis),
            self.node("Slice", x, middle, length, last_axis),
        )


class OnnxLibrary(OnnxArrays):
    opset = 23

    def softmax(self, x: Value) -> Value:
        return self.node("Softmax", x)

    def log_sum_exp(self, x: Value) -> Value:
        return self.reduce("ReduceLogSumExp", x, -1, True)

    def standardise_columns(self, x: Value) -> Value:
        return self.node("MeanVarianceNormalization", x, axes=[0])

    def layer_norm(self, x: Value, scale: Value, bias: Value) -> Value:
        return self.node("LayerNormalization", x, scale, bias, epsilon=EPSILON)

    def rms_norm(self, x: Value, scale: Value) -> Value:
        return self.node("RMSNormalization", x, scale, epsilon=EPSILON)

    def gelu(self, x: Value) -> Value:
        return self.node("Gelu", x)

    def distances(self, points: Value, centres: Value) -> Value:
        return self.reduce("ReduceSumSquare", points - centres, -1, False)

    def product(self, a: Value, b: Value, flip_a: bool, flip_b: bool) -> Value:
        if a.ndim == b.ndim == 2:
            return self.node("Gemm", a, b, transA=int(flip_a), transB=int(flip_b))
        product: Value = super().product(a, b, flip_a, flip_b)
        return product

    def linear(self, x: Value, weights: Value, bias: Value) -> Value:
        return self.node("Gemm", x, weights, bias)

    def attention(self, q: Value, k: Value, v: Value, mask: Value, scale: float) -> Value:
        return self.node("Attention", q, k, v, mask, scale=scale)


def _port(value: Value, shape: Sequence[int | str | None]) -> ValueInfoProto:
    element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(value.name, element_type, shape)


def onnx_model(problem: Problem, spelling: Spelling, symbolic: bool = False) -> str | bytes:
    """A path, or the model itself."""
    case = problem.source
    if not isinstance(case, Case):
        return case.path
    xp = OnnxLibrary() if spelling.library else OnnxArrays()
    constants = {name: xp.constant(array) for name, array in problem.constants.items()}
    inputs = [Value(xp, name, array.dtype, array.ndim) for name, array in problem.inputs.items()]
    outputs = case.function(xp, spelling, constants)(*inputs)
    shapes = {
        spec.name: spec.symbolic_shape() if symbolic else spec.shape(case.sizes)
        for spec in case.inputs
    }
    graph = helper.make_graph(
        xp.nodes,
        case.kind,
        [_port(value, shapes[value.name]) for value in inputs],
        [_port(y, [None] * z.ndim) for y, z in zip(outputs, problem.expected, strict=True)],
        xp.initializers,
    )
    opsets = [helper.make_opsetid("", xp.opset)]
    content: bytes = helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
    return content
