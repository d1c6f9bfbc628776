"""Trains a classifier with each rank on its share of every batch, and compares with one process.

    mpirun -n 2 python examples/data_parallel.py

The gradients are averaged as they appear, while those of earlier layers are still being computed.
"""

from itertools import pairwise

import numpy as np

import frit
import frit.collectives
from frit import op

BATCH, WIDTHS, STEPS = 96, [16, 64, 64, 4], 30
rank, size = frit.collectives.load()


def initial_weights(graph: frit.Graph, seed: int) -> list[frit.Value]:
    rng = np.random.default_rng(seed)
    return [
        graph.variable(f"w{layer}", rng.standard_normal(shape, np.float32) / shape[0] ** 0.5)
        for layer, shape in enumerate(pairwise(WIDTHS))
    ]


def sharing_weights() -> frit.Graph:
    """Each rank begins with weights of its own, and takes those of rank 0."""
    graph = frit.Graph("share")
    for weight in initial_weights(graph, seed=rank):
        graph.node("Assign", weight, op("Broadcast", weight, root=0))
    return graph


def training_step(*, parallel: bool) -> frit.Graph:
    def averaged(value: frit.Value) -> frit.Value:
        return op("AllReduce", value, reduction="mean") if parallel else value

    graph = frit.Graph("step")
    layers = [graph.input("points", np.float32, ["n", WIDTHS[0]])]
    labels = graph.input("labels", np.int64, ["n"])
    weights = initial_weights(graph, seed=0)
    for weight in weights[:-1]:
        layers.append(op("Relu", layers[-1] @ weight))
    logits = layers[-1] @ weights[-1]
    loss = graph.node("SparseSoftmaxCrossEntropyWithLogits", logits, labels)
    graph.output("loss", averaged(op("ReduceMean", loss.output("loss"), keepdims=0)))
    upstream = loss.output("backprop") / op("CastLike", op("Size", labels), logits)
    for layer, weight in reversed(list(zip(layers, weights, strict=True))):
        gradient = averaged(op("Transpose", layer) @ upstream)
        graph.node("ApplyGradientDescent", weight, 0.5, gradient)
        upstream = op("ReluGrad", upstream @ op("Transpose", weight), layer)
    return graph


together, alone = frit.Session(), frit.Session()
together.add("share", sharing_weights())
together.add("step", training_step(parallel=True))
alone.add("step", training_step(parallel=False))
together.run("share", {})

rng = np.random.default_rng(1)
for step in range(STEPS):
    points = rng.standard_normal((BATCH, WIDTHS[0]), np.float32)
    batch = {"points": points, "labels": points[:, : WIDTHS[-1]].argmax(1)}
    share = {name: np.split(whole, size)[rank] for name, whole in batch.items()}
    (loss,), (wanted,) = together.run("step", share), alone.run("step", batch)
    np.testing.assert_allclose(loss, wanted, rtol=1e-4)
    if rank == 0 and step % 10 == 9:
        print(f"step {step + 1}: loss {loss:.5f} on {size} ranks, {wanted:.5f} in one process")
for name in alone.variables:
    np.testing.assert_allclose(together.variables[name], alone.variables[name], atol=1e-5)
