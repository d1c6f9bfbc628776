"""Code that was written for ONNX Runtime, run on both modules; and what Frit refuses of it."""

import ctypes
import gc
import importlib
import inspect
import queue
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import frit
from text_models import LOOKUP, SUM_AND_PRODUCT, identity, serialize

pytestmark = pytest.mark.processor_only

PAIR = serialize(SUM_AND_PRODUCT)
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEED = {"x": X, "w": X + 1}
COUNTING = serialize("""g (int64 turns, float[1] x) => (float[1] y) {
    y = Loop(turns, , x) <body = b (int64 i, bool go, float[1] a) => (bool on, float[1] next) {
        on = Identity(go)
        next = Cos(a)
    }>
}""")
ENDLESS = {"turns": np.array(1 << 62), "x": np.ones(1, np.float32)}
BRIEF = ENDLESS | {"turns": np.array(0)}
PATIENCE = 120


@pytest.fixture(params=[frit, onnxruntime], ids=lambda module: module.__name__)
def ort(request):
    return request.param


def load(ort, model=PAIR):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2  # ONNX Runtime's run_async needs a thread
    options.log_severity_level = 4
    return ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def failure(ort):
    return frit.Error if ort is frit else Exception


def bound(session, feed=FEED):
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    return binding


# ---- OrtValue ----


@pytest.mark.parametrize(
    ("dtype", "name", "code"),
    [(np.float32, "float", 1), (np.int64, "int64", 7), (bool, "bool", 9), ("f2", "float16", 10)],
)
def test_a_value_shares_and_describes_its_array(ort, dtype, name, code):
    array = X.astype(dtype)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert value.data_ptr() == value.numpy().ctypes.data == array.ctypes.data
    assert (value.shape(), value.data_type()) == ([2, 3], f"tensor({name})")
    assert (value.element_type(), value.tensor_size_in_bytes()) == (code, array.nbytes)
    assert (value.device_name(), value.__dlpack_device__()) == ("cpu", (1, 0))
    assert value.has_value() and value.is_tensor()
    assert not value.is_tensor_sequence() and not value.is_sparse_tensor()
    assert_array_equal(np.asarray(value), array, strict=True)


@pytest.mark.parametrize("array", [X.T, X[:, ::2], np.array(2.5), np.zeros((0, 3), np.int8)])
def test_values_of_odd_arrays_are_dense(ort, array):
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert_array_equal(value.numpy(), array, strict=True)
    assert ctypes.string_at(value.data_ptr(), array.nbytes) == array.tobytes()


@pytest.mark.parametrize("element_type", [np.float32, 1])
def test_a_value_is_updated_where_it_lies(ort, element_type):
    value = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], element_type)
    address = value.data_ptr()
    value.update_inplace(X.T)
    assert_array_equal(value.numpy(), X.T.reshape(2, 3))
    value.update_inplace(ort.OrtValue.ortvalue_from_numpy(X))
    assert_array_equal(value.numpy(), X)
    assert value.data_ptr() == address
    with pytest.raises(failure(ort)):
        value.update_inplace(X[:1])


def test_values_pass_through_dlpack(ort):
    array = X.copy()
    for given in (array, array.__dlpack__()):
        value = ort.OrtValue.from_dlpack(given)
        assert value.data_ptr() == np.from_dlpack(value).ctypes.data == array.ctypes.data
    with pytest.raises(failure(ort), match="contiguous"):
        ort.OrtValue.from_dlpack(array.T)


def test_bits_stand_for_bfloat16(ort):
    model = serialize("g (bfloat16[2,3] x) => (float[2,3] y) { y = Cast<to = 1>(x) }")
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    assert value.data_type() == "tensor(bfloat16)"
    assert_array_equal(load(ort, model).run(None, {"x": value})[0], X)


def test_run_with_ort_values(ort):
    session = load(ort)
    feed = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    total, product = session.run_with_ort_values(None, feed)
    (again,) = session.run_with_ort_values(["product"], {"x": total, "w": product})
    assert_array_equal(again.numpy(), (2 * X + 1) * X * (X + 1))


