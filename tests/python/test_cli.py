"""The `frit` command."""

import io
import json
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import frit
from commands import PROGRAM, command
from text_models import DTYPES, LOOKUP, SUM_AND_PRODUCT, identity, serialize, with_outputs

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pair.onnx").write_bytes(serialize(SUM_AND_PRODUCT))
    np.save("x.npy", X)
    np.savez("x.npz", x=X)
    X.tofile("x.bin")


def npy_bytes(array, version=None):
    content = io.BytesIO()
    np.lib.format.write_array(content, array, version)
    return content.getvalue()


def copy_through(content, element_type="float", rank=2, name="in.npy", status=0):
    Path("copy.onnx").write_bytes(serialize(identity(element_type, rank)))
    Path(name).write_bytes(content)
    message = command(f"run copy.onnx -i x={name}", status=status)
    return message if status else np.load("y.npy")


def test_help_and_version():
    assert "frit inspect MODEL" in command("--help")
    assert command("--help") == command("-h")
    assert command("--version") == f"frit {frit.__version__}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "name a command"),
        ("walk pair.onnx", "walk"),
        ("run", "needs a model"),
        ("run pair.onnx --fast", "--fast"),
        ("run pair.onnx -i", "-i needs a value"),
        ("run pair.onnx -i x.npy", "NAME=FILE"),
        ("run pair.onnx x=x.npy", "-i"),
        ("run pair.onnx -i x=x.npy x=x.npy", "twice"),
        ("run pair.onnx --loops", "frit run does not take --loops"),
        ("run pair.onnx --threads two", "--threads"),
        ("bench pair.onnx --runs 0", "--runs"),
        ("bench pair.onnx --shape x=2,3", "1x128"),
        ("bench pair.onnx --shape x=2x", "1x128"),
        ("bench pair.onnx --shape x=99999999999999999999", "1x128"),
        ("bench pair.onnx --shape x=1" + "x1" * 16, "16 axes"),
    ],
)
def test_bad_usage(line, message):
    assert message in command(line, status=2)


@pytest.mark.parametrize(
    ("line", "mentions"),
    [
        ("run absent.onnx", ["absent.onnx"]),
        ("run x.npy", ["not an ONNX model"]),
        ("run pair.onnx -i x=x.npy", ['"w"', "f32[batch,3]"]),
        ("run pair.onnx -i z=x.npy", ['"z"', '"x" f32[batch,3]']),
        ("run pair.onnx -i x=absent.npy", ["absent.npy", "No such file"]),
        ("run pair.onnx -i x=pair.onnx", [".npy, .pb or .bin"]),
        ("run pair.onnx -i x=x.bin w=x.bin", ["--shape x="]),
        ("run pair.onnx -i x=x.bin w=x.bin --shape x=5x3", ["24 bytes", "60"]),
        ("run pair.onnx -i x=x.bin --shape x=1000000000000x3", ["24 bytes", "12000000000000"]),
        ("run pair.onnx -i x=x.npz", ["x.npz is an archive"]),
        ("run pair.onnx -i x=x.npy w=x.npy --shape x=5x3", ["f32[2,3]", "f32[5,3]"]),
        ("run pair.onnx -i x=x.npy w=x.npy -o x.npy/out", ["x.npy/out"]),
        ("bench pair.onnx --shape x=2x4", ["f32[2,4]", "f32[batch,3]"]),
        ("inspect pair.onnx --device cuda", ["cuda"]),
        ("inspect pair.onnx --target z80", ["z80"]),
        ("inspect pair.onnx --precision fp8", ["fp8", "bf16"]),
        ("inspect pair.onnx --precision bf16 --exact nobody", ['no node "nobody"']),
    ],
)
def test_bad_input(line, mentions):
    message = command(line, status=1)
    assert all(text in message for text in mentions), message


@pytest.mark.parametrize(
    "options",
    [
        "-i x=x.npy w=x.npy",
        "-i w=x.npy -i x=x.bin --threads 1",
        "-i x=x.bin w=x.bin --shape x=2x3 --interpret --device cpu",
    ],
)
def test_run(options):
    assert "out/deep/sum.npy" in command(f"run pair.onnx {options} -o out/deep")
    np.testing.assert_array_equal(np.load("out/deep/sum.npy"), X + X, strict=True)
    np.testing.assert_array_equal(np.load("out/deep/product.npy"), X * X, strict=True)


def test_a_long_input_from_a_pipe():
    x = np.arange(300_000, dtype=np.float32).reshape(-1, 3)
    Path("copy.onnx").write_bytes(serialize(identity("float", 2)))
    command("run copy.onnx -i x=/dev/stdin", input=npy_bytes(x))
    np.testing.assert_array_equal(np.load("y.npy"), x)


