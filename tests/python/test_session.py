"""InferenceSession: loading, options, descriptions, and the life of its outputs."""

import gc
import importlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import onnx
import onnxruntime
import pytest

import frit
from onnx_models import parse
from text_models import SUM_AND_PRODUCT, serialize, with_outputs

MODEL = serialize(SUM_AND_PRODUCT)
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"x": X, "w": X + 1}


def assert_works(session):
    np.testing.assert_array_equal(session.run(None, FEED), [X + X + 1, X * (X + 1)])


@pytest.fixture(scope="module")
def session():
    return frit.InferenceSession(MODEL)


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview])
def test_loads_from_memory(form):
    assert_works(frit.InferenceSession(form(MODEL)))


@pytest.mark.parametrize("form", [str, lambda path: path])
def test_loads_from_a_path_and_lets_go_of_it(tmp_path, form):
    path = tmp_path / "modèle un.onnx"
    path.write_bytes(MODEL)
    session = frit.InferenceSession(form(path))
    path.write_bytes(b"")
    assert_works(session)


@pytest.mark.parametrize(
    ("model", "message"),
    [("absent.onnx", "absent.onnx"), ("a\0b", "null"), (b"", "empty"), (7, "path or bytes")],
)
def test_refuses_what_is_no_model(model, message):
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(model)


@pytest.mark.processor_only
def test_the_same_code_runs_on_onnx_runtime_and_frit():
    model = parse(SUM_AND_PRODUCT)
    model.producer_name, model.domain, model.doc_string = "maker", "org.example", "adds"
    model.model_version = 3
    onnx.helper.set_model_props(model, {"licence": "none"})

    def observe(runtime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        options.execution_mode = runtime.ExecutionMode.ORT_SEQUENTIAL
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [name for name in runtime.get_available_providers() if "CPU" in name]
        session = runtime.InferenceSession(model.SerializeToString(), options, providers=providers)
        meta = session.get_modelmeta()
        run_options = runtime.RunOptions()
        run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        return (
            [(p.name, p.shape, p.type) for p in session.get_inputs() + session.get_outputs()],
            (meta.graph_name, meta.producer_name, meta.domain, meta.description, meta.version),
            meta.custom_metadata_map,
            session.get_providers(),
            session.get_provider_options(),
            run_options.get_run_config_entry("memory.enable_memory_arena_shrinkage"),
            session.get_session_options().intra_op_num_threads,
            runtime.get_device(),
            [y.tolist() for y in session.run([], FEED, run_options)],
            [y.tolist() for y in session.run(input_feed=FEED, output_names=["product", "sum"])],
        )

    assert observe(frit) == observe(onnxruntime)


@pytest.mark.parametrize("runtime", ["frit", "onnxruntime"])
def test_a_bad_input_is_caught_by_the_name_that_onnx_runtime_has_for_it(runtime):
    errors = importlib.import_module(f"{runtime}.capi.onnxruntime_pybind11_state")
    session = importlib.import_module(runtime).InferenceSession(MODEL)
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {name: x.astype(np.int64) for name, x in FEED.items()})


@pytest.mark.parametrize(
    "options", [{"threads": 1}, {"interpret": True}, {"memory_limit": 1 << 30}, {"device": "cpu"}]
)
def test_options_keep_the_result(options):
    assert_works(frit.InferenceSession(MODEL, **options))


def test_each_target_is_used_when_asked_for(target):
    session = frit.InferenceSession(MODEL, target=target)
    assert_works(session)
    assert session.plan()["target"] == target


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "fp8"}, 'no precision "fp8"'),
        ({"exact_nodes": ["nobody"]}, 'no node "nobody"'),
        ({"exact_nodes": "it"}, "list of names"),
        ({"gears": {"beam": [1, 8]}}, 'no input has a size named "beam"'),
        ({"state": ["x"]}, "state must be a dict"),
        ({"device": "cuda"}, "cuda"),
        ({"providers": ["CUDAExecutionProvider"]}, "CUDAExecutionProvider"),
        ({"providers": "CPUExecutionProvider"}, "list"),
        ({"target": "z80"}, "z80"),
        ({"target": 3}, "target"),
        ({"threads": -1}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"memory_limit": 1 << 70}, "memory_limit"),
        ({"sess_options": {}}, "SessionOptions"),
        ({"thread": 2}, "no option thread"),
    ],
)
@pytest.mark.processor_only
def test_options_are_never_ignored(options, message):
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(MODEL, **options)


