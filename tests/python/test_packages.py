"""Operator packages, built outside the tree. None stays loaded for a later test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import frit
from graphs import normal, run, with_input

ACME = Path(__file__).parents[2] / "examples" / "package" / "acme.c"
COMMAND = Path(frit.__file__).with_name("frit")
GIVES = """static frit_expr gives(frit_call *call, const frit_expr in[]) {{
    return frit_call_number(call, in[0], {});
}}"""


def build(folder, source, name="package"):
    folder.mkdir(exist_ok=True)
    flags = ["-shared", "-fPIC", f"-I{frit.get_include()}", "-x", "c", "-", "-x", "none"]
    library = folder / f"{name}.so"
    text = f"#include <frit/frit.h>\n{source}"
    subprocess.run(
        ["cc", *flags, frit.get_library(), "-o", library], input=text, text=True, check=True
    )
    return library


def package(name, operators, number=0):
    table = f"static const frit_operator all[] = {{{operators}, {{0}}}};"
    return f'{GIVES.format(number)} {table} FRIT_PACKAGE("{name}", all, NULL);'


@pytest.fixture(scope="module")
def acme_folder(tmp_path_factory):
    return build(tmp_path_factory.mktemp("acmé [1]"), ACME.read_text()).parent


@pytest.fixture
def acme(acme_folder, monkeypatch):
    monkeypatch.setenv("FRIT_OP_PATH", str(acme_folder))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_expressions_and_compositions_fuse(acme, dtype):
    g, x = with_input(["n", 40], dtype)
    g.output(
        "y", g.op("Center", g.op("Center", g.op("com.acme.Snake", x * 2, alpha=0.5, name="s"))) + 1
    )
    assert g.outputs["y"].shape == ("n", 40)
    data = normal(5, 40).astype(dtype)
    snake = 2.0 * data.astype(float) + 2 * np.sin(data.astype(float)) ** 2
    assert_allclose(
        run(g.to_bytes(), x=data),
        snake - snake.mean(1, keepdims=True) + 1,
        0,
        40 * np.finfo(dtype).eps,
    )
    plan = frit.InferenceSession(g).plan()
    assert (len(plan["tasks"]), plan["engines"]["s"]) == (1, "package")
    g.optimize()
    assert [node.type for node in g.nodes].count("Center") == 1


@pytest.mark.parametrize("interpret", [False, True])
def test_a_kernel_runs_in_parts_and_can_fail(acme, interpret):
    g, x = with_input(["n", "m"])
    g.output("y", g.op("SortRows", g.op("Transpose", x), descending=1, name="sort") * 2)
    session, data = frit.InferenceSession(g, interpret=interpret), normal(90, 400)
    assert_allclose(session.run(None, {"x": data})[0], -2 * np.sort(-data.T))
    assert [t["package"] for t in session.plan()["tasks"] if t["engine"] == "package"] == ["acme"]
    data[7, 300] = np.nan
    with pytest.raises(frit.Error, match=r'node "sort" \(SortRows\): a row holds NaN'):
        session.run(None, {"x": data})
    with pytest.raises(frit.Error, match="its input must be a matrix"):
        _ = g.op("SortRows", g.op("ReduceSum", x, keepdims=0)).shape


@pytest.mark.parametrize(
    ("dtype", "pinned", "engine"),
    [
        (np.float32, None, "package"),
        (np.float32, "acme", "package"),
        (np.float32, "generated", "generated"),
        (np.float64, None, "generated"),
    ],
)
def test_a_package_replaces_a_built_in_for_its_dtypes(acme, dtype, pinned, engine):
    g, x = with_input([2], dtype)
    g.output("y", g.op("Softsign", x, name="s"))
    g.find("s").engine = pinned
    session = frit.InferenceSession(g)
    assert session.run(None, {"x": [1, -3]})[0].tolist() == [0.5, -0.75]
    assert (
        [task["engine"] for task in session.plan()["tasks"]]
        == [session.plan()["engines"]["s"]]
        == [engine]
    )


def test_the_earlier_folder_wins(tmp_path, monkeypatch):
    for number in (1, 2):
        build(
            tmp_path / str(number), package(f"p{number}", '{"Relu", .expression = gives}', number)
        )
    build(tmp_path / "1", "int helper;", "no_package")
    g, x = with_input([])
    g.output("y", g.op("Relu", x))
    for path, wanted in [("1:2", 1), ("missing::2:1", 2), ("", 5)]:
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("FRIT_OP_PATH", path)
        assert run(g, x=5) == wanted
    listing = subprocess.check_output(
        [COMMAND, "ops", "--package", "1/package.so"],
        env=os.environ | {"FRIT_OP_PATH": "2"},
        text=True,
    )
    rows = [" ".join(line.split()) for line in listing.splitlines() if line.startswith("Relu ")]
    assert rows == [
        "Relu package p2",
        "Relu package p1, after p2",
        "Relu generated built in, after p2",
    ]
    assert json.loads(subprocess.check_output([COMMAND, "ops", "--json"])) == frit.registry()


def test_a_package_loaded_by_a_call_serves_graphs_that_were_built_before(acme_folder):
    code = """if True:
        import sys, frit
        g = frit.Graph()
        node = g.node("Snake")
        node.connect("X", g.input("x", "float32", []))
        g.output("y", node.output("Y"))
        assert g.outputs["y"].dtype is None
        for _ in range(2):
            frit.load_package(sys.argv[1])
        assert g.outputs["y"].dtype == "float32"
        assert frit.InferenceSession(g).run(None, {"x": 0}) == [0]"""
    subprocess.run([sys.executable, "-c", code, acme_folder / "package.so"], check=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            package("p", '{"Relu", .expression = gives}, {"Relu", "ai.onnx", .expression = gives}'),
            'package "p": operator "Relu": the package has it twice',
        ),
        (
            package("p", '{"Add", NULL, {{"A"}}, .expression = gives}'),
            r"clashes with that of the built-in: its inputs are \[A\], not \[A, B\]",
        ),
        (
            package("p", '{"Elu", .attributes = {{"alpha"}}, .expression = gives}'),
            r"alpha \(an int\)\], not \[alpha \(a float\)",
        ),
        (
            package("p", '{"Snake", "com.acme", {{"x"}}, .expression = gives}'),
            "clashes with that of package",
        ),
        (package("p", '{"Odd", "v", {{"X"}}, {"Y"}}'), "exactly one of"),
        (
            "const frit_package frit_package_entry = {FRIT_PACKAGE_ABI + 1};",
            "ABI version 2, but this Frit has 1",
        ),
        ("void missing(void); void call(void) { missing(); }", "cannot load .*missing"),
    ],
    ids=["duplicate", "ports", "attributes", "other package", "no form", "abi", "symbol"],
)
def test_a_faulty_package_is_a_clear_error(
    acme, acme_folder, tmp_path, monkeypatch, source, message
):
    library = build(tmp_path, source)
    before = frit.registry()
    with pytest.raises(frit.Error, match=message):
        frit.load_package(library)
    assert frit.registry() == before
    monkeypatch.setenv("FRIT_OP_PATH", f"{acme_folder}:{tmp_path}")
    with pytest.raises(frit.Error, match=message):
        frit.Graph().node("Relu")
    done = subprocess.run([COMMAND, "ops"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")


def test_what_is_no_package(tmp_path):
    with pytest.raises(frit.Error, match="is not an operator package"):
        frit.load_package(build(tmp_path, "int helper;"))
    with pytest.raises(frit.Error, match="cannot load"):
        frit.load_package("libm.so.6")
