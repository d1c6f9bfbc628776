"""Builds a graph, edits it, infers its types and layouts, runs passes on it, and saves it."""

import numpy as np

import frit

rng = np.random.default_rng(0)
graph = frit.Graph("edges")
image = graph.input("image", np.float32, ["batch=1..64", 3, "height", 32])
filters = rng.standard_normal((8, 3, 3, 3), np.float32)
features = graph.op("Conv", image / 255, filters, pads=[1, 1, 1, 1], name="stem")
graph.output("maps", graph.op("vendor.Gate", features, name="gate") * 1)

# A type that nobody has registered is fine until the graph is compiled.
gate = graph.find("gate")
assert gate is not None
assert not gate.is_registered
gate.replace_with(graph.node("Mul", features, graph.op("Sigmoid", features)))

maps = graph.outputs["maps"]
print(maps.dtype, maps.shape, maps.ranges, "and the image is", image.layout)
assert (maps.shape, image.layout) == (("batch", 8, "height", 32), "NCHW")

stem = features.node
assert stem is not None
stem.annotations["owner"] = "vision team"
assert graph.infer() == 0  # nothing has changed that matters to a type
stem.attributes["strides"] = [1, 2]
print(graph.infer(), "nodes were inferred again, and the maps are", maps.shape)

swish = frit.Pattern("swish", lambda x: x * frit.op("Sigmoid", x), lambda x: frit.op("Swish", x))
optimized = graph.copy()
optimized.optimize([swish])
print(optimized.nodes)
assert [node.type for node in optimized.nodes] == ["Div", "Conv", "Swish"]

# The camera's layout goes in, whatever the graph's is.
pixels = rng.uniform(0, 255, (2, 5, 32, 3)).astype(np.float32)
saved = optimized.to_bytes()
(found,) = frit.InferenceSession(saved, layouts={"image": "NHWC"}).run(None, {"image": pixels})
(wanted,) = frit.InferenceSession(graph).run(None, {"image": pixels.transpose(0, 3, 1, 2)})
np.testing.assert_allclose(found, wanted, 1e-4, 1e-4)
