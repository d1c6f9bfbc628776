"""Profiles, traces, and the names of kernels in `perf`. No test depends on how long a task took."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import frit
from commands import command, command_json
from text_models import LOOKUP, serialize, with_outputs

PRODUCT = """
    product (float[rows, 64] x, float[64, 128] w) => (float[rows, 128] y) {
        [dense] y = MatMul(x, w)
    }"""
COUNTED_LOOP = """
    counted (int64 turns, float[8] x) => (float[8] y) {
        y = Loop<body = turn (int64 i, bool again, float[8] a) => (bool more, float[8] b) {
            more = Identity(again)
            [wave] b = Sin(a)
        }>(turns, "", x)
    }"""


def ones(*shape):
    return np.ones(shape, np.float32)


def total(profile, key):
    return sum(task[key] for task in profile["tasks"])


@pytest.mark.parametrize("rows", [7, 300])
def test_a_product_counts_two_operations_a_term_at_the_sizes_of_the_run(rows):
    session = frit.InferenceSession(serialize(PRODUCT))
    profile = session.profile({"x": ones(rows, 64), "w": ones(64, 128)}, runs=3)
    assert profile["runs"] == 3
    assert total(profile, "operations") == 2 * rows * 64 * 128
    for task in profile["tasks"]:
        assert task["nodes"] == ["dense"] and task["title"] == "MatMul" and task["calls"] == 1
        assert task["seconds"] > 0 and task["share_of_limit"] > 0
    assert profile["peak_operations"]["f32"] > 0


def test_a_fused_kernel_moves_only_its_inputs_and_outputs():
    model = "g (float[n, 100] x) => (float[n, 100] y) { a = Mul(x, x)\n b = Floor(a)\n y = Neg(b) }"
    (task,) = frit.InferenceSession(serialize(model)).profile({"x": ones(50, 100)}, 1)["tasks"]
    assert (task["bytes"], task["operations"]) == (2 * 4 * 5000, 3 * 5000)
    assert task["title"] == "Mul+Floor+Neg"


def test_a_gather_counts_the_rows_that_it_reads():
    feed = {"table": ones(10000, 2), "ids": [3, 5, 7]}
    profile = frit.InferenceSession(serialize(LOOKUP)).profile(feed, runs=1)
    assert total(profile, "bytes") == 3 * 8 + 2 * (3 * 2 * 4)
    assert [task["bound"] for task in profile["tasks"]] == ["memory"]


@pytest.mark.processor_only
def test_the_turns_of_a_loop_add_up():
    session = frit.InferenceSession(serialize(COUNTED_LOOP))
    profile = session.profile({"turns": 9, "x": ones(8)}, 2)
    (task,) = [task for task in profile["tasks"] if "wave" in task["nodes"]]
    assert task["calls"] == 9 and session.plan()["tasks"][task["task"]]["nodes"] == task["nodes"]
    events = profile["trace"]["traceEvents"]
    assert sum(event["args"].get("task") == task["task"] for event in events) == 9


@pytest.mark.processor_only
def test_the_trace_has_each_task_inside_the_run_and_no_overlap_on_a_track():
    session = frit.InferenceSession(serialize(PRODUCT), threads=2)
    profile = session.profile({"x": ones(2000, 64), "w": ones(64, 128)}, runs=2)
    events = profile["trace"]["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert list(tracks.values()) == ["run", "worker 0", "worker 1"]
    run, *spans = [event for event in events if event["ph"] == "X"]
    assert {span["args"]["task"] for span in spans} == {task["task"] for task in profile["tasks"]}
    free_from = dict.fromkeys(tracks, 0)
    for span in sorted(spans, key=lambda span: span["ts"]):
        assert round(free_from[span["tid"]], 3) <= span["ts"]
        free_from[span["tid"]] = span["ts"] + span["dur"]
    assert max(free_from.values()) <= run["dur"]


@pytest.mark.processor_only
def test_a_cached_program_and_a_file_have_the_same_counts(tmp_path):
    feed = {"x": ones(7, 64), "w": ones(64, 128)}
    frit.compile(serialize(PRODUCT), tmp_path / "p.frit")
    sessions = [frit.InferenceSession(m) for m in [serialize(PRODUCT)] * 2 + [tmp_path / "p.frit"]]
    assert [session.plan()["kernels_compiled"] for session in sessions[1:]] == [0, 0]
    assert {total(session.profile(feed, 1), "operations") for session in sessions} == {7 * 64 * 256}


def test_bad_inputs_are_named():
    session = frit.InferenceSession(serialize(PRODUCT))
    with pytest.raises(frit.Error, match='input "w" is missing'):
        session.profile({"x": ones(1, 64)})


@pytest.mark.processor_only
def test_the_command_prints_a_table_and_writes_the_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.onnx").write_bytes(serialize(PRODUCT))
    table = command("bench p.onnx --profile --runs 2")
    assert "GB/s" in table and "GFLOP/s" in table and "MatMul: dense" in table
    assert json.loads(Path("frit-trace.json").read_text())["traceEvents"]
    profile = command_json("bench p.onnx --shape x=3x64 --profile --runs 2 -o t.json")["profile"]
    assert profile["trace"] == "t.json" and total(profile, "operations") == 3 * 64 * 256
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    refusal = command("bench p.onnx --profile --runs 1 -o no/t.json", status=1)
    assert "cannot write no/t.json" in refusal


def perf_map(model, **environment):
    """The lines of a process's map, and its executable mappings."""
    script = (
        "import frit, os, sys; session = frit.InferenceSession(sys.stdin.buffer.read());"
        "print(os.getpid()); print(open('/proc/self/maps').read())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=model, env=os.environ | environment
    )
    pid, *mappings = output.decode().strip().splitlines()
    path = Path(f"/tmp/perf-{pid}.map")
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    ranges = [line.split()[0].split("-") for line in mappings if " r-xp " in line]
    return lines, [range(int(low, 16), int(high, 16)) for low, high in ranges]


@pytest.mark.processor_only
@pytest.mark.parametrize("variable", ["FRIT_PERF_MAP", "PERF_BUILDID_DIR"])
def test_kernels_have_names_for_perf(variable):
    (line,), mappings = perf_map(with_outputs(["a\nb\x1b"]), **{variable: "1"})
    start, size, name = line.split(" ", 2)
    assert name == "frit_0 Add (a?b?)"
    first, last = int(start, 16), int(start, 16) + int(size, 16) - 1
    assert any(first in mapping and last in mapping for mapping in mappings)


@pytest.mark.processor_only
def test_no_map_is_written_unasked():
    assert perf_map(with_outputs(["y"]))[0] == []
    assert perf_map(with_outputs(["y"]), PERF_BUILDID_DIR="x", FRIT_PERF_MAP="0")[0] == []
