"""Seeded networks of convolutions, products and what stands between them, at sizes that reach the
layouts, packing and blocking of real models."""

import math
from random import Random

import numpy as np

from text_graphs import Graph

CHANNELS = (1, 3, 4, 7, 16, 24, 33, 64, 70, 80, 130)


class Network:
    """Each step takes the name of an image, and gives the name of another."""

    def __init__(self, seed):
        self.random, self.numbers = Random(seed), np.random.default_rng(seed)
        self.nodes, self.weights = [], {}
        rank = self.random.choice((1, 2, 2, 2, 2, 3))
        sides = [self.random.randint(3, {1: 300, 2: 30, 3: 9}[rank]) for _ in range(rank)]
        self.shapes = {"x": (self.random.choice((1, 1, 2, 3)), self.channels(), *sides)}

    def channels(self):
        return self.random.choice(CHANNELS)

    def given(self, value):
        name = f"w{len(self.weights)}"
        self.weights[name] = value
        return name

    def weight(self, *shape, terms=1):
        return self.given((self.numbers.standard_normal(shape) / math.sqrt(terms)).astype("f"))

    def node(self, op, inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        listed = ", ".join(f"{key}={value}" for key, value in attributes.items())
        self.nodes.append(f"{name} = {op}{f'<{listed}>' if listed else ''}({', '.join(inputs)})")
        self.shapes[name] = tuple(shape or self.shapes[inputs[0]])
        return name

    def window(self, x, dilations=(1,)):
        sides = self.shapes[x][2:]
        kernel = self.random.choice((1, 1, 2, 3, 3, 3, 5))
        stride, dilation = self.random.choice((1, 1, 1, 2, 3)), self.random.choice(dilations)
        span = (kernel - 1) * dilation + 1
        pad = kernel // 2 * dilation if span > min(sides) or self.random.random() < 0.7 else 0
        attributes = {"kernel_shape": kernel, "strides": stride, "dilations": dilation}
        attributes = {key: [value] * len(sides) for key, value in attributes.items()}
        attributes["pads"] = [pad] * 2 * len(sides)
        return attributes, [(side + 2 * pad - span) // stride + 1 for side in sides]

    def convolution(self, x):
        batch, channels = self.shapes[x][:2]
        groups = self.random.choice(
            (1, 1, 1, channels, math.gcd(channels, 4), math.gcd(channels, 80))
        )
        filters = self.channels() if groups == 1 else groups * self.random.choice((1, 1, 2, 9))
        attributes, sides = self.window(x, (1, 1, 1, 2))
        each = (channels // groups, *attributes["kernel_shape"])
        inputs = [x, self.weight(filters, *each, terms=math.prod(each)), self.weight(filters)]
        return self.node("Conv", inputs, (batch, filters, *sides), group=groups, **attributes)

    def transposed_convolution(self, x):
        batch, channels, *sides = self.shapes[x]
        filters, kernel = self.channels(), self.random.choice((2, 3, 4))
        weights = self.weight(channels, filters, *[kernel] * len(sides), terms=channels * 2)
        shape = (batch, filters, *(2 * side - 2 + kernel for side in sides))
        return self.node("ConvTranspose", [x, weights], shape, strides=[2] * len(sides))

    def pool(self, x):
        attributes, sides = self.window(x)
        op = self.random.choice(("MaxPool", "AveragePool"))
        return self.node(op, [x], (*self.shapes[x][:2], *sides), **attributes)

    def activation(self, x):
        return self.node(self.random.choice(("Relu", "Tanh", "HardSwish", "Gelu")), [x])

    def batch_norm(self, x):
        channels = self.shapes[x][1]
        variance = self.given(self.numbers.uniform(0.5, 2, channels).astype("f"))
        terms = [self.weight(channels) for _ in range(3)]
        return self.node("BatchNormalization", [x, *terms, variance])

    def instance_norm(self, x):
        terms = [self.weight(self.shapes[x][1]) for _ in range(2)]
        return self.node("InstanceNormalization", [x, *terms], epsilon=0.1)

    def group_norm(self, x):
        channels = self.shapes[x][1]
        groups = math.gcd(channels, self.random.choice((8, 10, 33)))
        terms = [self.weight(channels) for _ in range(2)]
        return self.node("GroupNormalization", [x, *terms], epsilon=0.1, num_groups=groups)

    def softmax(self, x):
        return self.node("Softmax", [x], axis=self.random.choice((1, -1)))

    def residual(self, x):
        alike = [name for name, shape in self.shapes.items() if shape == self.shapes[x]]
        return self.node("Add", [x, self.random.choice(alike)])

    def gate(self, x):
        shape = (*self.shapes[x][:2], *[1] * (len(self.shapes[x]) - 2))
        mean = self.node("GlobalAveragePool", [x], shape)
        return self.node("Mul", [x, self.node("Sigmoid", [mean])])

    def concatenation(self, x):
        batch, channels, *sides = self.shapes[x]
        other = self.random.choice([k for k, v in self.shapes.items() if v[2:] == tuple(sides)])
        shape = (batch, channels + self.shapes[other][1], *sides)
        return self.node("Concat", [other, x], shape, axis=1)

    def part(self, x):
        shape = list(self.shapes[x])
        axis, step = self.random.randrange(1, len(shape)), self.random.choice((1, 1, 2, -1))
        start, end = (shape[axis] // 3, 2**40) if step > 0 else (-1, -(2**40))
        shape[axis] = len(range(shape[axis])[start:end:step])
        limits = [self.given([value]) for value in (start, end, axis, step)]
        return self.node("Slice", [x, *limits], shape)

    def enlargement(self, x):
        batch, channels, *sides = self.shapes[x]
        scales = self.given(np.float32([1, 1, *[2] * len(sides)]))
        shape = (batch, channels, *(2 * side for side in sides))
        mode = self.random.choice(('"nearest"', '"linear"'))
        return self.node("Resize", [x, '""', scales], shape, mode=mode)

    def tokens(self, x):
        """Takes the pixels for a sequence, through a projection and perhaps attention."""
        channels, known = self.shapes[x][1], dict(self.shapes)
        flat = self.node("Reshape", [x, self.given([0, 0, -1])])
        rows = self.node("Transpose", [flat], perm=[0, 2, 1])
        rows = self.node("MatMul", [rows, self.weight(channels, channels, terms=channels)])
        rows = self.node("LayerNormalization", [rows, self.weight(channels, terms=4)], epsilon=0.1)
        if math.prod(known[x][2:]) < 700 and self.random.random() < 0.5:
            scores = self.node("Softmax", [self.node("MatMul", [rows, flat])])
            rows = self.node("MatMul", [scores, rows])
        back = self.node("Transpose", [rows], perm=[0, 2, 1])
        image = self.node("Reshape", [back, self.node("Shape", [x])])
        self.shapes = {**known, image: known[x]}
        return image


SHRINKING = (
    "pool",
    "part",
    "activation",
    "batch_norm",
    "instance_norm",
    "group_norm",
    "softmax",
    "residual",
)
STEPS = (
    *SHRINKING,
    *["convolution"] * 7,
    *("transposed_convolution", "gate", "concatenation", "enlargement", "tokens"),
)


def generate_network(seed: int) -> Graph:
    net = Network(seed)
    names = ["x"]
    for _ in range(net.random.randint(2, 7)):
        large = math.prod(net.shapes[names[-1]][2:]) > 1000 or net.shapes[names[-1]][1] > 300
        names.append(getattr(net, net.random.choice(SHRINKING if large else STEPS))(names[-1]))
    outputs = {names[-1], net.random.choice(names[1:] + names[-1:] * 6)}
    x = net.numbers.standard_normal(net.shapes["x"]).astype("f")
    return Graph("\n".join(net.nodes), {"x": x}, ", ".join(sorted(outputs)), net.weights)
