"""The forms of input that `run` reads, and what it says about the others."""

import ctypes
import pickle

import ml_dtypes
import numpy as np
import pytest

import frit
from text_models import DTYPES, SUM_AND_PRODUCT, identity, serialize

X = np.arange(24, dtype=np.float32).reshape(4, 6)


def copy_through(value, element_type="float", rank=2):
    return frit.InferenceSession(serialize(identity(element_type, rank))).run(None, {"x": value})[0]


class Exporter:
    """Speaks only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class PatchedExporter(OldExporter):
    """Changes one byte of the tensor, to describe what NumPy cannot."""

    DEVICE_TYPE, TYPE_CODE = 8, 20

    def __init__(self, array, offset, value):
        self.array, self.offset, self.value = array, offset, value

    def __dlpack__(self, stream=None):
        capsule = super().__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(address + self.offset).value = self.value
        return capsule


@pytest.mark.parametrize(("element_type", "dtype"), DTYPES.items())
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 5)])
def test_every_dtype(element_type, dtype, shape):
    session = frit.InferenceSession(serialize(identity(element_type, len(shape))))
    assert session.get_inputs()[0].type == f"tensor({element_type})"
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    for value in (x, x.tolist()) if x.size else (x,):
        (y,) = session.run(None, {"x": value})
        np.testing.assert_array_equal(y, x, strict=True)
        assert y.flags.writeable and not np.shares_memory(x, y)


@pytest.mark.parametrize(
    "x",
    [
        pytest.param(X.T, id="transposed"),
        pytest.param(X[::-1, ::-2], id="reversed"),
        pytest.param(X[1:, 1:4], id="window"),
        pytest.param(np.broadcast_to(X[0], (3, 6)), id="broadcast and read-only"),
        pytest.param(np.broadcast_to(X[:, :1], (4, 6)), id="broadcast along rows"),
        pytest.param(X.astype(">f4"), id="big-endian"),
        pytest.param(
            np.frombuffer(b"." + X.tobytes(), "f4", offset=1).reshape(4, 6), id="unaligned"
        ),
        pytest.param(np.rec.fromarrays([X, X.astype("u1")])["f0"], id="field of records"),
        pytest.param(pickle.loads(pickle.dumps(X)), id="unpickled"),
        pytest.param(memoryview(X), id="buffer"),
    ],
)
def test_any_layout(x):
    np.testing.assert_array_equal(copy_through(x), x)


def test_long_long_is_int64():
    assert copy_through(np.array([1 << 60], np.longlong), "int64", 1) == [1 << 60]


def test_numpy_scalars_keep_their_dtype():
    assert copy_through(np.float32(2), rank=0) == 2
    with pytest.raises(frit.Error, match="f64"):
        copy_through(np.float64(2), rank=0)


@pytest.mark.parametrize("exporter", [Exporter, OldExporter])
@pytest.mark.parametrize("x", [X, X.T, X[1:, ::-2], X[:0]])
def test_dlpack(exporter, x):
    np.testing.assert_array_equal(copy_through(exporter(x)), x, strict=True)


def test_dlpack_bf16():
    x = X.astype(ml_dtypes.bfloat16)
    exporter = PatchedExporter(x.view(np.uint16), PatchedExporter.TYPE_CODE, 4)
    np.testing.assert_array_equal(copy_through(exporter, "bfloat16"), x, strict=True)


@pytest.mark.parametrize(
    ("value", "element_type", "message"),
    [
        ([[1.5]], "int64", "cannot represent"),
        ([[2]], "bool", "cannot represent"),
        ([[300]], "uint8", "uint8"),
        ([[1], [2, 3]], "float", "cannot be read"),
        ([["1"]], "float", "not real numbers"),
        ([[None]], "float", "not real numbers"),
        (None, "float", "object"),
        (X.astype(np.complex64), "float", "complex64"),
        (np.zeros((1,) * 17, np.float32), "float", "rank 17"),
        (Exporter(X.astype(np.complex64)), "float", "DLPack type"),
        (PatchedExporter(X, PatchedExporter.DEVICE_TYPE, 2), "float", "host memory"),
    ],
)
def test_refuses_what_is_no_tensor(value, element_type, message):
    with pytest.raises(frit.Error, match=rf'input "x".*{message}.*tensor\({element_type}\)'):
        copy_through(value, element_type)


ROWS = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("feed", "mentions"),
    [
        ({"x": ROWS}, ['"w"', "f32[batch,3]"]),
        ({"x": ROWS, "weights": ROWS}, ['"weights"', '"w"']),
        ({"x": ROWS, "w": ROWS, "extra": [1]}, ['"extra"', '"x"', '"w"']),
        ({"x": ROWS, "w": ROWS.astype(np.float64)}, ['"w"', "f64", "f32[batch,3]"]),
        ({"x": ROWS, "w": ROWS.T}, ['"w"', "f32[3,2]", "f32[batch,3]"]),
        ({"x": ROWS, "w": ROWS[0]}, ['"w"', "f32[3]", "f32[batch,3]"]),
        ({"x": ROWS, "w": np.zeros((5, 3), np.float32)}, ["batch", "2", "5"]),
    ],
)
def test_errors_say_what_the_model_expects(feed, mentions):
    with pytest.raises(frit.Error) as raised:
        frit.InferenceSession(serialize(SUM_AND_PRODUCT)).run(None, feed)
    for text in mentions:
        assert text in str(raised.value)
