"""What `make wheel` gives. Run this with the Python that the wheel was installed into."""

import platform
import re
import subprocess
import sys
import sysconfig
import tarfile
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import frit

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGE = Path(frit.__file__).parent
COMMAND = Path(sys.executable).with_name("frit")
BINARIES = [PACKAGE / "frit", *PACKAGE.rglob("*.so"), *PACKAGE.rglob("*.so.*")]
NEGATE = onnx.parser.parse_model(
    '<ir_version: 10, opset_import: ["": 21]> g (float[n] x) => (float[n] y) {y = Neg(x)}'
)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FRIT_CACHE_DIR", str(tmp_path / "cache"))


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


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
    onnx.save(NEGATE, tmp_path / "neg.onnx")
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    bare = {"cwd": tmp_path, "env": {"PATH": "", "FRIT_CACHE_DIR": "cache"}}

    output_of(COMMAND, "run", "neg.onnx", "-i", "x=x.npy", **bare)
    assert np.load(tmp_path / "y.npy").tolist() == [-1, -2]
    script = "import frit; print(frit.InferenceSession('neg.onnx').run(None, {'x': [3]})[0])"
    assert output_of(sys.executable, "-c", script, **bare) == "[-3.]\n"


def test_torch_finds_the_back_end_with_no_import_and_no_compiler(tmp_path):
    script = (
        "import sys, torch; double = torch.compile(lambda x: x + x, backend='frit');"
        "print(double(torch.ones(2)).tolist(), 'frit.torch' in sys.modules)"
    )
    bare = {"cwd": tmp_path, "env": {"PATH": "", "FRIT_CACHE_DIR": "cache"}}
    assert output_of(sys.executable, "-c", script, **bare) == "[2.0, 2.0] True\n"
    assert list((tmp_path / "cache").iterdir())


def test_it_is_stripped_and_needs_only_glibc_and_libgcc():
    needed = set()
    for binary in BINARIES:
        listing = output_of("readelf", "--dynamic", "--section-headers", binary)
        assert ".symtab" not in listing and ".debug_info" not in listing
        needed |= set(re.findall(r"NEEDED.*\[(lib.*?)\.so", listing))
    assert needed == {"libc", "libm", "libgcc_s", "libfrit"}


def test_the_oldest_glibc_is_that_of_the_tag_and_the_docs():
    versions = output_of("readelf", "--version-info", *BINARIES)
    needed = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)))
    tags = re.findall(r"manylinux_2_(\d+)_", metadata.distribution("frit").read_text("WHEEL"))
    assert needed <= min(map(int, tags))

    # A wheel from a newer system may need more than the docs say.
    docs = " ".join((ROOT / "docs/building.md").read_text().split())
    builder, stated = re.search(r"built with glibc (\S+) needs glibc 2\.(\d+)", docs).groups()
    if platform.libc_ver() == ("glibc", builder):
        assert needed == min(map(int, tags)) == int(stated)


def test_it_has_the_notices_of_what_is_linked_in():
    notices = [name for name in metadata.files("frit") if "licenses" in name.parts]
    for library in ("llvm", "Apache", "json-c", "nanopb", "xxhash", "zlib", "zstd"):
        (notice,) = [name for name in notices if library in str(name)]
        assert "copyright" in notice.read_text().lower()


def test_the_sdist_has_the_whole_source_and_nothing_that_was_built():
    (path,) = (ROOT / "dist").glob("frit-*.tar.gz")
    with tarfile.open(path) as sdist:
        names = {Path(*Path(name).parts[1:]) for name in sdist.getnames()}
    folders = {name.parts[0] for name in names if len(name.parts) > 1}
    wanted = "bench cli cmake docs examples include packages python src tests tools"
    assert sorted(folders) == wanted.split()
    assert {Path("Makefile"), Path("tools/setup"), Path("docs/building.md")} <= names
    built = {name for name in names if name.suffix in (".pyc", ".so", ".o", ".onnx", ".frit")}
    assert built == {path.relative_to(ROOT) for path in ROOT.glob("tests/python/saved/*.frit")}


def test_its_files_suit_a_runtime_built_from_the_checkout(tmp_path):
    definition = tmp_path / "build_sources.c"
    script = ROOT / "cmake/build_sources.cmake"
    output_of("cmake", f"-DROOT={ROOT}", f"-DOUTPUT={definition}", "-P", script)
    (sources,) = re.findall(rb'"([0-9a-f]{16})"', definition.read_bytes())

    frit.compile(NEGATE.SerializeToString(), tmp_path / "neg.frit")
    assert sources in (tmp_path / "neg.frit").read_bytes()


def test_the_runtime_in_it_runs_what_its_command_compiles(tmp_path):
    install = ROOT / "tests/install"
    source = install / "runtime/save_model.c"
    flags = [f"-I{frit.get_include()}", frit.get_library(), f"-Wl,-rpath,{PACKAGE}", "-lm"]
    output_of("cc", source, *flags, "-o", tmp_path / "save_model")
    output_of(tmp_path / "save_model", tmp_path / "layer.onnx")
    output_of(COMMAND, "compile", tmp_path / "layer.onnx", "-o", tmp_path / "layer.frit")
    output_of(install / "check_runtime.sh", PACKAGE, tmp_path / "layer.frit")


@pytest.mark.parametrize("order", ["frit torch triton jax", "jax triton torch frit"])
def test_it_shares_a_process_with_other_compilers(order, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = output_of(sys.executable, HERE / "neighbours.py", *order.split())
    assert done.split() == 2 * order.split()


def test_a_users_type_checker_accepts_right_code_and_refuses_wrong(tmp_path):
    # Unused `type: ignore` comments are errors, so each one there is a mistake that must be found.
    options = ["--strict", "--config-file=", "--disallow-any-unimported"]
    output_of(sys.executable, "-m", "mypy", *options, HERE / "typed_user.py", cwd=tmp_path)


def test_the_stub_matches_the_extension_module(tmp_path):
    output_of(sys.executable, "-m", "mypy.stubtest", "frit._native", cwd=tmp_path)
