"""Frit, given primitive operators only, through Python and allocating its outputs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import frit
from bench.case import Spelling
from bench.engines import Engine
from bench.onnx_graph import onnx_model
from bench.problem import Problem


class Frit(Engine):
    tries_widening = False
    symbolic = False

    def describe(self) -> str:
        return f"{frit.__version__}, {self.settings.target or 'the best target'}"

    def translate(self, problem: Problem, spelling: Spelling) -> str | bytes:
        return onnx_model(problem, spelling, self.symbolic)

    def load(self, source: str | bytes, problem: Problem) -> Callable[[], Any]:
        settings = self.settings
        session = frit.InferenceSession(source, threads=settings.threads, target=settings.target)
        return partial(session.run, None, problem.inputs)


class SymbolicFrit(Frit):
    symbolic = True
