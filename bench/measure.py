"""Timing one problem on several engines, in alternating rounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.problem import Problem
from bench.process import EngineError, EngineProcess
from bench.worker import lower_quartile


@dataclass(frozen=True)
class Timing:
    seconds: float  # for one call
    first_result_seconds: float
    spelling: str
    error: float  # relative to float64
    peak_bytes: int | None = None


@dataclass(frozen=True)
class Outcome:
    """The timings of the engines that got the right result, and why the others did not."""

    timings: dict[str, Timing] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def measure(problem: Problem, engines: Mapping[str, EngineProcess], rounds: int) -> Outcome:
    prepared, outcome = {}, Outcome()
    samples: dict[str, list[float]] = {name: [] for name in engines}
    # All load first, so that a slow compilation does not come between the first samples.
    for turn in range(rounds + 1):
        for name, engine in engines.items():
            if name in outcome.failures:
                continue
            try:
                if turn == 0:
                    prepared[name] = engine.ask("prepare", problem)
                else:
                    samples[name] += engine.ask("time_round")
            except EngineError as failure:
                outcome.failures[name] = str(failure)
    for name, ready in prepared.items():
        if name not in outcome.failures:
            engines[name].ask("unload")
            outcome.timings[name] = Timing(
                lower_quartile(samples[name]),
                ready.first_result_seconds,
                ready.spelling,
                ready.error,
            )
    return outcome
