"""Times Frit beside its peers, after checking every result against float64."""

import argparse
import contextlib
import json
import os
import secrets
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench import drawn, fusion, models
from bench.engines import NOT_HELD_TO_AVX2, PEERS, Settings
from bench.limits import Limits
from bench.measure import measure
from bench.problem import Problem, pose
from bench.process import EngineError, EngineProcess
from bench.table import Row, Table

SUITES = ["models", "fusion", "drawn"]
READ_ONNX_FILES = ["frit", "onnxruntime", "openvino"]
COMPILERS = ["frit", "inductor"]
LEGEND = """\
Times are lower quartiles in microseconds. The limit comes from measured bandwidth and FMA peak.
The ratio is the fastest peer's time over Frit's. In ms: from loading to a first result."""


def parse_arguments() -> argparse.Namespace:
    engines, cores = ["frit", *PEERS], len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add("-k", "--cases", action="append", metavar="TEXT", help="only cases whose name has TEXT")
    add("--engines", type=lambda text: text.split(","), default=engines, help=",".join(engines))
    add("--symbolic", action="store_true", help="also time Frit with every size symbolic")
    add("--target", choices=["x86-64-v3"], help="hold Frit and the peers that allow it to AVX2")
    add("--threads", type=int, default=cores)
    add("--rounds", type=int, default=7)
    add("--seed", type=int, default=secrets.randbelow(10**6), help="for drawn (default: random)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    for chosen, known in ((arguments.suites, SUITES), (arguments.engines, engines)):
        if unknown := [name for name in chosen if name not in known]:
            parser.error(f"{', '.join(unknown)} is not among {', '.join(known)}")
    if arguments.threads < 1 or arguments.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")
    if arguments.symbolic:
        arguments.engines.insert(1, "frit-symbolic")
    return arguments


def chosen_problems(suite: str, arguments: argparse.Namespace) -> list[Callable[[], Problem]]:
    if suite == "models":
        named = [(models.name(*shape), partial(models.pose, *shape)) for shape in models.SHAPES]
    else:
        cases = fusion.CASES if suite == "fusion" else drawn.draw_cases(arguments.seed)
        named = [(case.name, partial(pose, case)) for case in cases]
    wanted = [text.lower() for text in arguments.cases or [""]]
    return [make for name, make in named if any(text in name.lower() for text in wanted)]


def engines_for(suite: str, names: list[str]) -> list[str]:
    return [name for name in names if suite != "models" or name in READ_ONNX_FILES]


def run_suite(
    suite: str, arguments: argparse.Namespace, engines: dict[str, EngineProcess], limits: Limits
) -> list[Row]:
    names = engines_for(suite, list(engines))
    unfair = NOT_HELD_TO_AVX2 if arguments.target else []
    table = Table(
        f"drawn, --seed {arguments.seed}" if suite == "drawn" else suite,
        names,
        peers=[name for name in PEERS if name not in unfair],
        loaders=[name for name in names if suite == "models" or name in COMPILERS],
    )
    for make_problem in chosen_problems(suite, arguments):
        problem = make_problem()
        outcome = measure(problem, {name: engines[name] for name in names}, arguments.rounds)
        table.add(Row(problem.name, limits.seconds(problem), *outcome))
    table.finish()
    return table.rows


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(arguments.threads, arguments.target)
    suites = [suite for suite in arguments.suites or SUITES if chosen_problems(suite, arguments)]
    if not suites:
        sys.exit(f"no case has {' or '.join(arguments.cases)} in its name")
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        limits = Limits(settings, scratch)
        print(f"{settings.threads} threads, FMA peak {limits.peak_flops / 1e9:.0f} GFLOP/s in f32")
        engines = {}
        for name in dict.fromkeys(n for s in suites for n in engines_for(s, arguments.engines)):
            try:
                engines[name] = EngineProcess(name, settings, scratch)
            except EngineError as failure:
                sys.exit(f"{name} cannot start: {failure}; leave it out with --engines")
            running.callback(engines[name].close)
            print(f"{name} {engines[name].description}", flush=True)
        print(LEGEND)
        results = {suite: run_suite(suite, arguments, engines, limits) for suite in suites}

    if arguments.json:
        record = {
            **asdict(settings),
            "seed": arguments.seed,
            "peak_flops": limits.peak_flops,
            "engines": {name: engine.description for name, engine in engines.items()},
            "suites": {suite: list(map(asdict, rows)) for suite, rows in results.items()},
        }
        arguments.json.write_text(json.dumps(record, indent=1) + "\n")
    failed = {name for rows in results.values() for row in rows for name in row.failures}
    sys.exit(1 if failed - set(PEERS) else 0)


if __name__ == "__main__":
    main()
