"""What every command has: help with examples, JSON, and progress on a terminal."""

import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from commands import PROGRAM, command, command_json, finished
from text_models import SUM_AND_PRODUCT, serialize

COMMANDS = ["run", "compile", "bench", "inspect", "check", "ops"]
ENDLESS = """
    endless (float[1] x) => (float[1] y) {
        go = Constant<value = bool {1}>()
        y = Loop<body = turn (int64 i, bool again, float[1] a) => (bool more, float[1] b) {
            more = Identity(again)
            b = Neg(a)
        }>("", go, x)
    }"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pair.onnx").write_bytes(serialize(SUM_AND_PRODUCT))
    np.save("x.npy", np.ones((2, 3), np.float32))


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_its_own_help_with_examples_that_parse(name):
    text = command(f"{name} --help")
    assert text.startswith(f"Usage: frit {name} ") and "--json" in text
    assert text == command(f"--help {name}")
    assert f"frit {name} " in command("--help")
    examples = re.findall(rf"^  frit ({name} .*)$", text.partition("Example:")[2], re.MULTILINE)
    assert examples
    for example in examples:
        assert "No such file" in command("", *shlex.split(example), status=1)


def test_help_lists_only_what_the_command_takes():
    assert "--profile" in command("bench --help")
    assert "--profile" not in command("run --help")
    assert "frit run does not take --profile" in command("run pair.onnx --profile", status=2)


def test_run_as_json():
    outputs = command_json("run pair.onnx -i x=x.npy w=x.npy -o out")["outputs"]
    assert outputs[0] == {"name": "sum", "dtype": "f32", "shape": [2, 3], "file": "out/sum.npy"}
    assert [np.load(output["file"])[0, 0] for output in outputs] == [2, 1]


def test_compile_as_json():
    report = command_json("compile pair.onnx -o pair.frit --target x86-64-v3")
    assert (report["file"], report["bytes"]) == ("pair.frit", Path("pair.frit").stat().st_size)


def test_bench_as_json():
    report = command_json("bench pair.onnx --shape x=5x3 --runs 7")
    assert report["runs"] == 7
    assert [port["shape"] for port in report["inputs"]] == [[5, 3], [5, 3]]
    seconds = list(report["seconds"].values())
    assert len(seconds) == 4 and seconds == sorted(seconds) and seconds[0] > 0


def shown_on_terminal(line, pattern):
    """What the command has shown by the time that it matches."""
    screen, terminal = pty.openpty()
    with subprocess.Popen([PROGRAM, *line.split()], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            shown = b""
            while not re.search(pattern, shown):
                assert select.select([screen], [], [], 120)[0], shown
                shown += os.read(screen, 1000)
        finally:
            process.kill()
            os.close(screen)
    return shown


def test_long_work_shows_progress_on_one_line_of_a_terminal():
    Path("endless.onnx").write_bytes(serialize(ENDLESS))
    assert b"\n" not in shown_on_terminal("bench endless.onnx", rb"\rrunning a loop, \d+ s")


def test_progress_is_wiped_before_the_results_and_never_goes_to_a_pipe():
    line = "bench pair.onnx --shape x=100000x3"
    assert re.search(rb"\rtiming runs, \d+ s.*\r +\rinput x ", shown_on_terminal(line, b"slowest"))
    assert finished(line).stderr == b""
