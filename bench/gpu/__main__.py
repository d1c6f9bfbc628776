"""Times Frit on a GPU beside Inductor and XLA, after checking every result."""

import argparse
import json
import os
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

from bench.arguments import add_filters, is_wanted, require_among
from bench.gpu.parts import ENGINES, PARTS, part
from bench.gpu.report import LEGEND, print_kernels, print_tables
from bench.gpu.runner import Results, Runner, Settings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add_filters(parser, ENGINES)
    add("--kernels", action="store_true", help="also give each kernel's time, and Frit's plan")
    add("--seconds", type=float, help="for each part, after which it gives up what is left")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu: a trial at small sizes")
    add("--json", type=Path, metavar="FILE", help="also write the results here, as they come")
    arguments = parser.parse_args()
    require_among(parser, arguments.parts, PARTS)
    require_among(parser, arguments.engines or [], ENGINES)
    return arguments


def main() -> None:
    arguments, every = parse_arguments(), list[Results]()

    def save() -> None:
        if arguments.json:
            arguments.json.write_text(json.dumps(list(map(asdict, every))))

    # Processes are ended abruptly, and Python would list their semaphores below the tables.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    print(LEGEND, flush=True)
    for name in arguments.parts or PARTS:
        start, chosen = time.monotonic(), part(name, trial=arguments.device == "cpu")
        subjects = [x for x in chosen.subjects if is_wanted(arguments, x.name)]
        if not subjects:
            continue
        engines = [x for x in ENGINES if x in (arguments.engines or chosen.engines)]
        deadline = start + (arguments.seconds or chosen.seconds)
        every.append(results := Results(name))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            settings = Settings(engines, arguments.device, scratch, deadline, arguments.kernels)
            at_once = chosen.at_once if len(engines) > 1 else len(subjects)
            Runner(settings, results, save).run(subjects, at_once)
        for result in results.subjects:
            print_kernels(result)
        print_tables(chosen, engines, results)
    if not every:
        sys.exit("no case has such a name")
    sys.exit(any("frit" in name for x in every for y in x.subjects for name in y.failures))


if __name__ == "__main__":
    main()