def test_sequences_pass_from_one_run_to_the_next(ort):
    split = "g (float[n,3] x) => (seq(float[3]) y) { y = SplitToSequence<keepdims = 0>(x) }"
    join = "g (seq(float[3]) s) => (float[m] y) { y = ConcatFromSequence<axis = 0>(s) }"
    session = load(ort, serialize(split))
    (rows,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(X)})
    assert rows.is_tensor_sequence() and rows.data_type() == "seq(tensor(float))"
    (joined,) = load(ort, serialize(join)).run_with_ort_values(None, {"s": rows})
    assert_array_equal(joined.numpy(), X.ravel())
    binding = bound(session, {"x": X})
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu()[0], X)


def test_devices(ort):
    devices = [ort.OrtDevice.make("cpu", 0), ort.OrtDevice.make("cuda", 1)]
    described = [(d.device_type(), d.device_id(), d.device_vendor_id()) for d in devices]
    assert described == [(0, 0, 0), (1, 1, 0x10DE)]


# ---- IOBinding ----


def test_outputs_come_in_the_order_of_their_binding(ort):
    session = load(ort)
    binding = bound(session)
    for name in ("product", "sum", "product"):
        binding.bind_output(name)
    assert [value.has_value() for value in binding.get_outputs()] == [False, False]
    binding.synchronize_inputs()
    assert session.run_with_iobinding(binding) is None
    binding.synchronize_outputs()
    assert_array_equal(binding.copy_outputs_to_cpu(), [X * (X + 1), 2 * X + 1])
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


def test_runs_read_and_write_the_bound_memory(ort):
    session, x, total, product = load(ort), X.copy(), np.zeros_like(X), np.zeros_like(X)
    w = ort.OrtValue.ortvalue_from_numpy(X + 1)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("w", w)
    binding.bind_output("sum", "cpu", 0, 1, total.shape, total.ctypes.data)
    binding.bind_ortvalue_output("product", ort.OrtValue.ortvalue_from_numpy(product))
    for turn in range(3):
        x += 1
        w.update_inplace(X * turn)
        session.run_with_iobinding(binding)
        assert_array_equal([total, product], [x + X * turn, x * X * turn])
    addresses = [value.data_ptr() for value in binding.get_outputs()]
    assert addresses == [total.ctypes.data, product.ctypes.data]


@pytest.mark.parametrize(
    ("model", "first", "second", "expected"),
    [
        (identity("float", 1), [1, 2], [3, 4], [3, 4]),
        ("g (float[n] x) => (int64[1,k] y) { y = NonZero(x) }", [1, 0], [0, 1], [[1]]),
    ],
)
def test_a_later_run_writes_over_what_the_binding_allocated(ort, model, first, second, expected):
    session, x = load(ort, serialize(model)), np.array(first, np.float32)
    binding = bound(session, {"x": x})
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    (held,) = binding.get_outputs()
    x[:] = second
    session.run_with_iobinding(binding)
    assert_array_equal(held.numpy(), expected)


def test_an_output_is_fed_back(ort):
    session = load(ort)
    binding = bound(session)
    for _ in range(3):
        binding.bind_output("sum")
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", binding.get_outputs()[0])
    assert_array_equal(binding.copy_outputs_to_cpu()[0], X + 3 * (X + 1))


def test_one_buffer_is_input_and_output(ort):
    session, value = load(ort), ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding = bound(session)
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("sum", value)
    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert_array_equal(value.numpy(), X + 2 * (X + 1))


def test_a_binding_keeps_what_it_was_given(ort):
    session = load(ort)
    binding = bound(session, {"x": np.full((1 << 16, 3), 2, "f"), "w": np.ones((1 << 16, 3), "f")})
    binding.bind_output("sum")
    gc.collect()
    session.run_with_iobinding(binding)
    assert (binding.copy_outputs_to_cpu()[0] == 3).all()


