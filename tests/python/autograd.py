"""PyTorch in float64 as the reference for operators and their gradients."""

import numpy as np
import torch

from onnx_models import assert_agrees, exact, load, one_node, run, sample


def tensor(array):
    return None if array is None else torch.tensor(exact(np.asarray(array)))


def differentiate(function, *arrays):
    """The result, a gradient for it in the first array's dtype, and those of the arrays."""
    leaves = [tensor(array).requires_grad_() for array in arrays]
    result = function(*leaves)
    gradient = sample(arrays[0].dtype, *result.shape, seed=9)
    found = torch.autograd.grad(result, leaves, tensor(gradient))
    return result.detach().numpy(), gradient, *(one.numpy() for one in found)


def check_cases(op, cases, dtype, scale=4, symbolic=True, **attributes):
    """One model, interpreted and compiled, gives each case's outputs for its inputs."""
    inputs, outputs = cases[0]
    model = one_node(op, inputs, symbolic=symbolic, outputs=len(outputs), **attributes)
    for session in load(model, "interpreted"), load(model):
        for inputs, outputs in cases:
            for actual, wanted in zip(run(session, inputs), outputs, strict=True):
                assert_agrees(actual, wanted, dtype, scale)
