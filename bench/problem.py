"""What each engine is given: a case or a model, its inputs and its right answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.arrays import NumpyLikeArrays
from bench.case import DTYPES, Case, Spelling, Tensor

# Relative to an element's size plus the root mean square of its tensor.
TOLERANCES = {"f32": 1e-4, "f16": 5e-3, "bf16": 4e-2}


@dataclass(frozen=True)
class Problem:
    name: str
    source: Case | str  # or the path of an ONNX file
    dtype: str
    inputs: dict[str, Tensor]
    expected: Sequence[Tensor]  # in float64
    bytes_read: int
    flops: float
    constants: dict[str, Tensor] = field(default_factory=dict)
    functions_used: frozenset[str] = frozenset()

    @property
    def bytes_written(self) -> int:
        return sum(result.size for result in self.expected) * DTYPES[self.dtype].itemsize

    def check(self, results: Sequence[Tensor]) -> None:
        for found, expected in zip(results, self.expected, strict=True):
            if found.shape != expected.shape or found.dtype != DTYPES[self.dtype]:
                raise ValueError(f"wrong result: {found.dtype} {found.shape}")
            scale = np.abs(expected) + np.sqrt(np.mean(expected**2)) + np.finfo(np.float32).tiny
            error = np.max(np.abs(found.astype(np.float64) - expected) / scale)
            if not error <= TOLERANCES[self.dtype]:
                raise ValueError(f"wrong result: off by {error:.2g} from float64")


def erf(x: Tensor) -> Tensor:
    return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)


class ReferenceArrays(NumpyLikeArrays):
    """Computes in float64, and notes which functions a case uses."""

    def __init__(self, used: set[str]) -> None:
        super().__init__(np)
        self.used = used
        self.erf = erf
        self.sigmoid = lambda x: 1 / (1 + np.exp(-x))
        self.cast = lambda x, dtype: x.astype(np.float64)

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("used").add(name)
        return super().__getattribute__(name)


def _exact(arrays: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: x if x.dtype.kind in "iu" else x.astype(np.float64) for name, x in arrays.items()}


def pose(case: Case) -> Problem:
    random = np.random.default_rng(0)
    drawn = {spec: spec.draw(case.sizes, case.dtype, random) for spec in case.inputs}
    inputs = {spec.name: x for spec, x in drawn.items() if not spec.constant}
    constants = {spec.name: x for spec, x in drawn.items() if spec.constant}
    used: set[str] = set()
    reference = case.function(ReferenceArrays(used), Spelling(), _exact(constants))
    expected = reference(*_exact(inputs).values())
    share_read = case.share_read(case.sizes) if case.share_read else 1
    return Problem(
        case.name,
        case,
        case.dtype,
        inputs,
        expected,
        bytes_read=int(sum(x.nbytes for x in drawn.values()) * share_read),
        flops=case.flops(case.sizes) if case.flops else 0,
        constants=constants,
        functions_used=frozenset(used),
    )
