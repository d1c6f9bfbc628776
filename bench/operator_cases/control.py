"""Branches, loops, sequences and optionals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import frit
from bench.operator_cases.case import (
    Captured,
    Case,
    Maybe,
    Tensors,
    each,
    node,
    normal,
)


def _apart(x: Any) -> Tensors:
    """Each in its own memory, as is usual; Frit would read neighbours in place."""
    return Tensors([part.copy() for part in np.split(x, 8)])


def control_flow(r: int, c: int) -> dict[str, Case]:
    """The bodies do little, so that the cost of the operator itself shows."""
    x = normal(r, c)

    def branch(kind: str) -> Callable[[frit.Graph], None]:
        def fill(body: frit.Graph) -> None:
            assert body.holder
            operand = body.holder.graph.inputs[-1]
            body.output(kind, body.op(kind, operand), x.dtype, x.shape)

        return fill

    def turn(body: frit.Graph) -> None:
        body.input("turn", np.int64, [])
        going, state = body.input("going", np.bool_, []), body.input("state", x.dtype, [c])
        body.output("again", body.op("Identity", going), np.bool_, [])
        body.output("next", state + 1, x.dtype, [c])

    def step(body: frit.Graph) -> None:
        total = body.input("total", x.dtype, [c]) + body.input("row", x.dtype, [c])
        body.output("next", total, x.dtype, [c])
        body.output("each", body.op("Relu", total), x.dtype, [c])

    def mapped(body: frit.Graph) -> None:
        body.output(
            "result",
            body.op("Relu", body.input("item", x.dtype, [r // 8, c])),
            x.dtype,
            [r // 8, c],
        )

    branches = [torch.relu, torch.neg, torch.abs]
    return {
        "If": node(
            np.array(True), Captured(x), then_branch=branch("Relu"), else_branch=branch("Neg")
        ),
        "frit.Case": node(
            np.array(1, np.int32),
            Captured(x),
            branch_0=branch("Relu"),
            branch_1=branch("Neg"),
            branch_2=branch("Abs"),
        ).beside(lambda index, x: branches[index](x)),
        "Loop": node(np.array(r), True, normal(c), body=turn),
        "Scan": node(normal(c), x, outputs=2, body=step, num_scan_inputs=1),
        "SequenceMap": node(_apart(x), body=mapped),
    }


def containers(r: int, c: int) -> dict[str, Case]:
    x = normal(r, c)
    parts, position = _apart(x), np.array(3)
    return {
        "SplitToSequence": node(x, 2),
        "SequenceConstruct": node(x, normal(r, c)),
        "SequenceEmpty": node(),
        "SequenceLength": node(parts),
        **each("SequenceAt SequenceErase", node(parts, position)),
        "SequenceInsert": node(parts, normal(r // 8, c), position),
        "ConcatFromSequence": node(parts, axis=0),
        "Optional": node(x),
        **each("OptionalHasElement OptionalGetElement", node(Maybe(x))),
    }
