"""Starts the `frit` command, a C program that ships inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("frit"), ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
