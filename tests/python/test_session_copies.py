"""Pickles and deep copies of sessions: each is the model that was loaded, or a clear error."""

import copy
import ctypes
import gc
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import frit
from conftest import RUNNABLE
from frit._library import c, tensor_of
from graphs import normal
from test_packages import ACME, build
from text_models import SUM_AND_PRODUCT, serialize

SMALL, LARGE = 32, 600  # widths whose weights lie either side of what a session holds in memory
X = np.arange(6, dtype=np.float32).reshape(2, 3)
CACHE = serialize("""g (float[b,n] x, float[b,p] past, float[b,1] total, float[b,k] fixed)
        => (y, present, next, same) {
    present = Concat<axis = 1>(past, x)
    axes = Constant<value_ints = [1]>()
    sum = ReduceSum(x, axes)
    next = Add(total, sum)
    same = Identity(fixed)
    y = Concat<axis = 1>(present, next, fixed)
}""")
STATE = {"past": "present", "total": "next", "fixed": "same"}


def unpickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture(params=[unpickled, copy.deepcopy])
def copied(request):
    return request.param


def product(width, scale=1, borrow=False):
    graph = frit.Graph("product")
    weights = graph.constant(np.eye(width, dtype=np.float32) * scale, borrow=borrow)
    graph.output("y", graph.input("x", np.float32, ["batch", width]) @ weights)
    return graph


def scale_of(session):
    width = session.get_inputs()[0].shape[1]
    return session.run(None, {"x": np.ones((1, width), np.float32)})[0].max()


def source_in(folder, form, width, scale=1):
    graph = product(width, scale, borrow=form == "borrowed")
    if form in ("graph", "borrowed"):
        return graph
    if form in ("bytes", "bytearray"):
        return graph.to_bytes() if form == "bytes" else bytearray(graph.to_bytes())
    folder.mkdir(exist_ok=True)
    if form == "compiled":
        frit.compile(graph, folder / "model.frit", target=RUNNABLE[-1])
        return folder / "model.frit"
    graph.save(folder / "model.onnx", external_data=form == "external")
    return folder / "model.onnx"


FILES = ["file", "external", "compiled"]


@pytest.mark.parametrize("width", [SMALL, LARGE])
@pytest.mark.parametrize("form", [*FILES, "bytes", "bytearray", "graph", "borrowed"])
@pytest.mark.processor_only
def test_a_pickle_needs_nothing_of_its_source(tmp_path, form, width):
    source = source_in(tmp_path / "files", form, width, 3)
    session = frit.InferenceSession(source)
    if form == "bytearray":
        source.clear()
    elif isinstance(source, frit.Graph):
        source.set_output("y", source.inputs[0])
    assert scale_of(copy.deepcopy(session)) == 3
    content = pickle.dumps(session)
    shutil.rmtree(tmp_path / "files", ignore_errors=True)
    twin = unpickled(pickle.loads(content))
    assert scale_of(twin) == 3 and type(twin) is frit.InferenceSession
    assert twin.get_modelmeta() == session.get_modelmeta()
    assert twin.get_inputs() + twin.get_outputs() == session.get_inputs() + session.get_outputs()


@pytest.mark.processor_only
def test_a_compiled_file_keeps_its_code(tmp_path):
    session = frit.InferenceSession(source_in(tmp_path, "compiled", SMALL), cache=False)
    assert unpickled(session).plan()["kernels_compiled"] == 0


def overwrite_keeping_times(path):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        file.write(b"\x40")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_folder(path):
    path.parent.rename(path.parent.with_name("old"))
    shutil.copytree(path.parent.with_name("old"), path.parent)
    overwrite_keeping_times(path)


