"""Runs the Python samples that it is sent, with the names that the manual takes for granted."""

import json
import os
import sys
import warnings

import numpy as np

import frit

ids = prompt = np.array([[1, 2, 3]])
mask, next_token = np.ones_like(ids), np.array([[4]])
x = array = np.ones((2, 4), np.float32)
inputs = [x]
weights, gradient = np.ones(4, np.float32), np.ones(4, np.float32)
flat = np.arange(128, dtype=np.float32)
model = "model.onnx"

FOR_PYTORCH = """
import torch
module, x, loss_of = torch.nn.Linear(4, 2), torch.ones(2, 4), torch.sum
optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
"""


def main(names):
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("error", UserWarning)
    for request in sys.stdin:
        page, code = json.loads(request)
        if "torch." in code and "torch" not in names:
            exec(FOR_PYTORCH, names)
        exec(compile(code, page, "exec"), names)
        print("done", file=replies, flush=True)


if __name__ == "__main__":
    main(globals() | {"frit": frit})
