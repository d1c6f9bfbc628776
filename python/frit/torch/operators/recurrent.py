"""Recurrent layers. PyTorch spells all but an LSTM's inference in other operators."""

from typing import Any

from frit._value import Value
from frit.torch.builder import Builder, Tensor
from frit.torch.table import maps

GATES = (0, 3, 1, 2)  # where PyTorch has Frit's: input, output, forget and cell


@maps("mkldnn_rnn_layer")
def lstm(b: Builder, x: Tensor, *rest: Any) -> list[Value | None]:
    """It lacks the workspace, which only the backward operator reads."""
    *weights, hidden, cell, reverse, _, _, width, _, has_biases = rest[:12]

    def regrouped(each: Tensor) -> Value:
        gates = b.op("Gather", b.reshape(each, [4, width, *each.sizes[1:]]), b.ints(GATES))
        return b.reshape(gates, [1, *each.sizes])

    of_x, of_hidden = map(regrouped, weights[:2])
    biases = b.op("Concat", *map(regrouped, weights[2:]), axis=1) if has_biases else None
    states = (b.reshape(each, [1, x.sizes[1], width]) for each in (hidden, cell))
    direction = "reverse" if reverse else "forward"
    made = b.node(
        "LSTM", x, of_x, of_hidden, biases, None, *states, hidden_size=width, direction=direction
    )
    shapes = b.sizes, hidden.sizes, cell.sizes
    return [*(b.reshape(made.output(i), sizes) for i, sizes in enumerate(shapes)), None]
