"""What each engine is given: a case or a model, its inputs and its right answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.arrays import NumpyLikeArrays
from bench.case import DTYPES, Case, Feed, Spelling, Tensor
from bench.convolution import convolve
from bench.networks import Network

# Relative to an element's size plus the root mean square of its tensor.
TOLERANCES = {"f32": 1e-4, "f16": 5e-3, "bf16": 4e-2}
# For a model computed in bf16, relative to the norm of the result.
BF16_MODEL_ERROR = 0.1
TRAINING = "training"  # the form of a model that each call trains for a step


@dataclass(frozen=True)
class Model:
    network: Network
    form: str  # TRAINING, or one of bench.export.WRITERS
    path: str


@dataclass(frozen=True)
class Call:
    inputs: Feed
    expected: Sequence[Tensor]  # in float64


def relative_error(found: Tensor, expected: Tensor) -> float:
    norm = float(np.linalg.norm(expected))
    return float(np.linalg.norm(found.astype(np.float64) - expected)) / max(norm, 1e-300)


@dataclass(frozen=True)
class Problem:
    name: str
    source: Case | Model
    dtype: str
    calls: Sequence[Call]  # made in turn; bytes, operations and times are those of the mean call
    bytes_read: int
    flops: float
    constants: Feed = field(default_factory=dict)
    functions_used: frozenset[str] = frozenset()
    allowed_error: float = 0  # if set, it bounds the relative error in place of TOLERANCES
    # For decoding: the outputs that are fed back, by input, and an untimed call that comes first.
    state: dict[str, str] = field(default_factory=dict)
    prompt: Feed = field(default_factory=dict)

    @property
    def inputs(self) -> Feed:
        return self.calls[0].inputs

    @property
    def expected(self) -> Sequence[Tensor]:
        return self.calls[0].expected

    @property
    def bytes_written(self) -> int:
        elements = sum(result.size for call in self.calls for result in call.expected)
        return elements * DTYPES[self.dtype].itemsize // len(self.calls)

    def check(self, results: Sequence[Tensor], call: int = 0) -> float:
        """The largest relative error among the results, unless one is wrong."""
        errors = []
        for found, expected in zip(results, self.calls[call].expected, strict=True):
            if found.shape != expected.shape or found.dtype != DTYPES[self.dtype]:
                raise ValueError(f"wrong result: {found.dtype} {found.shape}")
            errors.append(relative_error(found, expected))
            if self.allowed_error:
                error, allowed = errors[-1], self.allowed_error
            else:
                scale = np.abs(expected) + np.sqrt(np.mean(expected**2)) + np.finfo(np.float32).tiny
                error = np.max(np.abs(found.astype(np.float64) - expected) / scale)
                allowed = TOLERANCES[self.dtype]
            if not error <= allowed:
                raise ValueError(
                    f"wrong result: off by {error:.2g} from float64, over {allowed:.2g}"
                )
        return max(errors)


def erf(x: Tensor) -> Tensor:
    return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)


class ReferenceArrays(NumpyLikeArrays):
    """Computes in float64, and notes which functions a case uses."""

    def __init__(self, used: set[str]) -> None:
        super().__init__(np)
        self.used = used
        self.erf, self.convolve = erf, convolve
        self.sigmoid = lambda x: 1 / (1 + np.exp(-x))
        self.cast = lambda x, dtype: x.astype(np.float64)

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("used").add(name)
        return super().__getattribute__(name)


def _exact(arrays: Feed) -> Feed:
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
        [Call(inputs, expected)],
        bytes_read=int(sum(x.nbytes for x in drawn.values()) * share_read),
        flops=case.flops(case.sizes) if case.flops else 0,
        constants=constants,
        functions_used=frozenset(used),
    )
