"""A suite's results, printed a row at a time."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.measure import Timing

LONGEST_REASON = 160
NAMED_WORST = 5
UNITS = {"us": 1e-6, "ms": 1e-3}


@dataclass(frozen=True)
class Row:
    case: str
    flops: float
    peak_flops: float
    limit_seconds: float
    timings: dict[str, Timing]
    failures: dict[str, str]


@dataclass(frozen=True)
class Column:
    heading: str
    value: Callable[[Row], float | None]
    unit: str = ""  # ratios, in "x", are also summed up below the table

    def cell(self, row: Row) -> str:
        value = self.value(row)
        return "-" if value is None else _number(value) + self.unit


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


@dataclass(frozen=True)
class Table:
    title: str
    cases: Sequence[str]
    engines: Sequence[str]
    columns: Sequence[Column]
    unit: str  # of times
    errors: bool  # whether each time has its error beside it

    def _print(self, name: str, cells: Sequence[str]) -> None:
        widths = [max(len(engine), 13 if self.errors else 7) for engine in self.engines]
        widths += [max(len(column.heading), 7) for column in self.columns]
        padded = (cell.rjust(width + 2) for cell, width in zip(cells, widths, strict=True))
        name_width = max(map(len, [self.title, *self.cases]))
        print(name.ljust(name_width) + "".join(padded), flush=True)

    def _time(self, timing: Timing | None) -> str:
        if not timing:
            return "cannot"
        error = f" ({timing.error:.2%})" if self.errors and timing.error >= 5e-5 else ""
        return _number(timing.seconds / UNITS[self.unit]) + error

    def start(self) -> None:
        print()
        self._print(self.title, [*self.engines, *(column.heading for column in self.columns)])

    def add(self, row: Row) -> None:
        times = [self._time(row.timings.get(engine)) for engine in self.engines]
        self._print(row.case, [*times, *(column.cell(row) for column in self.columns)])

    def finish(self, rows: Sequence[Row]) -> None:
        for column in self.columns:
            ratios = sorted((value, row.case) for row in rows if (value := column.value(row)))
            if column.unit != "x" or not ratios:
                continue
            mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
            print(
                f"{column.heading}: geometric mean {mean:.2f}x, from {ratios[0][0]:.2f}x to "
                f"{ratios[-1][0]:.2f}x, over {len(ratios)} of {len(rows)} cases"
            )
            if column.heading == "ratio" and len(ratios) > 2 * NAMED_WORST:
                for ratio, case in ratios[:NAMED_WORST]:
                    print(f"  {ratio:.2f}x {case}")
        for row in rows:
            for engine, reason in row.failures.items():
                print(f"{engine} cannot run {row.case}: {reason[:LONGEST_REASON]}")
