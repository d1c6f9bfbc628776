"""Timing calls that take turns in one process."""

import time
from collections.abc import Callable, Sequence

from bench.worker import lower_quartile

ROUND_SECONDS = 0.05


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(
    runs: Sequence[Callable[[], object]], rounds: int, turn: float = ROUND_SECONDS
) -> list[float]:
    """The seconds that each takes, in alternating rounds."""
    samples: list[list[float]] = [[] for _ in runs]
    for run in runs:
        run()
    for _ in range(rounds):
        for run, times in zip(runs, samples, strict=True):
            end = time.perf_counter() + turn
            while time.perf_counter() < end:
                times.append(seconds(run))
    return [lower_quartile(times) for times in samples]