MISTAKES = {
    "no output is bound": lambda binding, _: binding.clear_binding_outputs(),
    '"x"': lambda binding, _: binding.clear_binding_inputs(),
    '"nobody" does not exist': lambda binding, _: binding.bind_cpu_input("nobody", X),
    "nothing": lambda binding, _: binding.bind_output("nothing"),
    "element_type and shape": lambda binding, _: binding.bind_output("sum", buffer_ptr=64),
    "float32 .6.": lambda binding, make: binding.bind_ortvalue_output("sum", make([6], "f")),
    "int32": lambda binding, make: binding.bind_ortvalue_output("sum", make([2, 3], "i")),
    "bytes": lambda binding, make: binding.bind_ortvalue_output("sum", make([1, 3], "f")),
    "shape": lambda binding, make: binding.bind_ortvalue_output("sum", make([5, 3], "f")),
    "tpu": lambda binding, _: binding.bind_output("sum", "tpu"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_in_a_binding(ort, message):
    def make(shape, dtype):
        return ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, dtype))

    session = load(ort)
    binding = bound(session)
    binding.bind_output("sum")
    with pytest.raises(failure(ort), match=message if ort is frit else None):
        MISTAKES[message](binding, make)
        session.run_with_iobinding(binding)


def test_a_binding_serves_its_own_session(ort):
    binding = bound(load(ort))
    binding.bind_output("sum")
    with pytest.raises(failure(ort), match="session"):
        load(ort).run_with_iobinding(binding)


def test_an_output_that_leaves_its_declared_shape_has_to_be_bound_again(ort):
    session = load(ort, serialize("g (float[n] x) => (int64[1,n] y) { y = NonZero(x) }"))
    binding = bound(session, {"x": (x := np.ones(2, np.float32))})
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    x[0] = 0
    with pytest.raises(failure(ort), match="shape"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu()[0], [[1]])


def test_what_the_binding_allocates_follows_the_shapes():
    model = "g (float[n] x) => (y, z) { y = NonZero(x) z = Neg(x) }"
    session = load(frit, serialize(model))
    binding = session.io_binding()
    binding.bind_output("y")
    binding.bind_output("z")
    for x in map(np.float32, ([1, 0], [1, 1], [0, 0, 1], [0, 0, 0], [])):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        y, z = binding.copy_outputs_to_cpu()
        assert_array_equal(y, np.nonzero(x))
        assert_array_equal(z, -x)


def test_bound_outputs_take_no_other_memory():
    """The limit leaves no room for an output of the run's own."""
    session = frit.InferenceSession(PAIR, memory_limit=1 << 20)
    x, total = np.ones((1 << 18, 3), np.float32), np.zeros((1 << 18, 3), np.float32)
    binding = bound(session, {"x": x, "w": x})
    binding.bind_output("sum", "cpu", 0, np.float32, total.shape, total.ctypes.data)
    binding.bind_ortvalue_output("product", frit.OrtValue.ortvalue_from_numpy(total.copy()))
    session.run_with_iobinding(binding)
    assert (total == 2).all()
    with pytest.raises(frit.Error, match="limit"):
        session.run(None, {"x": x, "w": x})


VALUE = frit.OrtValue


@pytest.mark.parametrize(
    ("message", "attempt"),
    [
        ("NumPy array", lambda: VALUE.ortvalue_from_numpy([1])),
        ("Frit lacks", lambda: VALUE.ortvalue_from_numpy(np.array(["a"]))),
        ("element type 8", lambda: VALUE.ortvalue_from_shape_and_type([1], 8)),
        ("packs int4", lambda: VALUE.ortvalue_from_numpy_with_onnx_type(np.ones(2, "u1"), 22)),
        ("another size", lambda: VALUE.ortvalue_from_numpy_with_onnx_type(X, 16)),
        ("a size", lambda: VALUE.ortvalue_from_shape_and_type([-1], 1)),
        ("no tensor has", lambda: VALUE.ortvalue_from_shape_and_type([1 << 62] * 2, 1)),
        ("no device cuda:9", lambda: VALUE.ortvalue_from_numpy(X, "cuda", 9)),
        ("from int32", lambda: VALUE.ortvalue_from_numpy(X).update_inplace(X.astype("i"))),
        ("no address", lambda: bound(load(frit)).bind_input("x", "cpu", 0, 1, [2, 3], 0)),
        ("on the processor", lambda: bound(load(frit)).bind_output("sum", "cuda")),
        ("an OrtValue", lambda: load(frit).run_with_ort_values(None, FEED)),
        ("RunOptions", lambda: load(frit).run(None, FEED, 3)),
    ],
)
def test_what_cannot_be_a_value_is_refused(message, attempt):
    with pytest.raises(frit.Error, match=message):
        attempt()


