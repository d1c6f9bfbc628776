"""What the commands for the processor and for a GPU both take."""

import argparse
from collections.abc import Sequence


def add_filters(parser: argparse.ArgumentParser, engines: Sequence[str]) -> None:
    add = parser.add_argument
    add("-k", "--cases", action="append", metavar="TEXT", help="only cases whose name has TEXT")
    add("--engines", type=lambda text: text.split(","), help=",".join(engines))


def require_among(
    parser: argparse.ArgumentParser, chosen: Sequence[str], known: Sequence[str]
) -> None:
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"{', '.join(unknown)} is not among {', '.join(known)}")


def is_wanted(arguments: argparse.Namespace, case: str) -> bool:
    return any(text.lower() in case.lower() for text in arguments.cases or [""])
