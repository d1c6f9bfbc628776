"""Small ONNX models, and running them on each of Frit's engines."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import frit
from conftest import RUNNABLE

Array = NDArray[Any]
Model = onnx.ModelProto

BF16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float64, np.float16, BF16]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = SIGNED + UNSIGNED
NUMBERS = FLOATS + INTEGERS
WIDE_NUMBERS = [*FLOATS, np.int32, np.int64, np.uint32, np.uint64]
ALL_DTYPES = [*NUMBERS, np.bool_]

# Around the widths of AVX2 and AVX-512 vectors.
LENGTHS = [0, 1, 7, 8, 15, 16, 17, 33, 67]

ENGINES: dict[str, dict[str, Any]] = {"interpreted": {"interpret": True}, "compiled": {}}
if "x86-64-v4" in RUNNABLE:
    ENGINES["avx2"] = {"target": "x86-64-v3"}

# One step of the narrow types, and a few of the wide ones.
TOLERANCES = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2e-6, "float64": 1e-13}


def name_of(dtype: Any) -> str:
    return str(np.dtype(dtype).name)


def is_float(dtype: Any) -> bool:
    return name_of(dtype) in TOLERANCES


def sample(dtype: Any, *shape: int, seed: int = 0) -> Array:
    """Floats near zero, or integers from the whole range of the type."""
    random = np.random.default_rng([seed, *shape])
    if is_float(dtype):
        return np.asarray(2 * random.standard_normal(shape)).astype(dtype)
    if np.dtype(dtype) == np.bool_:
        return np.asarray(random.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def exact(array: Array) -> Array:
    """The values in the type that references compute in."""
    return array.astype(np.float64) if is_float(array.dtype) else array


def assert_agrees(actual: Array, expected: Any, dtype: Any = None, scale: float = 1) -> None:
    """Floats may differ by their type's tolerance, relative to their size plus `scale`."""
    expected = np.asarray(expected)
    with np.errstate(all="ignore"):
        expected = expected.astype(dtype or expected.dtype)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if is_float(actual.dtype):
        tolerance = TOLERANCES[actual.dtype.name]
        np.testing.assert_allclose(exact(actual), exact(expected), tolerance, tolerance * scale)
    else:
        np.testing.assert_array_equal(actual, expected)


def parse(graph: str, opset: int = 21) -> Model:
    header = f'<ir_version: 10, opset_import: ["": {opset}, "frit": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header}\n{graph}")


@dataclass
class Fixed:
    """An input that is an initializer of the model."""

    value: Any


def one_node(
    op: str,
    inputs: Sequence[Array | Fixed | None],
    *,
    symbolic: bool = False,
    outputs: int = 1,
    opset: int = 23,
    **attributes: Any,
) -> Model:
    """A model for inputs like these. If `symbolic`, each of their axes has a size of its own."""
    names, ports, weights = [], [], []
    for number, given in enumerate(inputs):
        name = "" if given is None else f"x{number}"
        names.append(name)
        if isinstance(given, Fixed):
            weights.append(numpy_helper.from_array(np.asarray(given.value), name))
        elif given is not None:
            shape = [f"{name}_{axis}" for axis in range(given.ndim)] if symbolic else given.shape
            dtype = helper.np_dtype_to_tensor_dtype(given.dtype)
            ports.append(helper.make_tensor_value_info(name, dtype, shape))
    domain, _, op = op.rpartition(".")
    results = [f"y{number}" for number in range(outputs)]
    node = helper.make_node(op, names, results, "it", domain=domain, **attributes)
    ends = [helper.make_empty_tensor_value_info(name) for name in results]
    versions = {"": opset, "frit": 1, "com.microsoft": 1}
    imports = [helper.make_opsetid(name, version) for name, version in versions.items()]
    graph = helper.make_graph([node], "one_node", ports, ends, weights)
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def load(model: Model, engine: str = "compiled") -> frit.InferenceSession:
    return frit.InferenceSession(model.SerializeToString(), **ENGINES[engine])


def sessions(model: Model) -> Iterator[frit.InferenceSession]:
    return (load(model, engine) for engine in ENGINES)


def run(session: Any, inputs: Sequence[Any]) -> list[Array]:
    arrays = [given for given in inputs if given is not None and not isinstance(given, Fixed)]
    names = [port.name for port in session.get_inputs()]
    outputs = list(session.run(None, dict(zip(names, arrays, strict=True))))
    if isinstance(session, frit.InferenceSession):
        session.verify()
    return outputs


def run_peer(model: Model, inputs: Sequence[Any]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return run(onnxruntime.InferenceSession(model.SerializeToString(), options), inputs)


def check(model: Model, inputs: Sequence[Any], expected: Sequence[Any], scale: float = 1) -> None:
    """Every engine gives the expected outputs."""
    for session in sessions(model):
        for actual, wanted in zip(run(session, inputs), expected, strict=True):
            assert_agrees(actual, wanted, scale=scale)


def check_with_peer(model: Model, inputs: Sequence[Any]) -> None:
    check(model, inputs, run_peer(model, inputs))


def check_refused(model: Model, inputs: Sequence[Any], message: str) -> None:
    """Every engine fails, when compiling or when running."""
    for engine in ENGINES:
        with pytest.raises(frit.Error, match=message):
            run(load(model, engine), inputs)


def check_lengths(
    op: str,
    inputs_of: Callable[[int], Sequence[Any]],
    reference: Callable[..., Any],
    *,
    dtype: Any = None,
    scale: float = 1,
    lengths: Sequence[int] = LENGTHS,
    **options: Any,
) -> None:
    """An operator agrees with NumPy at each length: on every engine with symbolic sizes, and
    compiled for static ones. The result has `dtype`, by default that of the first input."""
    example = inputs_of(lengths[-1])
    general = list(sessions(one_node(op, example, symbolic=True, **options)))
    for length in lengths:
        inputs = inputs_of(length)
        arrays = [exact(given) for given in inputs if isinstance(given, np.ndarray)]
        with np.errstate(all="ignore"):
            expected = reference(*arrays)
        static = example[0].dtype == np.float32 or length in (1, 17)
        for session in general + ([load(one_node(op, inputs, **options))] if static else []):
            assert_agrees(run(session, inputs)[0], expected, dtype or example[0].dtype, scale)


def over_dtypes(table: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Parameters for each dtype of each row, where rows begin with an operator and its dtypes."""
    return [
        pytest.param(op, dtype, *rest, id=f"{op}-{name_of(dtype)}")
        for op, dtypes, *rest in table
        for dtype in dtypes
    ]
