"""Frit, given primitive operators only, through Python and allocating its outputs."""

import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import frit
from bench.case import Spelling
from bench.engines import Engine, Run
from bench.onnx_graph import onnx_model
from bench.problem import Problem


class Frit(Engine):
    tries_widening = False
    symbolic = False

    def describe(self) -> str:
        return f"{frit.__version__}, {self.settings.target or 'the best target'}"

    def translate(self, problem: Problem, spelling: Spelling) -> str | bytes:
        return onnx_model(problem, spelling, self.symbolic)

    def load(self, source: str | bytes, problem: Problem) -> Run:
        session = frit.InferenceSession(
            source,
            threads=self.settings.threads,
            target=self.settings.target,
            precision=None if self.precision == "f32" else self.precision,
            state=problem.state or None,
            cache=False,
        )
        self._session = weakref.proxy(session)  # it goes when its run does
        return partial(session.run, None)

    def decode(self, run: Run, problem: Problem, feeds: Sequence[Any]) -> Iterator[Any]:
        self._session.reset_state()
        run({name: x for name, x in problem.prompt.items() if name not in problem.state})
        return map(run, feeds)


class Bf16Frit(Frit):
    precision = "bf16"


class SymbolicFrit(Frit):
    symbolic = True
