"""Running the `frit` command."""

import json
import subprocess
from pathlib import Path

import frit

PROGRAM = Path(frit.__file__).with_name("frit")


def finished(line, *more, status=0, **options):
    done = subprocess.run([PROGRAM, *line.split(), *more], capture_output=True, **options)
    assert done.returncode == status, done.stderr
    return done


def command(line, *more, status=0, **options):
    """Gives standard output, or standard error after a failure."""
    done = finished(line, *more, status=status, **options)
    return (done.stderr if status else done.stdout).decode()


def command_json(line, *more, status=0, **options):
    return json.loads(finished(line, *more, "--json", status=status, **options).stdout)
