"""The inline functions and conversions, compiled for each target, against the C library.

As a program it prints the worst errors over every STEP-th float, so 1 tries them all:
python tests/python/test_math.py STEP [FUNCTION...]
"""

import math
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

import frit
from bounded import distance
from conftest import runnable_targets
from graph_generator import erf

FUNCTIONS = {
    "Exp": (np.exp, 0, math.inf),
    "Log": (np.log, -math.inf, math.inf),
    "Tanh": (np.tanh, -1, 1),
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 0, 1),
    "Erf": (erf, -1, 1),
    "Sin": (np.sin, -1, 1),
    "Cos": (np.cos, -1, 1),
    "Atan": (np.arctan, -math.pi / 2, math.pi / 2),
    "Asin": (np.arcsin, -math.pi / 2, math.pi / 2),
    "Acos": (np.arccos, 0, math.pi),
    "Tan": (np.tan, -math.inf, math.inf),
    "Sinh": (np.sinh, -math.inf, math.inf),
    "Cosh": (np.cosh, 1, math.inf),
    "Asinh": (np.arcsinh, -math.inf, math.inf),
    "Acosh": (np.arccosh, 0, math.inf),
    "Atanh": (np.arctanh, -math.inf, math.inf),
    "Expm1": (np.expm1, -1, math.inf),
    "Log1p": (np.log1p, -math.inf, math.inf),
}
NARROW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
SPECIALS = np.float32([0, -0.0, 1e-45, 1, 1e4, -1e4, 3.4028235e38, np.inf, -np.inf, np.nan])


def compile_unary(op, target, source="float", result="float"):
    header = '<ir_version: 10, opset_import: ["": 29]>'
    model = onnx.parser.parse_model(
        f"{header} g ({source}[n] x) => ({result}[n] y) {{ y = {op}(x) }}"
    )
    session = frit.InferenceSession(model.SerializeToString(), target=target)
    return lambda x: session.run(None, {"x": x})[0]


def floats(step, chunk=1 << 17):
    yield SPECIALS
    for first in range(0, 1 << 32, step * chunk):
        bits = np.arange(first, min(first + step * chunk, 1 << 32), step)
        yield bits.astype(np.uint32).view(np.float32)


def ulp_errors(found, exact):
    """Infinity counts as the float after the largest, and a zero of the wrong sign as far off."""
    found, exact = (np.clip(x.astype(np.float64), -(2.0**128), 2.0**128) for x in (found, exact))
    exponent = np.frexp(np.clip(np.abs(exact), 2.0**-126, 2.0**127))[1]
    wrong_sign = (np.signbit(found) != np.signbit(exact)) & ~np.isnan(exact)
    return np.where(wrong_sign, np.inf, np.ldexp(distance(found, exact), 24 - exponent))


def worst_errors(op, targets, step):
    """For each target, the largest error in ULP and its argument."""
    function, lowest, highest = FUNCTIONS[op]
    compiled = {target: compile_unary(op, target) for target in targets}
    worst = dict.fromkeys(targets, (0.0, 0.0))
    with np.errstate(all="ignore"):
        for x in floats(step):
            exact = function(x.astype(np.float64))
            for target, run in compiled.items():
                found = run(x)
                errors = ulp_errors(found, exact)
                errors[(found < lowest) | (found > highest)] = np.inf
                worst[target] = max(worst[target], (float(errors.max()), float(x[errors.argmax()])))
    return worst


@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_are_within_4_ulp(op, target):
    error, x = worst_errors(op, [target], step=4099)[target]
    assert error <= 4, f"at {x!r}"


@pytest.mark.parametrize("op", ["Exp", "Tanh", "Sigmoid"])
def test_f64_functions_are_within_4_ulp(op, target):
    random = np.random.default_rng(0)
    sizes = np.concatenate([random.uniform(0, 760, 50000), 2 ** random.uniform(-60, 5, 200000)])
    x = np.concatenate([SPECIALS, [5e-324, 1e308, -1e308, 709.78], sizes, -sizes])
    found = compile_unary(op, target, "double", "double")(x)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[op][0](x.astype(np.longdouble)).astype(np.float64)
        close = abs(found - exact) <= 4 * np.spacing(abs(exact))
    ordinary = np.isfinite(exact) & (abs(x) > 0)
    assert close[ordinary].all(), x[ordinary & ~close]
    assert_same_values(found[~ordinary], exact[~ordinary])


def test_pow_is_within_4_ulp(target):
    graph = frit.Graph()
    graph.output("z", graph.input("x", np.float32, ["n"]) ** graph.input("y", np.float32, ["n"]))
    session = frit.InferenceSession(graph, target=target)
    edges = np.float32([*SPECIALS, -1, 0.5, -0.5, 2, -2, 3, -3, 2**24 - 1, 1 - 2**-24, 1 + 2**-23])
    bases = np.concatenate([edges, *floats(40009)])
    with np.errstate(all="ignore"):
        reach = np.random.default_rng(0).uniform(-155, 130, len(bases)) / np.log2(abs(bases))
        grid = [each.ravel() for each in np.meshgrid(edges, edges)]
        for x, y in [grid, (bases, np.float32(reach)), (bases, np.float32(reach.round()))]:
            (found,) = session.run(None, {"x": x, "y": y})
            errors = ulp_errors(found, np.power(x.astype(np.float64), y.astype(np.float64)))
            assert errors.max() <= 4, (x[errors.argmax()], y[errors.argmax()])


@pytest.mark.parametrize("op", ["Exp", "Sigmoid"])
def test_masked_scores_give_zero(op, target):
    assert not compile_unary(op, target)(np.float32([-105, -1e4, -1e9, -3.4e38, -np.inf])).any()


def assert_same_values(found, wanted):
    numbers = ~np.isnan(wanted.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(found.astype(np.float32)), ~numbers)
    bits = f"u{wanted.itemsize}"
    np.testing.assert_array_equal(found[numbers].view(bits), wanted[numbers].view(bits))


@pytest.mark.parametrize("name", NARROW)
def test_narrow_floats_convert_exactly(name, target):
    code = getattr(onnx.TensorProto, name.upper())
    widen = compile_unary("Cast <to = 1>", target, source=name)
    narrow = compile_unary(f"Cast <to = {code}>", target, result=name)
    every = np.arange(1 << 16).astype(np.uint16).view(NARROW[name])
    with np.errstate(all="ignore"):
        wide = every.astype(np.float32)
        assert_same_values(widen(every), wide)
        ties = wide[:-1] / 2 + wide[1:] / 2
        for x in [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), *floats(4099)]:
            assert_same_values(narrow(x), x.astype(NARROW[name]))


if __name__ == "__main__":
    for op in sys.argv[2:] or FUNCTIONS:
        for target, (error, x) in worst_errors(op, runnable_targets(), int(sys.argv[1])).items():
            print(f"{op:8} {target:10} {error:.2f} ULP at {x!r}", flush=True)
