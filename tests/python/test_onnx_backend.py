"""ONNX's own node tests. Those within docs/operators.md pass, and all others are refused."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import frit
from onnx_models import ALL_DTYPES, TOLERANCES, Array, exact, is_float, load, run

DOCUMENT = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
OPERATORS = set(", ".join(re.findall(r"^\| `\w+\.c` \| (.*) \|$", DOCUMENT, re.M)).split(", "))
DTYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in ALL_DTYPES}

# Cases that have only supported operators and types, by pattern, and why Frit refuses them.
REFUSED = {
    r"training_dropout.*|batchnorm_.*training_mode": "training mode is not supported",
    r"scatter.*mean.*": 'there is no reduction "mean"',
}


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def operators_of(case: Any) -> set[str]:
    nodes = [node for graph in graphs_in(case.model.graph) for node in graph.node]
    return {f"{node.domain}.{node.op_type}".lstrip(".") for node in nodes}


def refusal_of(case: Any) -> str | None:
    """What the error says, if the case is beyond Frit."""
    if not operators_of(case) <= OPERATORS:
        return "unsupported operators|uses opset"
    ports = [*case.model.graph.input, *case.model.graph.output]
    if any(port.type.tensor_type.elem_type not in DTYPES for port in ports):
        return "unsupported type"
    reasons = (why for names, why in REFUSED.items() if re.fullmatch(f"test_({names})", case.name))
    return next(reasons, None)


with warnings.catch_warnings(action="ignore"):
    CASES = collect_testcases()
WITHIN = [case for case in CASES if not refusal_of(case)]


def as_array(value: Any) -> Array:
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def model_of(case: Any) -> onnx.ModelProto:
    """A case names the opset that last changed its operator, which may be older than any in use."""
    for opset in case.model.opset_import:
        if not opset.domain:
            opset.version = max(opset.version, 7)
    model: onnx.ModelProto = case.model
    return model


@pytest.mark.parametrize("engine", ["interpreted", "compiled"])
@pytest.mark.parametrize("case", WITHIN, ids=lambda case: case.name.removeprefix("test_"))
def test_case_passes(case: Any, engine: str) -> None:
    session = load(model_of(case), engine)
    for inputs, outputs in case.data_sets:
        results = run(session, list(map(as_array, inputs)))
        for actual, expected in zip(results, map(as_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if is_float(actual.dtype):
                relative = max(case.rtol, TOLERANCES[actual.dtype.name])
                np.testing.assert_allclose(exact(actual), exact(expected), relative, case.atol)
            else:
                np.testing.assert_array_equal(actual, expected)


def test_all_other_cases_are_refused() -> None:
    for case in CASES:
        if reason := refusal_of(case):
            with pytest.raises(frit.Error, match=reason):
                session = load(model_of(case), "interpreted")
                run(session, list(map(as_array, case.data_sets[0][0])))


def test_every_operator_has_a_passing_case() -> None:
    assert set().union(*map(operators_of, WITHIN)) == OPERATORS
