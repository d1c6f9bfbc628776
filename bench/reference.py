"""A network's right answers and its cost, worked out once and kept on disk."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench.cache import cached
from bench.case import Feed, Tensor
from bench.export import onnx_file
from bench.networks import Network
from bench.problem import relative_error


@dataclass(frozen=True)
class Reference:
    outputs: Sequence[Tensor]  # in float64
    flops: float  # of the matrix products and convolutions


def _remembered(name: str, feed: Feed, compute: Callable[[], Sequence[Any]]) -> list[Tensor]:
    digest = hashlib.sha256()
    for x in feed.values():
        digest.update(str(x.shape).encode() + x.tobytes())
    path = cached(f"{name}-{digest.hexdigest()[:16]}.npz", lambda to: np.savez(to, *compute()))
    with np.load(path) as arrays:
        return list(arrays.values())


@functools.lru_cache(maxsize=1)
def _in_float64(network: Network) -> Any:
    from bench.modules import Module

    return Module(network, attention="eager").double()


def _in_torch(feed: Feed) -> list[Any]:
    import torch

    return [
        x.double() if x.is_floating_point() else x for x in map(torch.from_numpy, feed.values())
    ]


def _compute(network: Network, feed: Feed) -> list[Any]:
    from torch.utils.flop_counter import FlopCounterMode

    module = _in_float64(network)
    with FlopCounterMode(display=False) as counter:
        outputs = module(*_in_torch(feed))
    return [counter.get_total_flops(), *(y.numpy() for y in outputs)]


def reference(network: Network, feed: Feed) -> Reference:
    """From the PyTorch module, so that the export is checked too."""
    flops, *outputs = _remembered(network.name, feed, partial(_compute, network, feed))
    return Reference(outputs, float(flops))


def losses(network: Network, feed: Feed, steps: int) -> list[Tensor]:
    """Of the first steps of training on one batch."""

    def compute() -> list[Any]:
        from bench.modules import Module, training_step

        step = training_step(Module(network).double(), lambda function, **_: function, fused=False)
        return [step(*_in_torch(feed)).numpy() for _ in range(steps)]

    return _remembered(f"{network.name}-losses", feed, compute)


def quantisation_error(network: Network, form: str, feed: Feed) -> float:
    """The error that is in the quantised file itself, run node by node as it is written."""

    def compute() -> list[float]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        found = onnxruntime.InferenceSession(onnx_file(network, form), options).run(None, feed)
        return [max(map(relative_error, found, reference(network, feed).outputs))]

    return float(_remembered(f"{network.name}-{form}-error", feed, compute)[0])


def _count_weights(path: Path) -> int:
    graph = onnx.load(path).graph
    streamed = {name for node in graph.node if node.op_type != "Gather" for name in node.input}
    return sum(tensor.ByteSize() for tensor in graph.initializer if tensor.name in streamed)


def weight_bytes(network: Network, form: str) -> int:
    """What every run has to read, which leaves out the tables that it only picks rows from."""

    def compute() -> list[int]:
        return [_count_weights(onnx_file(network, form))]

    return int(_remembered(f"{network.name}-{form}-weights", {}, compute)[0])
