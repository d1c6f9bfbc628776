"""The drawn suite: cases that nobody has tuned for, made from a seed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import TypeAlias

from bench import fusion
from bench.arrays import Array, Arrays
from bench.case import Case, Input, Sizes

CHAIN_COUNT = 8

Step: TypeAlias = Callable[[Arrays, Array], Array]

# Each keeps values near 1 and rounding errors small, so that any order of them can be checked.
STEPS: dict[str, Step] = {
    "tanh": lambda xp, x: xp.tanh(x),
    "silu": lambda xp, x: x * xp.sigmoid(x),
    "leak": lambda xp, x: xp.relu(x) + x * 0.25,
    "bell": lambda xp, x: x * xp.exp(-xp.abs(x) * 0.25),
    "root": lambda xp, x: x / xp.sqrt(x * x + 1),
    "log": lambda xp, x: xp.log(x * x + 1) - x,
    "centre rows": lambda xp, x: x - xp.mean(x, 1, True),
    "centre columns": lambda xp, x: x - xp.mean(x, 0, True),
    "scale rows": lambda xp, x: x / xp.sqrt(xp.mean(x * x, 1, True) + 0.125),
    "cap rows": lambda xp, x: x * 4 / (xp.max(xp.abs(x), 1, True) + 1),
    "cap columns": lambda xp, x: x * 4 / (xp.max(xp.abs(x), 0, True) + 1),
}
ENDINGS: dict[str, Step] = {
    "keep": lambda xp, x: x,
    "transpose": lambda xp, x: xp.transpose(x, (1, 0)),
    "row energy": lambda xp, x: xp.mean(x * x, 1, False),
    "column peak": lambda xp, x: xp.max(x, 0, False),
}
OPERAND_AXES = (fusion.MATRIX, "columns", "rows 1")


def chain(steps: Sequence[str], xp: Arrays, _: Sizes, x: Array, *operands: Array) -> Array:
    """A step is one of STEPS or ENDINGS, or + or * with the next operand."""
    unused = list(operands)
    for step in steps:
        if step in ("+", "*"):
            x = x + unused.pop(0) if step == "+" else x * unused.pop(0)
        else:
            x = (STEPS[step] if step in STEPS else ENDINGS[step])(xp, x)
    return x


def log_uniform(random: Random, low: float, high: float) -> int:
    return max(1, round(math.exp(random.uniform(math.log(low), math.log(high)))))


def _dtype(random: Random) -> str:
    return random.choice(["f32", "f32", "f16", "bf16"])


def _vary(case: Case, random: Random) -> Case:
    sizes = {name: log_uniform(random, size / 2.5, size * 2) for name, size in case.sizes.items()}
    return replace(case, sizes=sizes, dtype=_dtype(random) if case.any_float else case.dtype)


def _draw_chain(number: int, random: Random) -> Case:
    operators = random.choices("+*", k=random.randint(1, 3))
    steps = [*random.sample(list(STEPS), random.randint(2, 5)), *operators]
    random.shuffle(steps)
    steps.append(random.choice(list(ENDINGS)))
    operands = [Input(f"operand{i}", random.choice(OPERAND_AXES)) for i in range(len(operators))]
    columns = log_uniform(random, 8, 16384)
    sizes = dict(rows=max(8, log_uniform(random, 2e5, 3e6) // columns), columns=columns)
    inputs = [Input("x", fusion.MATRIX), *operands]
    return Case(f"chain {number}", partial(chain, steps), inputs, sizes, _dtype(random))


def draw_cases(seed: int) -> list[Case]:
    random = Random(seed)
    varied = [_vary(case, random) for case in fusion.CASES]
    return varied + [_draw_chain(number, random) for number in range(1, CHAIN_COUNT + 1)]
