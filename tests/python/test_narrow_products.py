"""Random products of narrow operands, behind views and padding, against the interpreter.

All values are small multiples of a power of two, so that bf16 holds them exactly.
"""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import frit
from conftest import RUNNABLE

SIZES = [1, 2, 3, 4, 5, 8, 9, 12, 16, 17, 24, 33, 64, 70, 130]


class Drawing:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.ports, self.feed = [], [], [], {}
        self.quantised, self.symbolic = self.chance(0.7), self.chance(0.4)

    def chance(self, odds):
        return self.random.random() < odds

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def tensor(self, value, fixed=True):
        name, value = f"x{len(self.weights) + len(self.ports)}", np.array(value, order="C")
        if fixed:
            self.weights.append(numpy_helper.from_array(value, name))
            return name
        shape = [f"n{n}" if self.symbolic and n > 1 and n % 3 else n for n in value.shape]
        dtype = helper.np_dtype_to_tensor_dtype(value.dtype)
        self.ports.append(helper.make_tensor_value_info(name, dtype, shape))
        self.feed[name] = value
        return name

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"y{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def real(self, values, fixed):
        """Floats, some of them computed; or bytes that are dequantised."""
        if not self.quantised:
            x = self.tensor((values % 7 - 3).astype(np.float32), fixed)
            return self.node(self.pick(["Identity", "Relu"]), x)
        dtype, axis = self.pick([np.uint8, np.int8]), int(self.random.integers(values.ndim))
        shape = values.shape[axis] if self.chance(0.3) else ()
        scale = np.float32(2.0 ** self.random.integers(-3, 0, shape))
        zero = np.full(shape, self.pick([0, 128, self.random.integers(0, 256, shape)]))
        parameters = [self.tensor(x, self.chance(0.7)) for x in (scale, zero.astype(dtype))]
        x = self.tensor(values.astype(dtype), fixed)
        return self.node("DequantizeLinear", x, *parameters, axis=axis)

    def operand(self, shape, fixed):
        values = self.random.integers(0, 256, shape)
        axis, view = int(self.random.integers(len(shape))), self.random.integers(6)
        if view == 0:
            order = self.random.permutation(len(shape))
            x = self.real(values.transpose(np.argsort(order)), fixed)
            return self.node("Transpose", x, perm=order)
        if view == 1 and shape[axis] > 2:
            x = self.real(values.take(range(shape[axis] - 2), axis), fixed)
            return self.node("Pad", x, self.tensor([1, 1]), "", self.tensor([axis]))
        if view == 2:
            x = self.real(np.concatenate([values] * 3, axis), fixed)
            return self.node("Slice", x, *(self.tensor([n]) for n in (1, 1 + shape[axis], axis)))
        return self.real(values, fixed)

    def matmuls(self):
        rows, depth, columns = (self.pick(SIZES) for _ in range(3))
        batch = self.pick([[], [2], [2, 3]])
        x = self.operand([*batch, rows, depth], self.chance(0.15))
        shapes = [[*self.pick([[], batch]), depth, columns] for _ in range(self.pick([1, 2]))]
        return [self.node("MatMul", x, self.operand(shape, self.chance(0.6))) for shape in shapes]

    def convolution(self):
        group, channels, filters = self.pick([1, 1, 2, 3]), *self.random.choice(SIZES[:12], 2)
        window = [self.pick([1, 2, 3, 4]) for _ in range(self.pick([1, 2, 2]))]
        spatial = self.random.integers(7, 15, len(window))
        x = self.operand([self.pick([1, 2]), group * channels, *spatial], False)
        w = self.operand([group * filters, channels, *window], True)
        steps = {key: [self.pick([1, 1, 2]) for _ in window] for key in ("strides", "dilations")}
        pads = [self.pick([0, 0, 1, 2]) for _ in window * 2]
        return [self.node("Conv", x, w, group=group, pads=pads, **steps)]

    def model(self):
        names = self.pick([self.matmuls, self.convolution])()
        outputs = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "drawn", self.ports, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("seed", range(60))
def test_compiled_products_agree_with_the_interpreter(seed):
    drawing = Drawing(seed)
    model = drawing.model().SerializeToString()
    target = drawing.pick([*RUNNABLE, None, None])
    precision = None if drawing.quantised else "bf16"
    expected = frit.InferenceSession(model, interpret=True).run(None, drawing.feed)
    session = frit.InferenceSession(model, target=target, precision=precision)
    for actual, wanted in zip(session.run(None, drawing.feed), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 0, 2e-5 * np.abs(wanted).max(initial=1))
