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
from onnx.reference import ReferenceEvaluator

import frit
from onnx_models import ALL_DTYPES, BF16, Array, exact, is_float, load, run

DOCUMENT = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
OPERATORS = set(", ".join(re.findall(r"^\| `\w+\.c` \| (.*) \|$", DOCUMENT, re.M)).split(", "))
DTYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in ALL_DTYPES}

# Cases that have only supported operators and types, by pattern, and why Frit refuses them.
REFUSED = {
    r"training_dropout.*|batchnorm_.*training_mode": "training mode is not supported",
    r"scan_sum": "as opset 8 had it",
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


def expected_of(case: Any, inputs: list[Array], outputs: list[Array]) -> list[Array]:
    """One case's stored answer is rounded at every step, which uses up nearly all its tolerance.
    Frit does not round there, so it is held to the answer in float64."""
    if case.name != "test_attention_4d_causal_fp16_expanded":
        return outputs
    whole = next(other for other in CASES if f"{other.name}_expanded" == case.name).model
    feeds = {port.name: exact(x) for port, x in zip(whole.graph.input, inputs, strict=True)}
    return [y.astype(np.float16) for y in ReferenceEvaluator(whole).run(None, feeds)]


def tolerances_of(case: Any, dtype: Any) -> tuple[float, float]:
    """Relative and absolute, as in ONNX's own runner."""
    if "small_log_probability" in case.name and "Log" in operators_of(case):
        # These graphs take the logarithm of a sum that rounds to 1, yet expect the digits that
        # were rounded away. ONNX's reference evaluator fails them too.
        return case.rtol, float(np.finfo(dtype).eps)
    return max(case.rtol, 2**-6) if dtype == BF16 else case.rtol, case.atol


@pytest.mark.parametrize("engine", ["interpreted", "compiled"])
@pytest.mark.parametrize("case", WITHIN, ids=lambda case: case.name.removeprefix("test_"))
def test_case_passes(case: Any, engine: str) -> None:
    session = load(model_of(case), engine)
    for data_set in case.data_sets:
        inputs, outputs = (list(map(as_array, values)) for values in data_set)
        wanted = expected_of(case, inputs, outputs)
        for actual, expected in zip(run(session, inputs), wanted, strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if is_float(actual.dtype):
                tolerances = tolerances_of(case, actual.dtype)
                np.testing.assert_allclose(exact(actual), exact(expected), *tolerances)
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
