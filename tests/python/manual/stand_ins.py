"""Small files in the place of those that the manual's samples name."""

import re
import shutil

import numpy as np

import frit

TOKENS = ["input_ids", "attention_mask", "token_type_ids"]
APP = "#include <frit/session.h>\nint main(void) { frit_session_free(frit_session_new()); }\n"


def layer():
    graph = frit.Graph("layer")
    x = graph.input("x", np.float32, ["batch", 4])
    product = graph.op("MatMul", x, np.eye(4, dtype=np.float32), name="/head/MatMul")
    graph.output("y", graph.op("Relu", product, name="/head/Relu"))
    return graph


def encoder(names):
    graph = frit.Graph("encoder")
    ids = sum(graph.input(name, np.int64, ["batch", "length"]) for name in names)
    vectors = graph.op("Gather", np.eye(8, dtype=np.float32) + 1, ids % 8)
    graph.output("last_hidden_state", vectors)
    return graph


def decoder():
    graph = frit.Graph("decoder")
    ids = graph.op("Cast", graph.input("input_ids", np.int64, ["batch", "new"]), to=1)
    past = graph.input("past.0.key", np.float32, ["batch", "past"])
    present = graph.op("Concat", past, ids, axis=1)
    graph.output("logits", graph.op("Softmax", present))
    graph.output("present.0.key", present)
    return graph


def descent():
    graph = frit.Graph("step")
    weights, gradient = (graph.input(name, np.float32, [4]) for name in ("weights", "gradient"))
    graph.output("new_weights", weights - gradient / 8)
    return graph


def furnish(folder, root):
    for name, graph in {"model": layer(), "decoder": decoder(), "step": descent()}.items():
        graph.save(folder / f"{name}.onnx")
    frit.compile(layer(), folder / "model.frit", target="aarch64")
    np.save(folder / "x.npy", np.ones((2, 4), np.float32))
    np.save(folder / "ids.npy", np.array([[1, 2, 3]]))
    np.save(folder / "mask.npy", np.ones((1, 3), np.int64))
    (folder / "app.c").write_text(APP)
    (folder / "operators").mkdir()
    shutil.copytree(root / "examples", folder / "examples")


def choose_model(folder, sample):
    """model.onnx has the inputs that the latest sample to open it with any has named."""
    if "model.onnx" not in sample:
        return
    if names := TOKENS if "minilm" in sample else [name for name in TOKENS if name in sample]:
        encoder(names).save(folder / "model.onnx")
    elif re.search(r'"x"|\bx=|/head/', sample):
        layer().save(folder / "model.onnx")
