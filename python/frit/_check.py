"""Comparing a compiled model with its reference."""

from collections.abc import Mapping
from typing import Any, Unpack

from frit._library import c, given_json
from frit._loops import Loops
from frit._model import Model, Source, opened
from frit._native import Error
from frit._resources import Resources
from frit._settings import Options, Settings


def check(
    source: Source,
    input_feed: Mapping[str, object],
    /,
    *,
    tolerance: float | None = None,
    operators: Mapping[str, Loops] | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Finds the first node that differs from the interpreter or, if `precision` is lowered, from
    full precision; and the first NaN. They are the result's "difference" and "nan", or None."""
    if isinstance(source, Loops):
        raise Error("a loop graph has no nodes; make it an operator of a graph, and check that")
    if not isinstance(tolerance, int | float | None):
        raise Error(f"tolerance must be a number, not {tolerance!r}")
    resources = Resources()
    resources.register(operators)
    passes = options["passes"] = list(options.get("passes") or ())
    ports_only = Model(resources, None, source, passes=passes, compile_later=True)
    inputs = ports_only._host_tensors(input_feed)
    borrowed: list[object] = []
    with Settings(borrowed) as settings, opened(source, borrowed) as graph:
        settings.set_options(None, **options)
        arguments = graph, settings.pointer, inputs, len(inputs), tolerance or 0
        report: dict[str, Any] = given_json(c.session_compare, resources.address, *arguments)
    return report
