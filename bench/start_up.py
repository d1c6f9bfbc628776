"""Time to a first result and peak memory, each sample in a new process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.engines import Settings, family
from bench.measure import Outcome, Timing
from bench.problem import Model, Problem
from bench.worker import lower_quartile

MOST_ROUNDS = 5
# Frit's ways to start that compile nothing. Plain "frit" has an empty cache.
CACHED, FROM_FILE = "frit-cached", "frit-file"


def _sample(
    problem: Problem, engine: str, settings: Settings, kept: str
) -> tuple[float, int, float]:
    """`kept` is a folder that lasts for all of the problem's samples."""
    assert isinstance(problem.source, Model)
    with tempfile.TemporaryDirectory() as scratch:
        inputs, outputs = f"{scratch}/inputs.npz", f"{scratch}/outputs.npz"
        np.savez(inputs, allow_pickle=False, **problem.inputs)
        model = f"{kept}/model.frit" if engine == FROM_FILE else problem.source.path
        arguments = [family(engine), str(settings.threads), settings.target or "", model]
        cache = f"{kept if engine == CACHED else scratch}/cache"
        done = subprocess.run(
            [sys.executable, "-m", "bench.first_result", *arguments, inputs, outputs],
            env=os.environ | {"FRIT_CACHE_DIR": cache, "ORT_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[-1]
            raise ValueError(last_line or f"its process ended with status {done.returncode}")
        seconds, peak_bytes = done.stdout.split()
        return float(seconds), int(peak_bytes), problem.check(list(np.load(outputs).values()))


def _prepare(problem: Problem, engine: str, settings: Settings, kept: str) -> None:
    assert isinstance(problem.source, Model)
    if engine == CACHED:
        _sample(problem, engine, settings, kept)
    if engine == FROM_FILE:
        command = ["compile", problem.source.path, "-o", f"{kept}/model.frit", "--no-cache"]
        subprocess.run([sys.executable, "-m", "frit", *command], check=True)
        os.sync()  # or writing it back would take a core from the samples


def measure_start_up(
    problem: Problem, engines: Sequence[str], settings: Settings, rounds: int
) -> Outcome:
    assert isinstance(problem.source, Model)
    Path(problem.source.path).read_bytes()  # into the page cache
    outcome = Outcome()
    samples: dict[str, list[tuple[float, int, float]]] = {name: [] for name in engines}
    with tempfile.TemporaryDirectory() as kept:
        for turn in range(min(rounds, MOST_ROUNDS)):
            for name in engines:
                try:
                    if turn == 0:
                        _prepare(problem, name, settings, kept)
                    if name not in outcome.failures:
                        samples[name].append(_sample(problem, name, settings, kept))
                except (ValueError, subprocess.CalledProcessError) as failure:
                    outcome.failures[name] = str(failure)
    for name in engines:
        if name not in outcome.failures:
            times, peaks, errors = zip(*samples[name], strict=True)
            seconds = lower_quartile(list(times))
            outcome.timings[name] = Timing(seconds, seconds, "", max(errors), max(peaks))
    return outcome
