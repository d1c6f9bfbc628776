"""Finding the first node that differs from the reference, and the first NaN."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import frit
from commands import command, command_json, finished
from onnx_models import parse
from text_models import SUM_AND_PRODUCT, serialize

X = np.linspace(0.1, 0.9, 8, dtype=np.float32)
CANCELLING = """
    cancelling (float[8] x, float big) => (float[8] y) {
        [before] a = Sqrt(x)
        [up] b = Add(a, big)
        [down] c = Sub(b, big)
        [after] y = Exp(c)
    }"""
ROOTS = """
    roots (float[2, 4] x) => (float[2, 4] y) {
        [shift] a = Neg(x)
        [root] b = Sqrt(a)
        [flags] bad = IsNaN(b)
        [repair] y = Where(bad, x, b)
    }"""


def with_weights(text, **weights):
    model = parse(text)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(value), name))
    return model.SerializeToString()


def test_a_sound_model_has_no_finding():
    report = frit.check(serialize(CANCELLING), {"x": X, "big": 1.0})
    assert (report["reference"], report["values"]) == ("interpreter", 4)
    assert report["difference"] is None and report["nan"] is None
    assert [(output["name"], output["agrees"]) for output in report["outputs"]] == [("y", True)]
    assert 0 < report["largest_tolerated"]["error"] < 1e-6


def test_cancellation_is_found_at_the_node_where_it_shows():
    report = frit.check(serialize(CANCELLING), {"x": X, "big": 1e8})
    found = report["difference"]
    assert (found["node"], found["operator"], found["value"]) == ("down", "Sub", "c")
    assert found["found"] == "0"
    assert float(found["expected"]) == pytest.approx(X[found["index"][0]] ** 0.5)
    assert not found["only_fused"] and not report["outputs"][0]["agrees"]


def test_the_tolerance_can_be_chosen():
    feed = {"x": X, "big": 1e3}
    assert frit.check(serialize(CANCELLING), feed)["difference"] is None
    assert frit.check(serialize(CANCELLING), feed, tolerance=1e-6)["difference"]["node"] == "down"
    with pytest.raises(frit.Error, match="tolerance"):
        frit.check(serialize(CANCELLING), feed, tolerance=-1)


def test_a_difference_that_only_the_real_program_has_is_narrowed_down():
    model = """
        g (float[8] x) => (float[8] y) {
            [first] a = Neg(x)
            [grow] b = Exp(a)
            [root] c = Sqrt(b)
            [wave] d = Cos(c)
            [last] y = Abs(d)
        }"""

    def wrong(graph):
        """Like a fault of fusion, it goes away when every value is an output."""
        if len(graph.outputs) < 3:
            (root,) = [node for node in graph.nodes if node.name == "root"]
            root.connect(0, graph.inputs[0])

    found = frit.check(serialize(model), {"x": X}, passes=[wrong])["difference"]
    assert (found["node"], found["only_fused"]) == ("root", True)


@pytest.mark.processor_only
def test_reduced_precision_is_compared_with_full_precision():
    w = np.ones((64, 64))
    w[::2] = -1
    model = with_weights(
        """
        g (float[64, 64] x) => (float[64, 64] y) {
            [mild] a = MatMul(x, eye)
            [harsh] b = MatMul(x, w)
            [both] y = Mul(a, b)
        }""",
        w=w,
        eye=np.eye(64),
    )
    feed = {"x": np.tile(np.float32([1000, 1000.5]), (64, 32))}
    report = frit.check(model, feed, precision="bf16")
    assert report["reference"] == "full precision"
    rounds = not frit.InferenceSession(model, precision="bf16").run(None, feed)[0].any()
    assert (report["difference"] or {}).get("node") == ("harsh" if rounds else None)
    assert frit.check(model, feed, precision="bf16", exact_nodes=["harsh"])["difference"] is None


def test_the_first_nan_is_found_even_if_no_output_has_it():
    x = -np.ones((2, 4), np.float32)
    x[1, 2] = 1
    report = frit.check(serialize(ROOTS), {"x": x})
    assert report["difference"] is None
    assert (report["nan"]["node"], report["nan"]["index"]) == ("root", [1, 2])
    assert report["nan"]["in_reference"]
    x[0, 3] = np.nan
    nan = frit.check(serialize(ROOTS), {"x": x})["nan"]
    assert (nan["node"], nan["value"], nan["index"]) == (None, "x", [0, 3])


SOUND = {
    "random": ("(float[8] x) => (float[8] y) { r = RandomUniformLike(x)\n y = Add(x, r) }", X),
    "measured": ("(float[8] x) => (int64[1, n] y, int64[1, n] y) { y = NonZero(x) }", X),
    "empty": ("(float[n] x) => (float[n] y) { y = Exp(x) }", X[:0]),
    "sequence": ("(float[8] x) => (seq(float[8]) y) { e = Exp(x)\n y = SequenceConstruct(e) }", X),
    "any rank": ("(float[] x) => (float[] y) { e = Exp(x)\n y = Transpose(e) }", X),
    "wide": ("(float16[2] x) => (float16[2] y) { a = Mul(x, x)\n y = Sqrt(a) }", [1, 1000]),
}


@pytest.mark.parametrize("case", SOUND)
def test_no_false_finding(case):
    model, x = SOUND[case]
    report = frit.check(serialize(f"g {model}"), {"x": x})
    assert report["values"] > 0 and report["difference"] is None and report["nan"] is None


@pytest.mark.processor_only
def test_the_commands_status_says_whether_it_found_something(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, model in [("pair", SUM_AND_PRODUCT), ("bad", CANCELLING), ("roots", ROOTS)]:
        Path(f"{name}.onnx").write_bytes(serialize(model))
    np.save("big.npy", np.float32(1e8))
    assert "no node differs\nno NaN\n" in command("check pair.onnx")
    report = finished("check bad.onnx -i big=big.npy", status=1).stdout
    assert b'first difference: node "down" (Sub)' in report
    assert b'first NaN: node "root" (Sqrt)' in finished("check roots.onnx", status=1).stdout
    command("compile bad.onnx -o bad.frit")
    assert command_json("check bad.frit -i big=big.npy", status=1)["difference"]["node"] == "down"
    assert "above 0" in command("check pair.onnx --tolerance none", status=2)
