"""Running .frit files on libfrit-runtime, which has no binding of its own."""

import ctypes
import os
import subprocess
import tempfile
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from onnx import helper

import frit
from frit._settings import Settings, _Tensor

COMMAND = Path(frit.__file__).with_name("frit")
LIBRARY = next(Path(frit.get_library()).resolve().parent.rglob("libfrit-runtime.so*"))

# It binds its own names, though the full library in this process has the same.
_c = ctypes.CDLL(str(LIBRARY), os.RTLD_DEEPBIND)
for _name, _result, *_arguments in [
    ("frit_session_new", c_void_p),
    ("frit_session_free", None, c_void_p),
    ("frit_session_load", c_void_p, c_void_p, c_char_p, c_void_p, c_void_p),
    ("frit_session_load_bytes", c_void_p, c_void_p, c_char_p, c_size_t, c_void_p, c_void_p),
    ("frit_model_output_count", c_int, c_void_p),
    ("frit_run", c_void_p, c_void_p, POINTER(_Tensor), c_int, POINTER(_Tensor), c_int),
    ("frit_tensor_free", None, POINTER(_Tensor)),
    ("frit_error_message", c_char_p, c_void_p),
    ("frit_error_free", None, c_void_p),
]:
    getattr(_c, _name).restype, getattr(_c, _name).argtypes = _result, _arguments


def command(*arguments, status=0, **options):
    """Gives standard output, or standard error after a failure."""
    done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def _check(error):
    if error:
        message = _c.frit_error_message(error).decode()
        _c.frit_error_free(error)
        raise frit.Error(message)


def _lend(name, array):
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return _Tensor(dtype, array.ndim, array.shape, array.ctypes.data, name=name.encode())


def _take(tensor):
    array = np.empty(tensor.shape[: tensor.rank], helper.tensor_dtype_to_np_dtype(tensor.dtype))
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    _c.frit_tensor_free(tensor)
    return array


class Runtime:
    """A model from a path or bytes."""

    def __init__(self, source, **options):
        session, self._model = _c.frit_session_new(), c_void_p()
        weakref.finalize(self, _c.frit_session_free, session)
        with Settings([]) as settings:
            settings.set_options(None, **options)
            rest = settings.pointer, byref(self._model)
            if isinstance(source, bytes):
                _check(_c.frit_session_load_bytes(session, source, len(source), *rest))
            else:
                _check(_c.frit_session_load(session, os.fsencode(source), *rest))

    def run(self, names, feed):
        arrays = {name: np.asarray(value, order="C") for name, value in feed.items()}
        inputs = (_Tensor * len(arrays))(*(_lend(*pair) for pair in arrays.items()))
        count = len(names) if names else _c.frit_model_output_count(self._model)
        outputs = (_Tensor * count)(*(_Tensor(name=name.encode()) for name in names or ()))
        _check(_c.frit_run(self._model, inputs, len(inputs), outputs, count))
        return [_take(tensor) for tensor in outputs]


class DeployedSession(frit.InferenceSession):
    """For packages that expect ONNX Runtime. The full library only describes the model."""

    def __init__(self, path, *arguments, **options):
        with tempfile.TemporaryDirectory() as folder:
            compiled = Path(folder, "model.frit")
            command("compile", path, "-o", compiled)
            super().__init__(compiled, *arguments, **options)
            self._runtime = Runtime(compiled)

    def run(self, names, feed, _run_options=None):
        return self._runtime.run(names, feed)
