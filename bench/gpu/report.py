"""The tables of a part, and the kernels behind them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from bench import columns
from bench.gpu.parts import PEERS, Part
from bench.gpu.runner import Result, Results
from bench.table import Row, Table

LEGEND = """\
Lower quartiles. Inductor has CUDA graphs, and inductor-plain has none. The ratio is the fastest
peer's time over Frit's. Columns in ms run from loading to a first result, with cold caches. The
limit is the time to move a case's bytes at the copy bandwidth."""
MOST_LISTED = 8
LONGEST_NODES = 60


def _kernel_list(kernels: Sequence[tuple[str, float]]) -> str:
    """In order if they are few, and otherwise the slowest names, each with its count."""
    if len(kernels) <= MOST_LISTED:
        return ", ".join(f"{name} {us:.1f}" for name, us in kernels)
    counts, totals = Counter(name for name, _ in kernels), dict[str, float]()
    for name, us in kernels:
        totals[name] = totals.get(name, 0) + us
    slowest = sorted(totals, key=totals.__getitem__, reverse=True)[:MOST_LISTED]
    return ", ".join(f"{counts[x]} x {x} {totals[x]:.1f}" for x in slowest)


def _task_list(tasks: Sequence[dict[str, Any]]) -> str:
    if len(tasks) > MOST_LISTED:
        return ", ".join(
            f"{n} x {engine}" for engine, n in Counter(x["engine"] for x in tasks).items()
        )
    return "; ".join(f"{x['engine']} {' '.join(x['nodes'])[:LONGEST_NODES]}" for x in tasks)


def print_kernels(result: Result) -> None:
    if result.kernels:
        print(result.name)
    for name, listed in result.kernels.items():
        if name == "plan":
            print(f"  plan: {_task_list(listed)}")
        else:
            total = sum(us for _, us in listed)
            print(f"  {name}: {total:.1f} us in {len(listed)}: {_kernel_list(listed)}")


def print_tables(part: Part, engines: Sequence[str], results: Results) -> None:
    bandwidth = results.copy_bandwidth
    print(f"\n{results.device}; {', '.join(' '.join(each) for each in results.versions.items())}")
    print(f"Seconds until: {', '.join(f'{x} {s}' for x, s in results.seconds.items())}")
    print(part.note or f"Copy bandwidth: {bandwidth / 1e9:.0f} GB/s")
    waited = [columns.ratio("ratio", PEERS, "frit")] if set(PEERS) & set(engines) else []
    queued = [*waited, columns.share_of_limit("frit")] if bandwidth else list(waited)
    if "frit-torch" in engines and waited:
        waited.append(columns.ratio("torch ratio", PEERS, "frit-torch"))
    waited += [columns.first_result(name) for name in ("frit", "inductor") if name in engines]
    if "inductor" in engines:
        waited.append(columns.compiles("frit"))
    names = [each.name for each in results.subjects]
    for kind, figures in (("queued", queued), ("waited", waited)):
        title = f"{results.part}, {'back to back' if kind == 'queued' else 'with the wait'}"
        table = Table(f"{title} ({part.unit})", names, engines, figures, part.unit, errors=False)
        rows = []
        for x in results.subjects:
            limit = x.bytes_moved / bandwidth if bandwidth else 0
            failures = x.failures if kind == "waited" else {}
            rows.append(Row(x.name, 0, 0, limit, getattr(x, kind), failures))
        table.start()
        for row in rows:
            table.add(row)
        table.finish(rows)
