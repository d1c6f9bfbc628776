"""What runs inside an engine's own process: preparing a problem, checking it and timing it."""

import ctypes
import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from bench.case import Spelling, Tensor
from bench.engines import AVX2_ENVIRONMENT, ENGINES, Engine, Settings
from bench.problem import Problem

PR_SET_PDEATHSIG = 1
CACHE_LINE = 64
WARM_UP_SECONDS = 0.015
ROUND_SECONDS = 0.05
SHORTEST_SAMPLE_SECONDS = 50e-6  # quicker calls are timed in batches, to hide the clock's cost
FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Prepared:
    spelling: str
    first_result_seconds: float  # loading, compiling and one run, of the plainest spelling


def lower_quartile(samples: list[float]) -> float:
    return sorted(samples)[len(samples) // 4]


def _aligned(array: Tensor) -> Tensor:
    room = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _sample(call: Callable[[], Any], batch: int, seconds: float, fewest: int) -> list[float]:
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(samples) < fewest:
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return samples


class Worker:
    """Its public methods are the requests that the driver may send."""

    engine: Engine
    problem: Problem  # kept because an engine may point into its inputs
    call: Callable[[], Any]

    def start(self, name: str, settings: Settings, scratch: str) -> str:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: settings.threads])
        os.environ.update(
            AVX2_ENVIRONMENT if settings.avx2 else {},
            # Empty caches, so that compile times are real.
            FRIT_CACHE_DIR=f"{scratch}/{name}",
            TORCHINDUCTOR_CACHE_DIR=f"{scratch}/{name}",
            TORCHINDUCTOR_COMPILE_THREADS="1",
            ORT_DISABLE_TELEMETRY="1",
        )
        # Without this package OpenVINO sends no usage reports.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        module, class_name = ENGINES[name]
        engine_class: type[Engine] = getattr(
            importlib.import_module(f"bench.engines.{module}"), class_name
        )
        self.engine = engine_class(settings)
        return self.engine.describe()

    def prepare(self, problem: Problem) -> Prepared:
        """Keeps the fastest spelling that gives the right result."""
        problem = replace(problem, inputs={name: _aligned(x) for name, x in problem.inputs.items()})
        self.problem = problem
        spellings = self.engine.spellings(problem)
        run_seconds: dict[Spelling, float] = {}
        load_seconds = []
        failures = []
        for spelling in spellings:
            try:
                load_seconds.append(self._load(problem, spelling))
            except Exception as failure:  # each engine has exceptions of its own
                failures.append(failure)
                continue
            run_seconds[spelling] = lower_quartile(self.time_round()) if len(spellings) > 1 else 0
        if not run_seconds:
            raise failures[0]
        fastest = min(run_seconds, key=run_seconds.__getitem__)
        if fastest != spellings[-1]:
            self._load(problem, fastest)
        return Prepared(str(fastest), load_seconds[0])

    def time_round(self) -> list[float]:
        estimate = min(_sample(self.call, 1, WARM_UP_SECONDS, fewest=1))
        batch = max(1, int(SHORTEST_SAMPLE_SECONDS / estimate))
        return _sample(self.call, batch, ROUND_SECONDS, FEWEST_SAMPLES)

    def _load(self, problem: Problem, spelling: Spelling) -> float:
        # One model at a time, so that no other model's threads spin.
        vars(self).pop("call", None)
        source = self.engine.translate(problem, spelling)
        start = time.perf_counter()
        self.call = self.engine.load(source, problem)
        results = self.call()
        seconds = time.perf_counter() - start
        problem.check(self.engine.to_numpy(results))
        return seconds


def serve(connection: Connection) -> None:
    """Answers each (method, arguments) with (result, None) or (None, what went wrong)."""
    # A stopped process would otherwise outlive a driver that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    worker = Worker()
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        try:
            connection.send((getattr(worker, method)(*arguments), None))
        except Exception as failure:
            connection.send((None, " ".join(str(failure).split()) or type(failure).__name__))
