"""Time to a first result and peak memory, each sample in a new process with an empty cache."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.engines import Settings
from bench.measure import Outcome, Timing
from bench.problem import Model, Problem
from bench.worker import lower_quartile

MOST_ROUNDS = 3


def _sample(problem: Problem, engine: str, settings: Settings) -> tuple[float, int, float]:
    assert isinstance(problem.source, Model)
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = f"{scratch}/inputs.npz", f"{scratch}/outputs.npz"
        np.savez(inputs, allow_pickle=False, **problem.inputs)
        arguments = [engine, str(settings.threads), settings.target or "", problem.source.path]
        done = subprocess.run(
            [sys.executable, "-m", "bench.first_result", *arguments, inputs, outputs],
            env=os.environ | {"FRIT_CACHE_DIR": f"{scratch}/cache", "ORT_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[-1]
            raise ValueError(last_line or f"its process ended with status {done.returncode}")
        seconds, peak_bytes = done.stdout.split()
        return float(seconds), int(peak_bytes), problem.check(list(np.load(outputs).values()))


def measure_start_up(
    problem: Problem, engines: Sequence[str], settings: Settings, rounds: int
) -> Outcome:
    assert isinstance(problem.source, Model)
    Path(problem.source.path).read_bytes()  # into the page cache
    outcome = Outcome()
    samples: dict[str, list[tuple[float, int, float]]] = {name: [] for name in engines}
    for _ in range(min(rounds, MOST_ROUNDS)):
        for name in engines:
            try:
                if name not in outcome.failures:
                    samples[name].append(_sample(problem, name, settings))
            except ValueError as failure:
                outcome.failures[name] = str(failure)
    for name in engines:
        if name not in outcome.failures:
            times, peaks, errors = zip(*samples[name], strict=True)
            seconds = lower_quartile(list(times))
            outcome.timings[name] = Timing(seconds, seconds, "", max(errors), max(peaks))
    return outcome
