"""What PyTorch is asked to spell in other operators: all that it can and the table lacks."""

from functools import cache
from typing import Any

from torch._decomp import core_aten_decompositions

from frit.torch.operators import TABLE


@cache
def decompositions() -> dict[Any, Any]:
    return {op: rule for op, rule in core_aten_decompositions().items() if op not in TABLE}
