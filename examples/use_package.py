"""Builds the operator package in package/ against the installed module, and uses it."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import frit

with tempfile.TemporaryDirectory() as folder:
    source, library = Path(__file__).with_name("package") / "acme.c", f"{folder}/acme.so"
    flags = ["-shared", "-fPIC", "-O2", f"-I{frit.get_include()}"]
    subprocess.run(["cc", *flags, source, frit.get_library(), "-o", library], check=True)
    frit.load_package(library)

graph = frit.Graph()
x = graph.input("x", np.float32, ["rows", 4])
waves = graph.op("Center", graph.op("Snake", x, alpha=2.0))
graph.output("y", graph.op("Softsign", graph.op("SortRows", waves), name="squash"))

data = np.array([[3, 1, -2, 0.5]], np.float32)
snake = data + np.sin(2 * data) ** 2 / 2
wanted = np.sort(snake - snake.mean())
for engines in ({}, {"squash": "generated"}):
    session = frit.InferenceSession(graph, engines=engines)
    np.testing.assert_allclose(session.run(None, {"x": data})[0], wanted / (1 + abs(wanted)), 1e-5)
    print([(task["engine"], task["nodes"]) for task in session.plan()["tasks"]])
