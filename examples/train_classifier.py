"""Trains a small classifier on two spirals, with variables, gradient operators and an optimiser.

One run takes many steps, in a Loop. A second graph shares the variables, and a second session takes
them from a file.
"""

import tempfile

import numpy as np

import frit
from frit import op

HIDDEN, CLASSES = 64, 2
rng = np.random.default_rng(0)
INITIAL = {
    "w1": rng.standard_normal((2, HIDDEN), np.float32),
    "b1": rng.standard_normal(HIDDEN, np.float32),
    "w2": rng.standard_normal((HIDDEN, CLASSES), np.float32) / HIDDEN,
}


def forward(points: frit.Value, weights: dict[str, frit.Value]) -> tuple[frit.Value, frit.Value]:
    hidden = op("Relu", points @ weights["w1"] + weights["b1"])
    return hidden, hidden @ weights["w2"]


def training() -> frit.Graph:
    graph = frit.Graph("train")
    points = graph.input("points", np.float32, ["n", 2])
    labels = graph.input("labels", np.int64, ["n"])
    variables = {name: graph.variable(name, value) for name, value in INITIAL.items()}
    loop = graph.node("Loop", graph.input("steps", np.int64, []))
    with loop.subgraph("body") as body:
        body.input("step")
        body.output("again", body.input("going"))
        # What the steps so far have left, and not what the run began with.
        weights = {name: op("ReadVariable", variable) for name, variable in variables.items()}
        hidden, logits = forward(points, weights)
        loss = body.node("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
        d_logits = loss.output("backprop") / op("CastLike", op("Size", labels), logits)
        d_hidden = op("ReluGrad", d_logits @ op("Transpose", weights["w2"]), hidden)
        gradients = {
            "w1": op("Transpose", points) @ d_hidden,
            "b1": op("ReduceSum", d_hidden, [0], keepdims=0),
            "w2": op("Transpose", hidden) @ d_logits,
        }
        for name, gradient in gradients.items():
            velocity = graph.variable(f"{name}/velocity", np.zeros_like(INITIAL[name]))
            body.node("ApplyMomentum", variables[name], velocity, 0.1, gradient, 0.9)
        body.output("loss", op("ReduceMean", loss.output("loss"), keepdims=0))
    graph.output("losses", loop.output())
    return graph


def prediction() -> frit.Graph:
    graph = frit.Graph("predict")
    weights = {name: graph.variable(name, value) for name, value in INITIAL.items()}
    _, logits = forward(graph.input("points", np.float32, ["n", 2]), weights)
    graph.output("classes", op("ArgMax", logits, axis=1, keepdims=0))
    return graph


def spirals(count: int) -> dict[str, np.typing.NDArray[np.generic]]:
    labels, radius = rng.integers(0, CLASSES, count), rng.uniform(0.3, 2, count)
    angle = 3 * radius + np.pi * labels + rng.normal(0, 0.15, count)
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1).astype(np.float32)
    return {"points": points, "labels": labels}


session = frit.Session()
session.add("train", training())
session.add("predict", prediction())
examples, unseen = spirals(512), spirals(1000)
for round_number in range(4):
    (losses,) = session.run("train", {**examples, "steps": 250})
    (classes,) = session.run("predict", {"points": unseen["points"]})
    accuracy = np.mean(classes == unseen["labels"])
    print(f"after {250 * (round_number + 1)} steps: loss {losses[-1]:.3f}, accuracy {accuracy:.1%}")
assert accuracy > 0.98

with tempfile.TemporaryDirectory() as folder:
    session.variables.save(f"{folder}/variables.onnx")
    server = frit.InferenceSession(prediction())
    server.variables.restore(f"{folder}/variables.onnx")
assert np.array_equal(server.run(None, {"points": unseen["points"]})[0], classes)