@pytest.mark.processor_only
def test_warns_when_it_passes_over_a_preferred_provider():
    with pytest.warns(UserWarning, match="CUDA"):
        providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
        assert_works(frit.InferenceSession(MODEL, providers=providers))


def test_memory_limit_refuses_a_large_run_and_the_session_goes_on():
    session = frit.InferenceSession(MODEL, memory_limit=1 << 20)
    large = np.zeros((1 << 20, 3), np.float32)
    with pytest.raises(frit.Error, match="limit"):
        session.run(None, {"x": large, "w": large})
    assert_works(session)


def test_plan(session):
    plan = session.plan()
    assert plan["arena_bytes"] == 0
    assert plan["kernels_compiled"] >= 1
    assert plan["tasks"]
    keys = {"nodes", "operators", "kernels", "engine", "after", "border", "inputs", "outputs"}
    assert all(task.keys() == keys for task in plan["tasks"])
    assert all(task["loops"] for task in session.plan(loops=True)["tasks"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FEED,), "run takes"),
        ((None, FEED, None, None), "run takes"),
        ((None, [X, X]), "input_feed"),
        (("sum", FEED), "output_names"),
        ((["difference"], FEED), "difference"),
        (([0], FEED), "name"),
        ((None, {"x\0": X, "w": X}), "name"),
    ],
)
def test_run_refuses_bad_arguments(session, arguments, message):
    with pytest.raises(frit.Error, match=message):
        session.run(*arguments)


def test_run_takes_any_mapping_in_any_order(session):
    (product,) = session.run(("product",), MappingProxyType({"w": X + 1, "x": X}))
    np.testing.assert_array_equal(product, X * (X + 1))


def test_many_outputs():
    session = frit.InferenceSession(with_outputs([f"y{i}" for i in range(40)]))
    outputs = session.run(None, {"x": [0, 1]})
    np.testing.assert_array_equal(outputs, [[i, i + 1] for i in range(40)])


def test_outputs_belong_to_the_caller():
    session = frit.InferenceSession(MODEL)
    ones = np.ones((1 << 16, 3), np.float32)
    view = session.run(["sum"], {"x": ones, "w": ones})[0][1:]
    session.run(None, {"x": ones * 5, "w": ones})
    del session
    gc.collect()
    view += 1
    assert (view == 3).all()


def test_run_keeps_no_references(session):
    feeds = [FEED, {"x": X, "w": [[1, 2, 3]] * 2}, {"x": X, "w": None}, {"x": X}]
    before = sys.getrefcount(X), sys.getrefcount(X.dtype)
    failures = 0
    for feed in feeds * 50:
        try:
            session.run(["sum"], feed)
        except frit.Error:
            failures += 1
    gc.collect()
    assert (sys.getrefcount(X), sys.getrefcount(X.dtype)) == before
    assert failures == 100


def test_a_session_loads_once(session):
    with pytest.raises(frit.Error, match="one model"):
        session.__init__(MODEL)
    assert_works(session)
    with pytest.raises(frit.Error, match="no model"):
        frit.InferenceSession.__new__(frit.InferenceSession).run(None, FEED)


def test_threads_share_a_session(session):
    def run_sizes(seed):
        for rows in np.random.default_rng(seed).integers(0, 20000, 100):
            x = np.full((rows, 3), seed, np.float32)
            total, product = session.run(None, {"x": x, "w": x})
            assert total.shape == x.shape
            assert (total == 2 * seed).all() and (product == seed * seed).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_sizes, range(8)))


def test_run_releases_the_gil(session):
    """With forced switches off, the other thread can get its turn only inside `run`."""
    feed = dict.fromkeys("xw", np.ones((1 << 18, 3), np.float32))
    gate, passed = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: gate.wait() and passed.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        released = any(session.run(None, feed) and passed.is_set() for _ in range(10000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert released


def test_bf16_works_though_ml_dtypes_is_imported_only_when_needed() -> None:
    model = parse("g (float[1] x) => (y) { y = Cast<to = 16>(x) }").SerializeToString()
    script = f"""
import sys, frit
assert "ml_dtypes" not in sys.modules
print(frit.InferenceSession({model!r}).run(None, {{"x": [1.5]}})[0].dtype)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "bfloat16\n"
