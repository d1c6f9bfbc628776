"""Splits an FX graph into compiled parts, with what is left to PyTorch between them.

Views belong to neither side. Each side makes those that it needs, so a view that leaves a part
shares its base's memory as in eager mode, and one that enters costs nothing.
"""

import math
import operator
from collections.abc import Callable, Set
from typing import Any

import torch
from torch import fx
from torch.utils._pytree import tree_flatten_with_path
from torch.utils._sympy.printers import PythonPrinter

from frit.torch.layouts import is_dense
from frit.torch.options import Options
from frit.torch.part import Part
from frit.torch.sizes import SYMBOLIC, is_size, symbols_in
from frit.torch.support import Support
from frit.torch.translation import draws, example_of

aten = torch.ops.aten
# The layout of a tensor that only the backward graph sees is Frit's choice.
RESTRIDING = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
}


def _is_view(node: fx.Node) -> bool:
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def _mutates(node: fx.Node) -> bool:
    schema = getattr(node.target, "_schema", None)
    return schema.is_mutable if schema else isinstance(node.target, torch._ops.HigherOrderOperator)


def _computes(node: fx.Node) -> bool:
    """Whether it is work on tensors, of which the user should hear."""
    leaves, _ = tree_flatten_with_path(example_of(node))
    makes_tensors = any(isinstance(leaf, torch.Tensor) for _, leaf in leaves)
    free = _is_view(node) or node.target in (operator.getitem, aten.copy_.default)
    return makes_tensors and not free


class _Sorting:
    """Gives each node its side, and puts the steps in order."""

    def __init__(self, graph: fx.Graph, options: Options, weights: Set[fx.Node]) -> None:
        self.steps: list[fx.Node | Part] = []
        self.parts: dict[fx.Node, Part] = {}  # of the compiled nodes and their items
        self.views: set[fx.Node] = set()
        self.formulas: set[fx.Node] = set()  # numbers that follow from symbols
        self.sources: dict[Any, tuple[fx.Node, Any, int | None]] = {}  # by symbol: path and axis
        self.left: dict[str, str] = {}
        self._options, self._weights, self._support = options, weights, Support()
        self._open: Part | None = None
        for node in graph.nodes:
            self._place(node)
            self._note_symbols(node)

    def base(self, node: fx.Node) -> fx.Node:
        while node in self.views:
            node = node.args[0]
        return node

    def _note_symbols(self, node: fx.Node) -> None:
        for path, leaf in tree_flatten_with_path(example_of(node))[0]:
            is_tensor = isinstance(leaf, torch.Tensor)
            for axis, number in enumerate(leaf.shape) if is_tensor else [(None, leaf)]:
                if isinstance(number, SYMBOLIC) and number.node.expr.is_Symbol:
                    self.sources.setdefault(number.node.expr, (node, path, axis))

    def _obstacle(self, node: fx.Node) -> str | None:
        if draws(node) and self._options.eager_random:
            return "eager_random"
        return self._support.obstacle(node, self.sources)

    def _place(self, node: fx.Node) -> None:
        example = example_of(node)
        source = node.args[0] if node.target is operator.getitem else None
        if node.op != "call_function":
            self._leave(node)
        elif is_size(example) and example.node.expr.free_symbols <= self.sources.keys():
            self.formulas.add(node)
        elif source in self.views:
            self.views.add(node)
        elif source in self.parts:
            self.parts[node] = self.parts[source]
        elif obstacle := self._obstacle(node):
            if _computes(node) and obstacle != "eager_random":
                self.left.setdefault(str(node.target), obstacle)
            self._leave(node)
        elif _is_view(node):
            self.views.add(node)
        else:
            self._open = self._open or Part(self._options, self._weights)
            self.parts[node] = self._open
            self._open.nodes.append(node)

    def reads(self, node: fx.Node) -> list[fx.Node]:
        """The nodes whose results PyTorch needs to run it, short of views and formulas."""
        found = []
        for source in node.all_input_nodes:
            if source in self.formulas:
                found += [self.symbol_source(x) for x, _ in symbols_in(example_of(source))]
            else:
                found += self.reads(source) if source in self.views else [source]
        return found

    def symbol_source(self, symbol: Any) -> fx.Node:
        return self.sources[symbol][0]

    def _leave(self, node: fx.Node) -> None:
        """It goes ahead of the open part if it can, so that the part goes on growing."""
        last = node.op == "output" or _mutates(node)
        if self._open and (last or any(self.parts.get(x) is self._open for x in self.reads(node))):
            self.steps.append(self._open)
            self._open = None
        self.steps.append(node)


