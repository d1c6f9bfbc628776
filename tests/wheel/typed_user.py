"""A user's code, which test_install.py gives to mypy. It is never run."""

from pathlib import Path
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import frit

frit.compile("model.onnx", Path("model.frit"), target=["x86-64-v3", "aarch64"], gears={"n": [1, 8]})
frit.compile(b"", "model.frit", target="x86-64-v3", precision="bf16")
frit.compile("model.onnx")  # type: ignore[call-arg]
frit.compile("model.onnx", "model.frit", targets="aarch64")  # type: ignore[call-arg]
frit.compile("model.onnx", "model.frit", threads="2")  # type: ignore[arg-type]

session = frit.InferenceSession("model.frit", frit.SessionOptions(), threads=2, state={"a": "b"})
assert_type(session.run(None, {"x": np.zeros(2)}), list[NDArray[Any]])
assert_type(session.get_inputs()[0].name, str)
assert_type(session.plan(), dict[str, Any])
assert_type(frit.__version__, str)
frit.InferenceSession(1)  # type: ignore[arg-type]
session.run(None, [np.zeros(2)])  # type: ignore[arg-type]

graph = frit.Graph("square")
x = graph.input("x", np.float32, ["n"])
graph.output("y", frit.op("Mul", x, x) + 1)
try:
    frit.InferenceSession(graph)
except frit.Error as error:
    assert_type(error, frit.Error)