def test_raw_output_and_input_from_a_pipe():
    command("run pair.onnx -i x=/dev/stdin w=x.npy --raw", input=npy_bytes(X))
    assert Path("sum.bin").read_bytes() == (X + X).tobytes()


@pytest.mark.parametrize(("element_type", "dtype"), DTYPES.items())
def test_every_dtype_from_npy_and_pb(element_type, dtype):
    x = X.astype(dtype)
    proto = onnx.numpy_helper.from_array(x).SerializeToString()
    files = {"in.npy": npy_bytes(x), "in.pb": proto}
    if dtype != "bfloat16":
        files["big.npy"] = npy_bytes(x.astype(x.dtype.newbyteorder(">"), order="F"))
    for name, content in files.items():
        y = copy_through(content, element_type, name=name)
        np.testing.assert_array_equal(y.view(dtype) if dtype == "bfloat16" else y, x, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "x",
    [
        pytest.param(np.array(2.5), id="scalar"),
        pytest.param(np.arange(3.0), id="vector"),
        pytest.param(np.zeros((2, 0, 3)), id="empty"),
        pytest.param(np.arange(24.0).reshape(2, 3, 4).T, id="Fortran order"),
        pytest.param(np.arange(6, dtype=">f8").reshape(2, 3).T, id="big-endian"),
        pytest.param(np.array(2.5, ">f8"), id="big-endian scalar"),
    ],
)
def test_every_form_of_npy(x, version):
    y = copy_through(npy_bytes(x, version), "double", x.ndim)
    np.testing.assert_array_equal(y, x.astype(np.float64), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a NumPy"),
        (npy_bytes(X)[:7], "cut short"),
        (npy_bytes(X)[:40], "cut short"),
        (npy_bytes(X)[:-1], "23 bytes of data, but its shape needs 24"),
        (npy_bytes(X).replace(b"\x01\x00", b"\x09\x00", 1), "format 9"),
        (npy_bytes(X).replace(b"(2, 3)", b"(-2,3)"), "malformed"),
        (npy_bytes(X).replace(b"3), }" + b" " * 18, b"9" * 19 + b"), }"), "its shape needs"),
        (npy_bytes(X[:0]).replace(b"3), }" + b" " * 18, b"9" * 19 + b"), }"), "2^47 elements"),
        (npy_bytes(X.astype(np.complex64)), "<c8"),
        (npy_bytes(np.zeros(2, "f4,f4")), "not plain numbers"),
        (npy_bytes(np.zeros((1,) * 17)), "16 axes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(content, message):
    assert message in copy_through(content, status=1)


def test_bad_pb():
    proto = onnx.numpy_helper.from_array(X).SerializeToString()
    assert "in.pb" in copy_through(proto[:-3], name="in.pb", status=1)
    strings = onnx.numpy_helper.from_array(np.array(["a"], object)).SerializeToString()
    assert "string" in copy_through(strings, name="in.pb", status=1)


def test_names_stay_text():
    names = ["../up", "/root", "a/b", "a%2Fb", "a_b", "..", "\x1b[2J\x9b", "é" * 200, "é" * 201]
    Path("names.onnx").write_bytes(with_outputs(names, input_name="a=b"))
    np.save("zeros.npy", np.zeros(2, np.float32))
    before = set(Path().iterdir())
    printed = command("run names.onnx -i a=b=zeros.npy -o out")
    assert set(Path().iterdir()) - before == {Path("out")}
    assert sorted(np.load(path)[0] for path in Path("out").iterdir()) == list(range(len(names)))

    as_json = command("inspect names.onnx --json --loops")
    assert [port["name"] for port in json.loads(as_json)["outputs"]] == names
    for text in (printed, as_json, command("inspect names.onnx --loops")):
        assert "\x1b" not in text and "\x9b" not in text


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_paths_with_spaces_and_accents(locale):
    folder = Path("mes modèles [1] 100%s")
    folder.mkdir()
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21]> g (float[2,3] x) => (y) { y = Add(x, w) }'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    source, compiled, array = (folder / f"été 1.{suffix}" for suffix in ("onnx", "frit", "npy"))
    onnx.save(model, source, save_as_external_data=True, location="poids é", size_threshold=0)
    np.save(array, X)
    environment = {**os.environ, "LC_ALL": locale}
    command("compile", source, "-o", compiled, env=environment)
    for path in source, compiled:
        out = folder / f"résultats de {path.name}"
        assert str(out) in command("run", path, "-i", f"x={array}", "-o", out, env=environment)
        np.testing.assert_array_equal(np.load(out / "y.npy"), X + X)
        np.testing.assert_array_equal(frit.InferenceSession(path).run(None, {"x": X})[0], X + X)


def test_a_link_in_the_output_folder_is_replaced_not_followed():
    Path("sum.npy").symlink_to("x.bin")
    command("run pair.onnx -i x=x.npy w=x.npy")
    assert Path("x.bin").read_bytes() == X.tobytes()


def test_a_private_output_stays_private():
    Path("sum.npy").touch(mode=0o600)
    command("run pair.onnx -i x=x.npy w=x.npy")
    assert np.load("sum.npy").size and Path("sum.npy").stat().st_mode & 0o777 == 0o600


def test_a_link_to_standard_output_is_never_replaced():
    Path("stdout").symlink_to("/proc/self/fd/1")
    for line, status in ("compile pair.onnx", 1), ("inspect pair.onnx --html", 0):
        with open("redirected", "w") as file:
            process = subprocess.run([PROGRAM, *line.split(), "-o", "stdout"], stdout=file)
        assert process.returncode == status and Path("stdout").is_symlink()
    assert Path("redirected").read_text().startswith("<!doctype html>")


def test_a_failed_write_leaves_the_old_file():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140))

    Path("out").mkdir()
    Path("out/sum.npy").write_text("old")
    line = "run pair.onnx -i x=x.npy w=x.npy -o out"
    assert "out/sum.npy" in command(line, status=1, preexec_fn=limit_file_size)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]


