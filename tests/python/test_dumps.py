"""Dumps of each stage, assembly, and intermediates by name."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import frit
from commands import command, command_json
from onnx_models import parse
from text_models import serialize

X = np.linspace(-1, 1, 3 * 64, dtype=np.float32).reshape(3, 64)
W = np.random.default_rng(0).standard_normal((64, 512)).astype(np.float32)
BRANCHING = """
    branching (bool c, float[4] x) => (float[4] y) {
        [choice] y = If(c) <
            then_branch = a () => (float[4] up) { inner = Exp(x)\n up = Neg(inner) },
            else_branch = b () => (float[4] down) { down = Neg(x) }>
    }"""


def layer():
    model = parse("""
        layer (float[rows, 64] x) => (float[rows, 256] y) {
            [dense] h = MatMul(x, w)
            [same] copy = Identity(h)
            [halves] left, right = Split<axis = 1, num_outputs = 2>(copy)
            [unused] spare = Abs(right)
            [squash] y = Tanh(left)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    return model.SerializeToString()


def test_intermediates_come_by_the_name_of_a_value_or_a_node():
    names = ["h", "same", "halves:1", "spare", "w", "x"]
    session = frit.InferenceSession(layer(), extra_outputs=[*names, "y", "h"])
    assert [port.name for port in session.get_outputs()] == ["y", *names]
    h = X.astype(np.float64) @ W
    expected = [np.tanh(h[:, :256]), h, h, h[:, 256:], np.abs(h[:, 256:]), W, X]
    for found, right in zip(session.run(None, {"x": X}), expected, strict=True):
        np.testing.assert_allclose(found, right, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (layer(), "nothing", 'no value or node "nothing"'),
        (layer(), "halves:x", 'no value or node "halves:x"'),
        (layer(), "halves:2", 'node "halves"'),
        (serialize(BRANCHING), "inner", 'lies inside node "choice"'),
    ],
    ids=range(4),
)
def test_an_intermediate_that_cannot_be_had_is_named(model, name, message):
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(model, extra_outputs=[name])


@pytest.mark.processor_only
def test_a_compiled_file_gives_intermediates_and_can_have_them_built_in(tmp_path):
    frit.compile(layer(), tmp_path / "plain.frit")
    frit.compile(layer(), tmp_path / "open.frit", extra_outputs=["h"])
    built_in = frit.InferenceSession(tmp_path / "open.frit")
    assert built_in.plan()["kernels_compiled"] == 0
    for session in built_in, frit.InferenceSession(tmp_path / "plain.frit", extra_outputs=["h"]):
        np.testing.assert_allclose(session.run(["h"], {"x": X})[0], X @ W, atol=1e-4)


@pytest.mark.processor_only
def test_the_command_fetches_and_dumps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(layer())
    np.save("x.npy", X)
    command("run m.onnx -i x=x.npy --fetch h --fetch halves:1 --dump stages")
    np.testing.assert_array_equal(np.load("h.npy")[:, 256:], np.load("halves:1.npy"))
    assert Path("stages/00-given.onnx").exists()


def test_each_dumped_graph_gives_the_same_result_and_weights_are_written_once(tmp_path):
    folder = tmp_path / "new" / "dump"
    own_pass = frit.Pattern("../mine", lambda x: frit.op("Relu", x), lambda x: frit.op("Abs", x))
    (y,) = frit.InferenceSession(layer(), dump=folder, passes=[own_pass]).run(None, {"x": X})
    graphs = sorted(folder.glob("*.onnx"))
    assert [path.name for path in graphs[:2]] == ["00-given.onnx", "01-___mine.onnx"]
    assert graphs[-1].name.endswith("-dead_code.onnx")
    for path in graphs:
        (found,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
        np.testing.assert_allclose(found, y, atol=1e-4)
    first, last = (onnx.load(path).graph.node for path in (graphs[0], graphs[-1]))
    assert (len(first), len(last)) == (5, 3)
    assert [path.stat().st_size for path in folder.glob("*.data")] == [W.nbytes]


@pytest.mark.processor_only
def test_a_dump_has_the_loops_of_each_step_and_each_kernel_even_with_a_warm_cache(tmp_path):
    frit.InferenceSession(layer())
    session = frit.InferenceSession(layer(), dump=tmp_path, gears={"rows": [3]})
    assert sorted(path.name for path in tmp_path.glob("program-*")) == ["program-0", "program-1"]
    first, *_, last = sorted((tmp_path / "program-0").glob("[0-9]*.txt"))
    assert first.name == "00-lowered.txt" and last.name.endswith("-final.txt")
    assert "kernel:" not in first.read_text() and "# squash\n" in first.read_text()
    tasks = session.plan()["tasks"]
    assert last.read_text().partition("in each run:")[2].count("kernel:") == len(tasks)
    for kernel in tasks[0]["kernels"]:
        stem = tmp_path / "program-0" / f"kernel-{kernel}"
        assert stem.with_suffix(".s").read_text() == session.assembly(kernel)
        assert "define " in stem.with_suffix(".ll").read_text()
        assert stem.with_suffix(".o").read_bytes().startswith(b"\x7fELF")


def test_a_dump_shows_branches(tmp_path):
    frit.InferenceSession(serialize(BRANCHING), dump=tmp_path)
    loops = (tmp_path / "program-0/00-lowered.txt").read_text()
    assert re.search(r"\n  if .*\n(    .*\n)*.*exp\(", loops)


def test_a_dump_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(frit.Error, match=r"file/00-given\.onnx"):
        frit.InferenceSession(layer(), dump=tmp_path / "file")


@pytest.mark.processor_only
@pytest.mark.parametrize(("target", "instruction"), [("x86-64-v3", "vfmadd"), ("aarch64", "fmla")])
def test_assembly_is_its_targets_and_has_a_label_for_each_jump(tmp_path, target, instruction):
    frit.compile(layer(), tmp_path / "m.frit", target=target, dump=tmp_path)
    listings = [path.read_text() for path in tmp_path.glob("program-0/*.s")]
    assert any(instruction in listing for listing in listings)
    for listing in listings:
        jumps = set(re.findall(r"\s(L[0-9a-f]+)$", listing, re.MULTILINE))
        assert jumps == set(re.findall(r"^(L[0-9a-f]+):$", listing, re.MULTILINE)) != set()
        assert "\t?" not in listing


@pytest.mark.processor_only
def test_assembly_names_what_it_calls(tmp_path):
    (tmp_path / "m.onnx").write_bytes(serialize("g (double[n] x) => (double[n] y) { y = Erf(x) }"))
    report = command_json("inspect --assembly", tmp_path / "m.onnx")
    (kernel,) = report["plan"]["tasks"][0]["kernels"]
    assert "# erf" in report["assembly"][kernel]
    text = command("inspect --assembly", tmp_path / "m.onnx")
    assert "# erf" in text and "\\u0009" not in text
    with pytest.raises(frit.Error, match="no kernel 5; the plan has 1"):
        frit.InferenceSession(tmp_path / "m.onnx").assembly(5)
