"""Timing one problem on several engines, in alternating rounds."""

from collections.abc import Mapping
from dataclasses import dataclass

from bench.problem import Problem
from bench.process import EngineError, EngineProcess
from bench.worker import lower_quartile


@dataclass(frozen=True)
class Timing:
    seconds: float
    first_result_seconds: float
    spelling: str


def measure(
    problem: Problem, engines: Mapping[str, EngineProcess], rounds: int
) -> tuple[dict[str, Timing], dict[str, str]]:
    """The timings of the engines that got the right result, and why the others did not."""
    prepared, failures = {}, {}
    samples: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(rounds):
        for name, engine in engines.items():
            if name in failures:
                continue
            try:
                if name not in prepared:
                    prepared[name] = engine.ask("prepare", problem)
                samples[name] += engine.ask("time_round")
            except EngineError as failure:
                failures[name] = str(failure)
    timings = {
        name: Timing(lower_quartile(samples[name]), ready.first_result_seconds, ready.spelling)
        for name, ready in prepared.items()
        if name not in failures
    }
    return timings, failures