@pytest.mark.parametrize("harm", [overwrite_keeping_times, replace_folder, Path.unlink])
@pytest.mark.parametrize("form", FILES)
@pytest.mark.processor_only
def test_a_file_that_has_changed_never_gives_another_model(tmp_path, copied, form, harm):
    small = frit.InferenceSession(source_in(tmp_path / "small", form, SMALL, 3))
    source = source_in(tmp_path / "large", form, LARGE, 3)
    kept, large = frit.InferenceSession(source, picklable=True), frit.InferenceSession(source)
    harmed = max((tmp_path / "large").iterdir(), key=os.path.getsize)
    harm(harmed)
    shutil.rmtree(tmp_path / "small")
    first = source if harm is replace_folder else harmed
    with pytest.raises(frit.Error, match=f'{first}" has changed or gone.*picklable=True'):
        copied(large)
    assert scale_of(large) == scale_of(copied(kept)) == scale_of(copied(small)) == 3


@pytest.mark.parametrize("width", [SMALL, LARGE])
def test_a_file_that_is_replaced_during_the_load_is_noticed(tmp_path, width):
    def replace(_):
        source_in(tmp_path, "file", width, 5)

    session = frit.InferenceSession(source_in(tmp_path, "file", width), passes=[replace])
    with pytest.raises(frit.Error, match="has changed"):
        copy.deepcopy(session)


def test_a_relative_path_outlives_the_working_folder(tmp_path, monkeypatch, copied):
    for scale in (2, 3):
        source_in(tmp_path / str(scale), "external", LARGE, scale)
    monkeypatch.chdir(tmp_path / "2")
    session = frit.InferenceSession("model.onnx")
    monkeypatch.chdir(tmp_path / "3")
    assert scale_of(copied(session)) == 2


def test_data_in_several_files_and_folders(tmp_path):
    graph = product(LARGE, 2)
    graph.set_output("y", graph.outputs["y"] * np.full(LARGE, 5, np.float32))
    model = onnx.load_from_string(graph.to_bytes())
    (tmp_path / "m" / "parts").mkdir(parents=True)
    for number, tensor in enumerate(model.graph.initializer):
        onnx.external_data_helper.set_external_data(tensor, f"parts/{number}.bin")
    onnx.save(model, tmp_path / "m" / "model.onnx")
    content = pickle.dumps(frit.InferenceSession(tmp_path / "m" / "model.onnx"))
    shutil.rmtree(tmp_path / "m")
    assert scale_of(pickle.loads(content)) == 10


def test_a_graph_that_one_file_cannot_hold(monkeypatch, copied):
    def refuse(_):
        raise frit.Error("it is past 2 GB")

    save = frit.Graph.save
    monkeypatch.setattr(frit.Graph, "_serialized", refuse)
    monkeypatch.setattr(frit.Graph, "save", lambda *given: save(*given, external_data=True))
    assert scale_of(copied(frit.InferenceSession(product(LARGE, 3)))) == 3


def test_loading_and_pickling_need_no_temporary_file(tmp_path, monkeypatch, copied):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    for source in product(LARGE), product(LARGE).to_bytes():
        assert scale_of(copied(frit.InferenceSession(source, picklable=True))) == 1


def test_bytes_are_held_without_a_copy_unless_nothing_is_to_be_kept(copied):
    content = product(LARGE).to_bytes()
    holders = sys.getrefcount(content)
    session = frit.InferenceSession(content)
    assert sys.getrefcount(content) == holders + 1
    session = frit.InferenceSession(content, picklable=False)
    gc.collect()
    assert sys.getrefcount(content) == holders
    with pytest.raises(frit.Error, match="picklable=False"):
        copied(session)


@pytest.mark.parametrize("source", ["path", "path.read_bytes()", "frit.Graph.load(path)"])
@pytest.mark.processor_only
def test_the_way_back_costs_no_memory_beyond_the_callers_source(tmp_path, source):
    path = source_in(tmp_path, "file", 4096)
    script = f"""
import pathlib, pickle, frit
path = pathlib.Path({str(path)!r})
def resident(): return int(open("/proc/self/statm").read().split()[1]) * {os.sysconf("SC_PAGESIZE")}
source = {source}
first = frit.InferenceSession(source, picklable=False)
before = resident()
second = frit.InferenceSession(source)
pickle.dumps(second)
print(resident() - before)"""
    grown = int(subprocess.check_output([sys.executable, "-c", script]))
    assert grown < 1.25 * path.stat().st_size


