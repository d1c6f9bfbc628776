"""The compile cache. Each test starts with an empty one, at `cache_folder`."""

import json
import os
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from conftest import RUNNABLE
from graphs import normal, run, with_input
from runtime_alone import COMMAND, command
from test_packages import build, package

X = normal(3, 24)
SHELF_BYTES, SHELF_FILES = 32 << 20, 256


def layer(seed=0, slope=0.1, axis=0, name="product"):
    g, x = with_input(["n", 24])
    product = g.op("MatMul", x, normal(24, 24, seed=seed), name=name)
    g.output("y", g.op("CumSum", g.op("LeakyRelu", product, alpha=slope), axis))
    return g


def hits(graph, **options):
    """Either way, the result is that of a compilation without the cache."""
    session = frit.InferenceSession(graph, **options)
    expected = run(graph, options | {"cache": False}, x=X)
    assert_array_equal(session.run(None, {"x": X})[0], expected)
    return session.plan()["kernels_compiled"] == 0


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture
def model_file(tmp_path):
    layer().save(tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_other_weights_use_the_same_entry(cache_folder):
    assert [hits(layer()), hits(layer()), hits(layer(seed=1))] == [False, True, True]
    assert len(entries(cache_folder)) == 1


def test_another_process_hits(model_file):
    assert not hits(model_file)
    for flags, compiles in [([], False), (["--no-cache"], True)]:
        plan = json.loads(command("inspect", model_file, "--json", *flags))["plan"]
        assert bool(plan["kernels_compiled"]) == compiles


@pytest.mark.parametrize("change", [{"slope": 0.2}, {"axis": 1}, {"name": "other"}])
def test_another_graph_misses(change):
    assert [hits(layer()), hits(layer(**change)), hits(layer(**change))] == [False, False, True]


def test_options_and_targets_have_entries_of_their_own():
    choices = [
        *({"target": name} for name in RUNNABLE),
        {"precision": "bf16"},
        {"precision": "bf16", "exact_nodes": ["product"]},
        {"gears": {"n": [3]}},
        {"shapes": {"x": [3, 24]}},
    ]
    graph = layer()
    assert not any(hits(graph, **options) for options in choices)
    assert all(hits(graph, **options) for options in choices)
    assert hits(graph, threads=1, memory_limit=1 << 30)


@pytest.mark.parametrize("count", [1, 3, 500])
def test_a_constant_that_compilation_reads_is_never_stale(count):
    def dequantized(zero_points):
        g, x = with_input([count], np.int8)
        scales = np.full(count, 0.5, np.float32)
        g.output("y", g.op("DequantizeLinear", x, scales, zero_points, axis=0))
        return run(g, x=np.full(count, 9, np.int8))

    for points in (np.zeros(count), np.ones(count), np.arange(count) % 2, np.zeros(count)):
        assert_array_equal(dequantized(points.astype(np.int8)), (9 - points) / 2)


def test_weights_that_stop_being_tied():
    table = normal(2048, 512)
    for other in (table.T, normal(512, 2048), table.T):
        g, ids = with_input([2], np.int64)
        g.output("y", g.op("Gather", table, ids) @ np.ascontiguousarray(other))
        assert_allclose(run(g, x=[5, 2047]), table[[5, 2047]] @ other, 1e-4, 1e-3)


KERNEL = """
static void shape(frit_call *call) {{ frit_call_give(call, FRIT_F32, 0, 0); }}
static const char *fill(const frit_kernel_run *run) {{
    *(float *)run->outputs[0].data = {};
    return 0;
}}"""


@pytest.mark.parametrize("form", [".expression = gives", ".shape = shape, .kernel = fill"])
def test_a_package_that_changes_under_the_same_name(tmp_path, form):
    g, x = with_input([])
    g.output("y", g.op("Relu", x))
    g.save(tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.float32(5))
    for number in (1, 2):
        source = KERNEL.format(number) + package("own", f'{{"Relu", {form}}}', number)
        library = build(tmp_path, source)
        command("run", "model.onnx", "-i", "x=x.npy", "--package", library, cwd=tmp_path)
        assert np.load(tmp_path / "y.npy") == number
    assert run(g, x=5) == 5


def test_it_can_be_turned_off(cache_folder):
    assert not hits(layer(), cache=False)
    assert not cache_folder.exists()


@pytest.mark.parametrize(
    ("variable", "inside"), [("XDG_CACHE_HOME", "frit"), ("HOME", ".cache/frit")]
)
def test_its_usual_place_is_private(model_file, tmp_path, variable, inside):
    home = tmp_path / "home"
    command("inspect", model_file, env={variable: str(home)}, umask=0)
    assert len(entries(home / inside)) == 1
    assert not any(path.stat().st_mode & 0o077 for path in [home, *home.rglob("*")])


def test_without_a_home_there_is_none(model_file, tmp_path):
    command("inspect", model_file, env={"XDG_CACHE_HOME": "relative"}, cwd=tmp_path)
    assert entries(tmp_path) == [model_file]


def _flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def _swap_for_another(path):
    frit.InferenceSession(layer(slope=0.5))
    (other,) = set(entries(path.parents[1])) - {path}
    other.replace(path)


def _swap_for_a_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


@pytest.mark.parametrize(
    "spoil",
    [
        _flip_a_bit,
        _swap_for_another,
        _swap_for_a_link,
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: path.chmod(0o666),
    ],
)
def test_an_entry_that_cannot_be_trusted_is_replaced(cache_folder, spoil):
    assert not hits(layer())
    spoil(*entries(cache_folder))
    assert [hits(layer()), hits(layer())] == [False, True]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_something_else_in_an_entrys_place_only_costs_time(cache_folder, make):
    assert not hits(layer())
    (path,) = entries(cache_folder)
    path.unlink()
    make(path)
    assert not hits(layer())


@pytest.mark.parametrize("place", ["/dev/null", "/dev/null/cache", "/proc", "/" + "n" * 5000])
def test_an_unusable_folder_only_costs_time(monkeypatch, place):
    monkeypatch.setenv("FRIT_CACHE_DIR", place)
    assert [hits(layer()), hits(layer())] == [False, False]


def test_a_read_only_folder_is_still_read(cache_folder):
    assert not hits(layer())
    paths = [cache_folder, *cache_folder.rglob("*")]
    for path in paths:
        path.chmod(stat.S_IRUSR | stat.S_IXUSR)
    assert [hits(layer()), hits(layer(slope=0.5))] == [True, False]
    for path in paths:
        path.chmod(stat.S_IRWXU)


@pytest.mark.parametrize(("count", "size"), [(SHELF_FILES + 9, 1), (12, SHELF_BYTES // 8)])
def test_the_least_recently_used_entries_go(cache_folder, count, size):
    assert not hits(layer())
    (own,) = entries(cache_folder)
    foreign = own.rename(own.with_name("notes.txt"))
    os.utime(foreign, (0, 0))
    old = [own.with_name(f"{age}{own.suffix}") for age in range(count)]
    old.append(Path(f"{own}.0.part"))
    for age, path in enumerate(old):
        path.touch()
        os.truncate(path, size)
        os.utime(path, (1e6 - age, 1e6 - age))
    assert not hits(layer())
    kept = min(SHELF_FILES, SHELF_BYTES // size) - 1
    assert set(entries(cache_folder)) == {own, foreign, *old[:kept]}


def test_a_hit_counts_as_a_use(cache_folder):
    assert not hits(layer())
    (own,) = entries(cache_folder)
    os.utime(own, (0, 0))
    assert hits(layer())
    assert own.stat().st_mtime > 0


def test_processes_that_race_and_are_killed(model_file, cache_folder):
    def start():
        return subprocess.Popen([COMMAND, "inspect", model_file], stdout=subprocess.DEVNULL)

    racing, doomed = [start() for _ in range(4)], [start() for _ in range(4)]
    for survivor, victim in zip(racing, doomed, strict=True):
        victim.kill()
        assert survivor.wait() == 0
        victim.wait()
    assert len(list(cache_folder.rglob("*.frit-program"))) == 1
    assert hits(model_file)
