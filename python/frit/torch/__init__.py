"""The back end of `torch.compile(module, backend="frit")`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext

from frit._native import Error
from frit.torch.decompositions import decompositions
from frit.torch.options import Options, checked_options
from frit.torch.splitting import split

__all__ = ["FallbackWarning", "backend"]


class FallbackWarning(UserWarning):
    """Some operators run in PyTorch, between compiled parts."""


def _weights(graph: fx.Graph, *, training: bool) -> set[fx.Node]:
    """The parameters and buffers that the graph neither changes nor differentiates by."""
    facts = TracingContext.get().fw_metadata
    inputs = graph.find_nodes(op="placeholder")
    if len(inputs) != len(facts.input_info):  # tensor subclasses were taken apart
        return set()
    return {
        inputs[i]
        for i in facts.static_input_indices
        if not facts.input_info[i].mutates_data
        and not (training and facts.input_info[i].requires_grad)
    }


def _saved(graph: fx.Graph) -> set[fx.Node]:
    """The outputs of a forward graph that only the backward graph sees."""
    (results,) = graph.output_node().args
    visible = TracingContext.get().fw_metadata.num_forward
    return set(results[visible:]) - set(results[:visible])


def _compile(
    module: fx.GraphModule, _: object, *, options: Options, direction: str, told: set[str]
) -> Callable[[list[Any]], Any]:
    graph, training = module.graph, direction == "forward"
    freezes = options.freeze and direction != "backward"
    weights = _weights(graph, training=training) if freezes else set()
    run, left = split(module, options, weights, _saved(graph) if training else set())
    if news := {name: why for name, why in left.items() if name not in told}:
        told.update(news)
        listed = "; ".join(f"{name} ({why})" for name, why in sorted(news.items()))
        warnings.warn(f"Frit leaves these to PyTorch: {listed}", FallbackWarning, stacklevel=1)
    return run


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    """Takes the `options` of `torch.compile`. Its `mode` tunes Inductor, and is unused."""
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        raise Error(f"the back end needs a later PyTorch than {torch.__version__}")
    compiler = partial(_compile, options=checked_options(options or {}), told=set())
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=partial(compiler, direction="inference"),
        fw_compiler=partial(compiler, direction="forward"),
        bw_compiler=partial(compiler, direction="backward"),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled
