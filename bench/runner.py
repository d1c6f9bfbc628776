"""Runs suites, starting each engine when it is first needed and timing no case twice."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import replace

from bench.engines import Settings
from bench.limits import Limits
from bench.measure import Outcome, measure
from bench.problem import Problem
from bench.process import EngineError, EngineProcess
from bench.start_up import measure_start_up
from bench.suites import Suite
from bench.table import Row, Table


class Runner:
    def __init__(
        self,
        suites: Mapping[str, Suite],
        settings: Settings,
        rounds: int,
        scratch: str,
        running: contextlib.ExitStack,
    ) -> None:
        self.limits = Limits(settings, scratch)
        self.descriptions: dict[str, str] = {}
        self._suites, self._settings, self._rounds = suites, settings, rounds
        self._scratch, self._running = scratch, running
        self._processes: dict[tuple[str, Settings], EngineProcess] = {}
        self._outcomes: dict[tuple[str, Settings], Outcome] = {}

    def _settings_of(self, suite: Suite) -> Settings:
        threads = suite.threads or self._settings.threads
        return replace(self._settings, threads=threads, cold=suite.cold)

    def _engines(self, case: str, settings: Settings) -> dict[str, EngineProcess]:
        """Those of every suite that has the case, so that they share their rounds."""
        return {
            name: self._process(name, settings)
            for suite in self._suites.values()
            if case in suite.cases and self._settings_of(suite) == settings and not suite.start_up
            for name in suite.engines
        }

    def _process(self, name: str, settings: Settings) -> EngineProcess:
        if (name, settings) not in self._processes:
            try:
                process = EngineProcess(name, settings, self._scratch)
            except EngineError as failure:
                sys.exit(f"{name} cannot start: {failure}; leave it out with --engines")
            self._running.callback(process.close)
            self._processes[name, settings] = process
            if name not in self.descriptions:
                print(f"{name} {process.description}", flush=True)
            self.descriptions[name] = process.description
        return self._processes[name, settings]

    def _measure(self, problem: Problem, suite: Suite, settings: Settings) -> Outcome:
        if suite.start_up:
            return measure_start_up(problem, suite.engines, settings, self._rounds)
        key = problem.name, settings
        if key not in self._outcomes:
            self._outcomes[key] = measure(problem, self._engines(*key), self._rounds)
        return self._outcomes[key]

    def run(self, name: str) -> list[Row]:
        suite = self._suites[name]
        settings = self._settings_of(suite)
        for case in () if suite.start_up else suite.cases:
            self._engines(case, settings)
        title = ", ".join(filter(None, (name, suite.note, suite.unit)))
        table = Table(
            title, list(suite.cases), suite.engines, suite.columns, suite.unit, suite.errors
        )
        table.start()
        rows = []
        for pose in suite.cases.values():
            problem = pose()
            outcome = self._measure(problem, suite, settings)
            peak = self.limits.peak_flops(settings.threads, suite.precision)
            moving = self.limits.traffic_seconds(settings.threads, problem, suite.precision)
            row = Row(
                problem.name,
                problem.flops,
                peak,
                max(moving, problem.flops / peak),
                {name: x for name, x in outcome.timings.items() if name in suite.engines},
                {name: x for name, x in outcome.failures.items() if name in suite.engines},
            )
            table.add(row)
            rows.append(row)
        table.finish(rows)
        return rows