class _Assembly:
    """The graph that PyTorch runs. A part's outputs are added as later steps ask for them."""

    def __init__(self, graph: fx.Graph, sorting: _Sorting, saved: Set[fx.Node]) -> None:
        self.graph, self._sorting = fx.Graph(), sorting
        self._made: dict[Any, Any] = {}  # by node, part and symbol
        self._direct, self._visible = self._leaving(graph, saved)
        for step in sorting.steps:
            if isinstance(step, Part):
                self._call(step)
            else:
                self._made[step] = self.graph.node_copy(step, self._node)

    def _leaving(self, graph: fx.Graph, saved: Set[fx.Node]) -> tuple[set[fx.Node], set[fx.Node]]:
        """The views that a part can give in place of their bases, and what must lie as traced."""
        sorting, by_base = self._sorting, dict[fx.Node, set[fx.Node]]()
        visible = set()
        for step in sorting.steps:
            inner = step.nodes if isinstance(step, Part) else [step]
            for node in (source for user in inner for source in user.all_input_nodes):
                base = sorting.base(node)
                if sorting.parts.get(base, step) is step:
                    continue
                by_base.setdefault(base, set()).add(base if isinstance(step, Part) else node)
                if not isinstance(step, Part) and not (step.op == "output" and node in saved):
                    visible.add(base)
        alone = (next(iter(nodes)) for nodes in by_base.values() if len(nodes) == 1)
        return {node for node in alone if is_dense(example_of(node))}, visible

    def _call(self, part: Part) -> None:
        sorting = self._sorting

        def outside(node: fx.Node) -> list[fx.Node]:
            sources = [x for x in node.all_input_nodes if not is_size(example_of(x))]
            found = [y for x in sources for y in (outside(x) if x in sorting.views else [x])]
            inside.append(node)
            return [x for x in found if sorting.parts.get(x) is not part]

        inside: list[fx.Node] = []
        part.set_inputs(dict.fromkeys(x for node in part.nodes for x in outside(node)))
        for node in inside:
            self._add_symbols(part, node)
        # Its outputs are not known yet, and a view among them may need any symbol.
        for node in self._direct:
            if sorting.parts.get(sorting.base(node)) is part:
                while node in sorting.views:
                    self._add_symbols(part, node)
                    node = node.args[0]
        given = (*map(self._symbol, part.symbols), *map(self._node, part.inputs))
        self._made[part] = self.graph.call_function(part.run, given)

    def _add_symbols(self, part: Part, node: fx.Node) -> None:
        for symbol, number in symbols_in([example_of(x) for x in (node, *node.all_input_nodes)]):
            if self._sorting.parts.get(self._sorting.symbol_source(symbol)) is not part:
                part.symbols[symbol] = number

    def _symbol(self, symbol: Any) -> fx.Node:
        if symbol not in self._made:
            source, path, axis = self._sorting.sources[symbol]
            if path and source in self._sorting.parts:
                source = next(x for x in source.users if x.args[1] == path[0].idx)
                path = ()
            made = self._node(source)
            for key in path:
                made = self.graph.call_function(operator.getitem, (made, key.idx))
            self._made[symbol] = (
                made if axis is None else self.graph.call_method("size", (made, axis))
            )
        return self._made[symbol]

    def _formula(self, formula: Any) -> Any:
        if formula.is_number or formula.is_Symbol:
            return int(formula) if formula.is_number else self._symbol(formula)
        symbols = sorted(formula.free_symbols, key=str)
        text = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(formula)}"
        function = eval(text, {"math": math, "torch": torch, "__name__": __name__})
        function.__name__ = "size"
        return self.graph.call_function(function, tuple(map(self._symbol, symbols)))

    def _node(self, node: fx.Node) -> Any:
        sorting = self._sorting
        if node in self._made:
            return self._made[node]
        if node in sorting.formulas:
            made = self._formula(example_of(node).node.expr)
        elif node in sorting.parts or node in self._direct:
            base = sorting.base(node)
            position = sorting.parts[base].add_output(node, as_traced=base in self._visible)
            made = self.graph.call_function(
                operator.getitem, (self._made[sorting.parts[base]], position)
            )
        else:
            made = self.graph.node_copy(node, self._node)
            made.target = RESTRIDING.get(made.target, made.target)
        self._made[node] = made
        return made


def split(
    module: fx.GraphModule, options: Options, weights: Set[fx.Node], saved: Set[fx.Node]
) -> tuple[Callable[[list[Any]], Any], dict[str, str]]:
    """A function of a list of arguments, which it empties; and each operator that is left to
    PyTorch, with the reason."""
    sorting = _Sorting(module.graph, options, weights)
    graph = _Assembly(module.graph, sorting, saved).graph
    graph.set_codegen(fx.graph._BoxedCodeGen())
    forward = fx.GraphModule(module, graph).forward

    def run(arguments: list[Any]) -> Any:
        return forward(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run, sorting.left
