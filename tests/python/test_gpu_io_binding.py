"""OrtValue and IOBinding with tensors on a GPU."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit
import simulator
from frit import OrtValue
from text_models import SUM_AND_PRODUCT, serialize

MODEL = serialize(SUM_AND_PRODUCT)
X = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(scope="module")
def session():
    return frit.InferenceSession(MODEL, providers=["CUDAExecutionProvider"])


def on_gpu(array):
    return OrtValue.ortvalue_from_numpy(array, "cuda", 0)


@pytest.mark.parametrize("array", [X, X.T, X[:0], np.array(3)])
def test_a_value_goes_there_and_back(array):
    value = on_gpu(array)
    assert (value.device_name(), value.shape()) == ("cuda", list(array.shape))
    assert value.__dlpack_device__() == (2, 0)
    assert_array_equal(value.numpy(), array, strict=True)


def test_updates_cross_in_every_direction():
    first, second = on_gpu(X), OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda")
    shared, host = OrtValue.from_dlpack(second), OrtValue.ortvalue_from_numpy(X * 0)
    assert shared.data_ptr() == second.data_ptr()
    first.update_inplace(X + 1)
    second.update_inplace(first)
    host.update_inplace(shared)
    assert_array_equal(host.numpy(), X + 1)


def test_run_gives_host_memory_for_values_on_the_gpu(session):
    feed = {"x": on_gpu(X), "w": X}
    (total,) = session.run(["sum"], feed)
    assert isinstance(total, np.ndarray)
    assert_array_equal(total, 2 * X)
    (value,) = session.run_with_ort_values(["sum"], feed | {"w": on_gpu(X)})
    assert value.device_name() == "cpu"
    assert_array_equal(value.numpy(), 2 * X)


@pytest.mark.parametrize("input_side", ["cpu", "cuda"])
def test_each_output_is_allocated_where_it_is_bound(session, input_side):
    binding, x = session.io_binding(), OrtValue.ortvalue_from_numpy(X.copy(), input_side)
    binding.bind_ortvalue_input("x", x)
    binding.bind_cpu_input("w", X)
    binding.bind_output("sum", "cuda")
    binding.bind_output("product")
    for turn in range(3):
        x.update_inplace(X + turn)
        session.run_with_iobinding(binding)
        assert [value.device_name() for value in binding.get_outputs()] == ["cuda", "cpu"]
        assert_array_equal(binding.copy_outputs_to_cpu(), [2 * X + turn, (X + turn) * X])


@simulator.needed
def test_bound_addresses_are_used_with_no_copy(session):
    values = {name: on_gpu(X) for name in ("x", "w", "sum", "product")}
    binding = session.io_binding()
    for name, value in values.items():
        bind = binding.bind_input if name in ("x", "w") else binding.bind_output
        bind(name, "cuda", 0, np.float32, X.shape, value.data_ptr())
    session.run_with_iobinding(binding)
    values["w"].update_inplace(X + 1)
    with simulator.counting() as counted:
        session.run_with_iobinding(binding)
    assert (counted["copies"], counted["allocations"]) == (0, 0) and counted["waits"]
    assert_array_equal([values["sum"].numpy(), values["product"].numpy()], [2 * X + 1, X * (X + 1)])


@simulator.needed
def test_a_value_frees_its_memory():
    on_gpu(X)
    gc.collect()
    with simulator.counting() as counted:
        on_gpu(X)
    assert (counted["allocations"], counted["live_allocations"]) == (1, 0)


def test_what_a_gpu_cannot_honour(session):
    with pytest.raises(frit.Error, match="runs on cuda:0"):
        session.io_binding().bind_output("sum", "cuda", 1)
    with pytest.raises(frit.Error, match="cannot move from cuda:0 to cpu"):
        session.set_providers(["CPUExecutionProvider"])
    with pytest.raises(frit.Error, match="on cuda:0, but the session runs on the processor"):
        frit.InferenceSession(MODEL, device="cpu").run(None, {"x": on_gpu(X), "w": X})
    with pytest.warns(UserWarning, match="user_compute_stream is ignored"):
        provider = "CUDAExecutionProvider", {"user_compute_stream": "4096"}
        frit.InferenceSession(MODEL, providers=[provider])
