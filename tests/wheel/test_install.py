"""What `pip install .` gives. Run this with the Python that Frit was installed into."""

import subprocess
import sys
import sysconfig
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import frit

PACKAGE = Path(frit.__file__).parent


def output_of(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def test_it_is_installed_with_its_types_and_headers():
    assert PACKAGE.parent == Path(sysconfig.get_path("platlib")).resolve()
    assert metadata.version("frit") == frit.__version__
    assert "-abi3-" in metadata.distribution("frit").read_text("WHEEL")
    for name in ("py.typed", "_native.pyi", "include/frit/frit.h"):
        assert (PACKAGE / name).is_file()


def test_the_module_and_the_command_share_one_library_that_hides_llvm():
    (library,) = PACKAGE.glob("libfrit*")
    for user in ("_native.abi3.so", "frit"):
        needed = output_of("ldd", PACKAGE / user)
        assert str(library) in needed and "LLVM" not in needed
    exported = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library)
    assert "frit_run" in exported.split()
    assert all(name.startswith("frit_") for name in exported.split())


def test_both_work_elsewhere_with_no_compiler_on_the_path(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) {y = Neg(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "neg.onnx")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    bare = {"cwd": tmp_path, "env": {"PATH": ""}}

    output_of(Path(sys.executable).with_name("frit"), "run", "neg.onnx", "-i", "x=x.npy", **bare)
    assert np.load(tmp_path / "y.npy").tolist() == [-1, -2]
    script = "import frit; print(frit.InferenceSession('neg.onnx').run(None, {'x': [3]})[0])"
    assert output_of(sys.executable, "-c", script, **bare) == "[-3.]\n"
