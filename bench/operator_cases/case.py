"""What a case is made of. Arrays are inputs of the model; the rest is fixed."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch

random = np.random.default_rng(0)
aten = torch.ops.aten
Call = Callable[[], Any]


@dataclass
class Fixed:
    value: Any


@dataclass
class Variable:
    """It lives in the session. In a case without outputs, the variables are the results."""

    value: Any


@dataclass
class Tensors:
    """An input that is a sequence."""

    value: list[Any]


@dataclass
class Maybe:
    """An optional input that is present."""

    value: Any


@dataclass
class Captured:
    """An input of the model that only the node's subgraphs read."""

    value: Any


@dataclass
class Case:
    """An attribute that is a function fills the subgraph that it is given."""

    inputs: tuple[Any, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    eager: Callable[..., Call] | None = None
    opset: int | None = None  # by default, the one that Frit writes

    def beside(self, function: Callable[..., Any]) -> "Case":
        """With the same in PyTorch, as a function of the node's inputs."""
        return self.beside_prepared(partial(partial, function))

    def beside_prepared(self, prepare: Callable[..., Call]) -> "Case":
        """Only what `prepare` returns is timed, so it can keep what a forward pass would."""
        return replace(self, eager=prepare)


def backward(forward: Callable[..., Any], gradient: Any, *inputs: Any) -> Call:
    """PyTorch's backward pass alone, for gradients that it has no single function for."""
    leaves = [given.detach().requires_grad_() for given in inputs]
    return partial(torch.autograd.grad, forward(*leaves), leaves, gradient, retain_graph=True)


def node(*inputs: Any, outputs: int = 1, **attributes: Any) -> Case:
    return Case(inputs, attributes, outputs)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32)


def unit(*shape: int) -> Any:
    return random.uniform(0.1, 0.9, shape).astype(np.float32)


def whole(below: int, *shape: int, dtype: Any = np.int64) -> Any:
    return random.integers(0, below, shape).astype(dtype)


def weights(*shape: int) -> Fixed:
    return Fixed(normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5))


def each(names: str, case: Case) -> dict[str, Case]:
    return dict.fromkeys(names.split(), case)


def in_domain(domain: str, cases: dict[str, Case]) -> dict[str, Case]:
    return {f"{domain}.{name}": case for name, case in cases.items()}