# ---- run_async and terminate ----


def start(session, feed, options=None):
    """A queue that gets the callback's arguments, and its thread."""
    calls = queue.SimpleQueue()

    def callback(outputs, user_data, error):
        calls.put((outputs, user_data, error, threading.get_ident()))

    assert session.run_async(None, feed, callback, "mine", options) is None
    return calls


def test_run_async_calls_back_on_another_thread(ort):
    session = load(ort)
    feeds = [{"x": X, "w": X + turn} for turn in range(20)]
    for turn, calls in enumerate([start(session, feed) for feed in feeds]):
        outputs, user_data, error, thread = calls.get(timeout=PATIENCE)
        assert_array_equal(outputs, [2 * X + turn, X * (X + turn)])
        assert (user_data, error) == ("mine", "") and thread != threading.get_ident()


def test_run_async_reports_a_failed_run_and_refuses_a_missing_input(ort):
    session, feed = load(ort, serialize(LOOKUP)), {"table": X.T.copy(), "ids": np.array([77])}
    outputs, _, error, _ = start(session, feed).get(timeout=PATIENCE)
    assert outputs == [] and "77" in error
    with pytest.raises(failure(ort), match="ids"):
        start(session, {"table": feed["table"]})


def test_terminate_refuses_every_kind_of_run_until_it_is_cleared(ort):
    errors = importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")
    session, options = load(ort), ort.RunOptions()
    binding = bound(session)
    binding.bind_output("sum")
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEED.items()}
    assert options.terminate is False
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate flag"):
        session.run(None, FEED, options)
    with pytest.raises(failure(ort), match="terminate flag"):
        session.run_with_iobinding(binding, options)
    with pytest.raises(failure(ort), match="terminate flag"):
        session.run_with_ort_values(None, values, options)
    outputs, _, error, thread = start(session, FEED, options).get(timeout=PATIENCE)
    assert outputs == [] and "terminate flag" in error and thread != threading.get_ident()
    options.terminate = False
    assert_array_equal(session.run(["sum"], FEED, options)[0], 2 * X + 1)


@pytest.mark.parametrize("on_main_thread", [True, False])
def test_terminate_stops_a_run_in_progress(ort, on_main_thread):
    session, options = load(ort, COUNTING), ort.RunOptions()
    threading.Timer(0.3, setattr, (options, "terminate", True)).start()
    with ThreadPoolExecutor(1) as pool, pytest.raises(failure(ort), match="terminate flag"):
        if on_main_thread:
            session.run(None, ENDLESS, options)
        pool.submit(session.run, None, ENDLESS, options).result(PATIENCE)
    assert session.run(None, BRIEF)[0] == 1


def test_terminate_stops_the_jobs_that_share_the_options_and_no_others(ort):
    session, options, others = load(ort, COUNTING), ort.RunOptions(), ort.RunOptions()
    endless = [start(session, ENDLESS, options) for _ in range(5)]
    spared = start(session, BRIEF, others)
    options.terminate = True
    assert all("terminate flag" in calls.get(timeout=PATIENCE)[2] for calls in endless)
    assert spared.get(timeout=PATIENCE)[:3] == ([1], "mine", "")


# ---- The rest of the interface ----

