"""A run of nodes that Frit compiles, at its first call and for each way in which its inputs lie."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Sequence, Set
from functools import cache, partial
from typing import Any

import torch
from torch import fx

from frit._model import Model
from frit._native import Error
from frit._resources import Resources
from frit.torch.freezing import Freezer
from frit.torch.layouts import Crossing, Kind, crossing_of, order_in_memory, plan_of
from frit.torch.options import Options
from frit.torch.translation import Translation, draws, example_of, number_crossing

CHANNELS_LAST = {"NCHW": (0, 2, 3, 1), "NCDHW": (0, 2, 3, 4, 1)}
SEEDS = 1 << 62


class RunError(Error, RuntimeError):
    """So that code that catches PyTorch's errors catches Frit's."""


@cache
def _parallel_for() -> ctypes.c_void_p:
    """PyTorch's workers spin after each operator, so others beside them would wait for a core."""
    return ctypes.cast(ctypes.CDLL(torch._C.__file__).torch_parallel_for, ctypes.c_void_p)


class _Versions:
    """The models of a part for one set of frozen weights."""

    def __init__(self, frozen: Set[int]) -> None:
        self.frozen = frozen  # the positions of the weights among the inputs
        self.by_layout: dict[tuple[Crossing, ...], Callable[[Any], Any]] = {}
        self.latest: Callable[[Any], Any] = lambda _: None


class Part:
    """Its arguments are its symbols and then its inputs, of which the weights come first."""

    def __init__(self, options: Options, weights: Set[fx.Node]) -> None:
        self.nodes: list[fx.Node] = []
        self.symbols: dict[Any, Any] = {}
        self.inputs: list[fx.Node] = []
        self._outputs: list[tuple[fx.Node, bool]] = []
        self._options, self._weights = options, weights
        self._weight_count, self._draws = 0, False
        self._freezer, self._thawed = Freezer(_Versions), _Versions(frozenset())
        self._compiling = threading.Lock()

    def _is_weight(self, node: fx.Node) -> bool:
        fixed = node in self._weights or (node.op == "get_attr" and self._options.freeze)
        example = example_of(node)
        sized = isinstance(example, torch.Tensor) and all(isinstance(x, int) for x in example.shape)
        return fixed and sized

    def set_inputs(self, inputs: Iterable[fx.Node]) -> None:
        self.inputs = sorted(inputs, key=self._is_weight, reverse=True)
        self._weight_count = sum(map(self._is_weight, self.inputs))
        self._draws = any(map(draws, self.nodes))

    def add_output(self, node: fx.Node, *, as_traced: bool) -> int:
        """Unless it has to lie `as_traced`, it lies as is fastest."""
        self._outputs.append((node, as_traced))
        return len(self._outputs) - 1

    def run(self, *arguments: Any) -> list[Any]:
        versions, first = self._thawed, len(self.symbols)
        if self._weight_count:
            weights = arguments[first : first + self._weight_count]
            versions = self._freezer.find(weights) or versions
        if self._draws:
            arguments += (torch.randint(SEEDS, (2,), device="cpu"),)
        try:
            results: list[Any] | None = versions.latest(arguments)
            if results is None:
                results = self._version(versions, arguments[first:])(arguments)
        except Error as cause:
            raise RunError(*cause.args) from None
        assert results is not None
        return results

    def _version(self, versions: _Versions, given: Sequence[Any]) -> Callable[[Any], Any]:
        examples = map(example_of, self.inputs)
        layout = tuple(
            number_crossing(example) or crossing_of(argument, example)
            for argument, example in zip(given, examples, strict=False)
        )
        with self._compiling:
            if layout not in versions.by_layout:
                versions.by_layout[layout] = self._compile(given, layout, versions.frozen)
            versions.latest = found = versions.by_layout[layout]
        return found

    def _compile(
        self, given: Sequence[Any], layout: Sequence[Crossing], frozen: Set[int]
    ) -> Callable[[Any], Any]:
        made = Translation("torch", self.symbols)
        plan = [Crossing(Kind.SIZE)] * len(self.symbols)
        for position, (node, crossing) in enumerate(zip(self.inputs, layout, strict=True)):
            if position in frozen and crossing.kind == Kind.PERMUTED:
                made.add_constant(node, given[position], crossing)
                plan.append(Crossing(Kind.UNUSED))
            else:
                made.add_input(node, crossing)
                plan.append(crossing)
        if self._draws:
            made.add_seed()
            plan.append(Crossing(Kind.PERMUTED, (0,)))
        for node in self.nodes:
            made.add_node(node)
        values = [made.value(node) for node, _ in self._outputs]
        layouts = [
            "ND" if traced else x.layout
            for x, (_, traced) in zip(values, self._outputs, strict=True)
        ]
        for position, (value, axes) in enumerate(zip(values, layouts, strict=True)):
            order = CHANNELS_LAST.get(axes) or order_in_memory(value.example)
            made.b.graph.output(f"result {position}", made.b.permute(value, order))
            plan.append(Crossing(Kind.PERMUTED, order))
        if not values:
            return lambda _: []
        settings = {"threads": torch.get_num_threads(), **self._options.session}
        model = Model(Resources(parallel_for=_parallel_for()), None, made.b.graph, **settings)
        return partial(model._exchange, torch.Tensor.__dlpack_c_exchange_api__, plan_of(plan))