def negate(graph):
    graph.set_output("sum", -graph.outputs["sum"])


def test_options_are_those_of_the_load(copied):
    swap = frit.Pattern("swap", lambda a, b: a * b, lambda a, b: a - b)
    w, gears, settings = X + 1, {"batch": iter([2])}, frit.SessionOptions(intra_op_num_threads=1)
    model = serialize(SUM_AND_PRODUCT.replace("float[batch, 3] w", "float[2, 3] w"))
    passes = iter([negate, swap])
    session = frit.InferenceSession(model, settings, constants={"w": w}, gears=gears, passes=passes)
    w[:], gears["batch"] = 0, [7]
    swap.replacement.set_output(0, swap.replacement.inputs[0])
    twin = copied(session)
    assert_array_equal(twin.run(None, {"x": X}), [-(2 * X + 1), -np.ones_like(X)])
    assert twin.get_session_options() == settings
    assert twin.plan()["gear"] == {"batch": 2}


def test_a_copy_has_the_extra_outputs_and_makes_no_dump(tmp_path, copied):
    model = serialize("g (float[2,3] x) => (y) { half = Neg(x) y = Abs(half) }")
    session = frit.InferenceSession(model, extra_outputs=["half"], dump=tmp_path / "dump")
    shutil.rmtree(tmp_path / "dump")
    assert_array_equal(copied(session).run(None, {"x": X}), [X, -X])
    assert not (tmp_path / "dump").exists()


def doubling():
    loops = frit.Loops("double")
    loops.size("n")
    loops.axis("i", "n")
    x = loops.node("x_i", "load", loops.node("x", "data", dtype=np.float32), loops="i")
    loops.node("y", "output", loops.node("stored", "store", loops.node("twice", "add", x, x)))
    return loops


def test_loop_graphs_as_models_and_operators(copied):
    loops, graph = doubling(), frit.Graph()
    graph.output("y", graph.op("my.Double", graph.input("x", np.float32, ["n"])))
    sessions = (
        frit.InferenceSession(loops),
        frit.InferenceSession(graph, operators={"my.Double": loops}),
    )
    loops.node("broken", "no such operation")
    for twin in copied(sessions):
        assert_array_equal(twin.run(None, {"x": X[1]})[0], 2 * X[1])


@pytest.mark.parametrize("runs", [0, 1, 20])
def test_states_go_on_from_where_they_were_and_apart(copied, runs):
    session = frit.InferenceSession(CACHE, state=STATE)
    for turn in range(runs):
        session.run(None, {"x": X + turn} | ({} if turn else {"fixed": X}))
    twin = copied(session)
    steps = [{"x": normal(2, length)} for length in (1, 40, 2)]
    expected = [session.run(None, feed)[0] for feed in steps]
    for feed, y in zip(steps, expected, strict=True):
        assert_array_equal(twin.run(None, feed)[0], y)
    twin.reset_state()
    assert copied(twin).run(None, {"x": X[:1]})[0].tolist() == [[0, 1, 2, 3]]


def test_a_state_that_does_not_fit_changes_none():
    session = frit.InferenceSession(CACHE, state=STATE)
    session.run(None, {"x": X})
    before = session._read_states()
    given = [tensor_of("a state", X) for _ in STATE]
    tensors = ctypes.create_string_buffer(b"".join(map(bytes, given)))
    with pytest.raises(frit.Error, match=r'state "total" cannot be f32\[2,3\]'):
        c.model_write_states(session._address(), tensors, 3)
    with pytest.raises(frit.Error, match="has 3 states"):
        c.model_write_states(session._address(), tensors, 2)
    np.testing.assert_equal(session._read_states(), before)