INTERNAL = {"capi", "contextlib", "import_capi_exception", "onnxruntime_validation", "backend"}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_each_name_of_the_module_is_there_or_says_what_to_do():
    for name in public(onnxruntime) - INTERNAL - public(frit):
        with pytest.raises(frit.Error, match=f"lacks ONNX Runtime's {name}; "):
            getattr(frit, name)
        assert not hasattr(frit, name)


@pytest.mark.parametrize(
    "name",
    [
        "InferenceSession", "SessionOptions", "RunOptions", "OrtValue", "OrtDevice", "IOBinding",
        "ModelMetadata", "NodeArg",
    ],
)  # fmt: skip
def test_classes_have_each_member_and_its_parameters(name):
    theirs, ours = getattr(onnxruntime, name), getattr(frit, name)
    assert public(theirs) <= public(ours) | set(getattr(ours, "__annotations__", ()))
    for member in public(theirs):
        functions = [getattr(kind, member, None) for kind in (theirs, ours)]
        functions = [getattr(function, "__func__", function) for function in functions]
        if all(inspect.isfunction(f) and f.__name__ == member for f in functions):
            expected, found = (list(inspect.signature(f).parameters) for f in functions)
            assert found == expected, member


def test_each_exception_has_its_name():
    theirs, ours = (
        importlib.import_module(f"{name}.capi.onnxruntime_pybind11_state")
        for name in ("onnxruntime", "frit")
    )
    for name, kind in vars(theirs).items():
        if isinstance(kind, type) and issubclass(kind, Exception):
            assert getattr(ours, name) is frit.Error


def test_tuning_is_accepted_in_silence(ort):
    with warnings.catch_warnings(action="error"):
        ort.disable_telemetry_events()
        ort.OrtMemoryInfo(
            "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
        )
        options = ort.SessionOptions()
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.set_denormal_as_zero", "0")
        session = ort.InferenceSession(PAIR, options, disabled_optimizers=["ConstantFolding"])
        session.disable_fallback()
        session.set_providers(["CPUExecutionProvider"])
        assert (session.end_profiling(), session.get_tuning_results()) == ("", [])
        assert_array_equal(session.run(["sum"], FEED)[0], 2 * X + 1)


def test_a_size_is_fixed_by_its_name(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("absent", 5)
    session = ort.InferenceSession(PAIR, options)
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[2, 3]] * 4
    with pytest.raises(failure(ort)):
        session.run(None, {"x": X[:1], "w": X[:1]})


def test_warns_of_a_size_that_it_cannot_fix():
    options = frit.SessionOptions()
    options.add_free_dimension_override_by_name("size0", 2)
    with pytest.warns(UserWarning, match='"size0" stays symbolic'):
        frit.InferenceSession(serialize(identity("float", 2)), options)


@pytest.mark.parametrize(
    "name", ["optimized_model_filepath", "ep.context_enable", "session.set_denormal_as_zero"]
)
def test_warns_of_a_promise_that_it_does_not_keep(name):
    options = frit.SessionOptions()
    if "." in name:
        options.add_session_config_entry(name, "1")
    else:
        setattr(options, name, "optimised.onnx")
    with pytest.warns(UserWarning, match=f"{name.removeprefix('session.')} is ignored") as caught:
        frit.InferenceSession(PAIR, options)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_profile_that_was_asked_for_is_not_passed_over():
    with pytest.warns(UserWarning, match="no profile is written"):
        session = frit.InferenceSession(PAIR, frit.SessionOptions(enable_profiling=True))
    with pytest.raises(frit.Error, match="no profile"):
        session.end_profiling()


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (frit.SessionOptions, "add_initializer"),
        (frit.SessionOptions, "register_custom_ops_library"),
        (frit.RunOptions, "add_active_adapter"),
        (lambda: load(frit), "run_with_ortvaluevector"),
    ],
)
def test_a_call_that_cannot_be_honoured_says_so(owner, name):
    with pytest.raises(frit.Error, match=rf"lacks ONNX Runtime's \w+\.{name}; "):
        getattr(owner(), name)("anything")