def test_a_failed_write_of_one_output_leaves_all_the_old_files():
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    g = frit.Graph()
    x = g.input("x", X.dtype, X.shape)
    g.output("small", -x)
    g.output("large", x + np.ones((100, 2, 3), X.dtype))
    g.save("two.onnx")
    Path("out").mkdir()
    Path("out/small.npy").write_text("old")
    line = "run two.onnx -i x=x.npy -o out"
    assert "out/large.npy" in command(line, status=1, preexec_fn=limit_file_size)
    assert [path.read_text() for path in Path("out").iterdir()] == ["old"]


def test_bench_spreads_a_shape_to_the_inputs_that_share_its_symbols():
    report = command("bench pair.onnx --shape w=7x3 --runs 9")
    assert "input x f32[7,3]" in report
    assert ["runs", "9"] in [line.split() for line in report.splitlines()]
    assert "lower quartile" in report


def test_bench_makes_up_indices_that_are_in_range():
    Path("lookup.onnx").write_bytes(serialize(LOOKUP))
    assert "input table f32[1,2]" in command("bench lookup.onnx --runs 1")


def test_inspect(target):
    facts = json.loads(command(f"inspect pair.onnx --json --target {target}"))
    assert facts["inputs"][0] == {"name": "x", "dtype": "f32", "shape": ["batch", 3]}
    assert facts["operators"] == {"Add": 1, "Mul": 1}
    assert facts["plan"] == frit.InferenceSession("pair.onnx", target=target, cache=False).plan()

    text = command("inspect pair.onnx --shape x=4x3")
    assert "product f32[batch,3]" in text and "Mul 1" in text and "task 0" in text
    assert len(command("inspect pair.onnx --shape x=4x3 --loops")) > len(text)


def test_inspect_counts_the_operators_of_the_file_in_an_older_opset():
    header = '<ir_version: 6, opset_import: ["" : 11]>'
    graph = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }"
    onnx.save(onnx.parser.parse_model(f"{header} {graph}"), "old.onnx")
    assert json.loads(command("inspect old.onnx --json"))["operators"] == {"Softmax": 1}


def test_gears_layouts_passes_and_initialisers():
    Path("pool.onnx").write_bytes(
        serialize("""g (float[n,2,4,4] x, float scale) => (y) <float scale = {1}> {
            m = GlobalMaxPool(x)
            y = Mul(m, scale)
        }""")
    )
    image = np.arange(96, dtype=np.float32).reshape(3, 4, 4, 2)
    np.save("image.npy", image)
    np.save("two.npy", np.float32(2))
    options = "pool.onnx -i x=image.npy --layout x=NHWC --gear n=1,3 --disable-pass algebra"
    command(f"run {options} -i scale=two.npy --engine Mul_1=generated")
    np.testing.assert_array_equal(np.load("y.npy")[..., 0, 0], 2 * image.max((1, 2)))
    assert json.loads(command(f"inspect {options} --json"))["plan"]["gear"] == {"n": 3}
    assert "reads f32[3,4,4,2]: input x" in command(f"inspect {options}")
    for wrong in ("--gear n", "--gear n=1,", "--gear n=-1", "--layout x=HWC", "--engine x"):
        assert wrong.split("=")[-1].split()[-1] in command(f"inspect pool.onnx {wrong}", status=2)
    assert "takes no model" in command("ops pool.onnx", status=2)