def test_seeded_numbers_go_on_in_step_and_others_differ(copied):
    graph = frit.Graph()
    graph.output("seeded", graph.op("RandomUniform", shape=[16], seed=1.0))
    graph.output("free", graph.op("RandomUniform", shape=[16]))
    session = frit.InferenceSession(graph)
    session.run(None, {})
    (seeded, free), (own_seeded, own_free) = copied(session).run(None, {}), session.run(None, {})
    assert (seeded == own_seeded).all() and (free != own_free).any()


def counter(name="total"):
    graph = frit.Graph()
    total = graph.variable(name, np.zeros(2, np.float32))
    graph.node("AssignAdd", total, 1.0)
    graph.output("before", total + 0)
    return graph


def test_a_session_has_its_models_and_all_its_variables(copied):
    session = frit.Session()
    removed = session.add("a", counter("orphan"))
    removed.run(None, {})
    session.remove("a")
    model = session.add("a", counter())
    session.add("b", counter(), compile_later=True)
    model.run(None, {})
    twin, twin_model, twin_removed = copied((session, model, removed))
    assert list(twin) == ["a", "b"] and twin["a"] is twin_model
    assert [twin.run(name, {})[0][0] for name in "abb"] == [1, 2, 3]
    assert twin_removed.run(None, {})[0][0] == 1
    assert {name: value[0] for name, value in twin.variables.items()} == {"orphan": 2, "total": 4}
    assert {name: value[0] for name, value in session.variables.items()} == {
        "orphan": 1,
        "total": 1,
    }
    twin.remove("a")
    assert twin.add("a", counter()).run(None, {})[0][0] == 4
    assert len(copied(frit.Session())) == 0


class Labelled(frit.InferenceSession):
    def __init__(self, label):
        self.label, self.itself = label, self
        super().__init__(counter())


def test_a_subclass_keeps_its_attributes(copied):
    session = Labelled("mine")
    session.variables["total"] = [4, 5]
    twin = copied(session)
    assert (type(twin), twin.label) == (Labelled, "mine") and twin.itself is twin
    twin.run(None, {})
    assert (list(twin.variables["total"]), list(session.variables["total"])) == ([5, 6], [4, 5])


def test_what_only_a_deep_copy_can_share():
    with ThreadPoolExecutor(1) as pool:
        sessions = {
            "passes": frit.InferenceSession(product(4), passes=[lambda _: None]),
            "allocator": frit.Session(allocator=lambda size: bytearray(size)).add("a", product(4)),
            "thread_pool": frit.Session(thread_pool=pool).add("a", product(4)),
        }
        for option, session in sessions.items():
            assert scale_of(copy.deepcopy(session)) == 1
            with pytest.raises(frit.Error, match=f"the option {option} cannot be pickled"):
                pickle.dumps(session)


def test_packages_are_a_part_of_the_model(tmp_path, monkeypatch):
    without = pickle.dumps(frit.InferenceSession(product(4)))
    monkeypatch.setenv("FRIT_OP_PATH", str(build(tmp_path, ACME.read_text()).parent))
    session = frit.InferenceSession(product(4))
    assert scale_of(unpickled(session)) == 1
    with pytest.warns(UserWarning, match="acme"):
        pickle.loads(without)
    monkeypatch.delenv("FRIT_OP_PATH")
    with pytest.raises(frit.Error, match=r"acme.*load them here first"):
        unpickled(session)


def step(session):
    return session.run(None, {"x": X})[0], session


@pytest.mark.processor_only
def test_a_spawned_process_takes_a_session_and_gives_it_back():
    session = frit.InferenceSession(CACHE, state=STATE)
    session.run(None, {"x": X})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there, returned = pool.submit(step, session).result(300)
    assert_allclose(there, step(session)[0])
    assert_allclose(step(returned)[0], step(session)[0])
