"""Times Frit beside its peers, after checking every result against float64."""

import argparse
import contextlib
import importlib
import json
import os
import secrets
import sys
import tempfile
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from bench.arguments import add_filters, is_wanted, require_among
from bench.engines import FAMILIES, NOT_HELD_TO_AVX2, Settings, family
from bench.limits import PRECISIONS
from bench.runner import Runner
from bench.suites import Suite, suites

ROUNDS, QUICK_ROUNDS = 7, 3
# Suites with tables of their own, by their modules, which load engines into this process.
OWN_TABLES = {"graph-engine": "bench.graph_engine", "operators": "bench.operators"}
QUICK_ENGINES = ["frit", "onnxruntime", "openvino"]
LEGEND = """\
Times are lower quartiles. In brackets: the error against float64, as a share of the result's norm.
The limit comes from measured bandwidth and arithmetic peak. The ratio is the fastest peer's time
over Frit's. Columns in ms beside times in us run from loading to a first result."""


def parse_arguments() -> argparse.Namespace:
    names = [*suites(0, lambda _: True, []), *OWN_TABLES]
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(names)} (default: all)")
    add_filters(parser, FAMILIES)
    add("--quick", action="store_true", help=f"{QUICK_ROUNDS} rounds of {','.join(QUICK_ENGINES)}")
    add("--symbolic", action="store_true", help="also time small graphs with every size symbolic")
    add("--target", choices=["x86-64-v3"], help="hold Frit and the peers that allow it to AVX2")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=int, help=f"default: {ROUNDS}")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: random")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    arguments.suites = arguments.suites or names
    arguments.engines = arguments.engines or (QUICK_ENGINES if arguments.quick else FAMILIES)
    if arguments.rounds is None:
        arguments.rounds = QUICK_ROUNDS if arguments.quick else ROUNDS
    require_among(parser, arguments.suites, names)
    require_among(parser, arguments.engines, FAMILIES)
    if arguments.threads < 1 or arguments.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    return arguments


def chosen_suites(arguments: argparse.Namespace) -> dict[str, Suite]:
    def takes_part(name: str) -> bool:
        return family(name) in arguments.engines and (name != "frit-symbolic" or arguments.symbolic)

    every = suites(arguments.seed, takes_part, NOT_HELD_TO_AVX2 if arguments.target else [])
    chosen = {}
    for name in filter(every.__contains__, arguments.suites):
        cases = {
            case: pose for case, pose in every[name].cases.items() if is_wanted(arguments, case)
        }
        if cases and every[name].engines:
            chosen[name] = replace(every[name], cases=cases)
    return chosen


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(arguments.threads, arguments.target)
    chosen = chosen_suites(arguments)
    tables = {}
    for name in filter(OWN_TABLES.__contains__, arguments.suites):
        report = importlib.import_module(OWN_TABLES[name]).report
        if made := report(settings.threads, arguments.rounds, partial(is_wanted, arguments)):
            tables[name] = made
        if arguments.json:
            arguments.json.write_text(json.dumps(tables, indent=1) + "\n")
    if tables and not chosen:
        return
    if not chosen:
        sys.exit("no case is left by these suites, -k and --engines")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        runner = Runner(chosen, settings, arguments.rounds, scratch, running)
        peaks = {name: runner.limits.peak_flops(settings.threads, name) for name in PRECISIONS}
        listed = ", ".join(f"{peak / 1e9:.0f} in {name}" for name, peak in peaks.items())
        print(f"{settings.threads} threads, peak GFLOP/s: {listed}\n{LEGEND}")
        results = {}
        for name in chosen:
            results[name] = runner.run(name)
            record = {
                "threads": settings.threads,
                "target": settings.target,
                "seed": arguments.seed,
                "peak_flops": peaks,
                "engines": runner.descriptions,
                **tables,
                "suites": {suite: list(map(asdict, rows)) for suite, rows in results.items()},
            }
            if arguments.json:
                arguments.json.write_text(json.dumps(record, indent=1) + "\n")
    failed = {family(name) for rows in results.values() for row in rows for name in row.failures}
    sys.exit(1 if "frit" in failed else 0)


if __name__ == "__main__":
    main()
