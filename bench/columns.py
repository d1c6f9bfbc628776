"""The figures that tables work out from a row's timings."""

from collections.abc import Callable, Sequence

from bench.measure import Timing
from bench.table import UNITS, Column, Row

GFLOP = Column("GFLOP", lambda row: row.flops / 1e9)


def _of(engine: str, heading: str, value: Callable[[Row, Timing], float], unit: str = "") -> Column:
    return Column(
        heading,
        lambda row: value(row, row.timings[engine]) if engine in row.timings else None,
        unit,
    )


def ratio(
    heading: str,
    above: Sequence[str],
    below: str,
    figure: Callable[[Timing], float | None] = lambda timing: timing.seconds,
) -> Column:
    """The least figure of the engines `above`, over that of the engine `below`."""

    def value(row: Row) -> float | None:
        figures = {name: x for name, timing in row.timings.items() if (x := figure(timing))}
        least = min((figures[name] for name in above if name in figures), default=None)
        return least / figures[below] if least and below in figures else None

    return Column(heading, value, "x")


def compiles(engine: str) -> Column:
    """How many times sooner than Inductor it has its first result."""
    return ratio("compiles", ["inductor"], engine, lambda timing: timing.first_result_seconds)


def limit(unit: str) -> Column:
    return Column("limit", lambda row: row.limit_seconds / UNITS[unit])


def share_of_limit(engine: str) -> Column:
    return _of(engine, "of limit", lambda row, t: 100 * row.limit_seconds / t.seconds, "%")


def share_of_peak(engine: str) -> Column:
    return _of(engine, "of peak", lambda row, t: 100 * row.flops / row.peak_flops / t.seconds, "%")


def tokens_a_second(engine: str) -> Column:
    return _of(engine, "tokens/s", lambda _, timing: 1 / timing.seconds)


def first_result(engine: str) -> Column:
    return _of(engine, f"{engine} ms", lambda _, timing: timing.first_result_seconds * 1e3)


def peak_memory(engine: str) -> Column:
    return _of(engine, f"{engine} MiB", lambda _, timing: (timing.peak_bytes or 0) / 2**20)
