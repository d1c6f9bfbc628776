"""A suite's results, printed a row at a time."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bench.measure import Timing

NAME_WIDTH = 42
LONGEST_REASON = 160


@dataclass(frozen=True)
class Row:
    case: str
    limit_seconds: float
    timings: dict[str, Timing]
    failures: dict[str, str]

    def speedup(self, peers: Sequence[str]) -> float | None:
        """The fastest peer's time over Frit's."""
        times = [self.timings[peer].seconds for peer in peers if peer in self.timings]
        if not times or "frit" not in self.timings:
            return None
        return min(times) / self.timings["frit"].seconds


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


class Table:
    def __init__(
        self, title: str, engines: Sequence[str], peers: Sequence[str], loaders: Sequence[str]
    ) -> None:
        """`peers` count in the ratio; `loaders` also show their time to a first result."""
        self.rows: list[Row] = []
        self._engines, self._peers, self._loaders = engines, peers, loaders
        self._headings = [*engines, "limit", "ratio", *(f"{name} ms" for name in loaders)]
        print()
        self._print(title, self._headings)

    def _print(self, name: str, cells: Sequence[str]) -> None:
        widths = [max(len(heading), 7) + 2 for heading in self._headings]
        padded = (cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        print(name.ljust(NAME_WIDTH) + "".join(padded), flush=True)

    def add(self, row: Row) -> None:
        self.rows.append(row)
        runs = {name: _number(timing.seconds * 1e6) for name, timing in row.timings.items()}
        loads = {name: _number(t.first_result_seconds * 1e3) for name, t in row.timings.items()}
        speedup = row.speedup(self._peers)
        cells = [
            *(runs.get(name, "cannot") for name in self._engines),
            _number(row.limit_seconds * 1e6),
            f"{speedup:.2f}x" if speedup else "-",
            *(loads.get(name, "-") for name in self._loaders),
        ]
        self._print(row.case, cells)

    def finish(self) -> None:
        speedups = [speedup for row in self.rows if (speedup := row.speedup(self._peers))]
        if speedups:
            print(
                f"geometric mean {statistics.geometric_mean(speedups):.2f}x, lowest "
                f"{min(speedups):.2f}x, over {len(speedups)} of {len(self.rows)} cases"
            )
        slowdowns = [
            row.timings["frit-symbolic"].seconds / row.timings["frit"].seconds
            for row in self.rows
            if {"frit", "frit-symbolic"} <= row.timings.keys()
        ]
        if slowdowns:
            print(
                f"symbolic sizes take {statistics.geometric_mean(slowdowns):.2f}x the time of "
                f"static ones, at most {max(slowdowns):.2f}x"
            )
        for row in self.rows:
            for engine, reason in row.failures.items():
                print(f"{engine} cannot run {row.case}: {reason[:LONGEST_REASON]}")
