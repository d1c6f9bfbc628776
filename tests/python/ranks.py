"""Starting ranks, which talk only through shared memory and the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import frit.collectives

HERE = Path(__file__).parent
LOCAL_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HYDRA_IFACE": "lo",  # MPICH's
    "UCX_TLS": "self,sm",
    "HWLOC_COMPONENTS": "-gl,-opencl",  # the first would look for X servers
}


def build_probe(path):
    source = HERE.parent / "c" / "probe_package.c"
    flags = ["-shared", "-fPIC", f"-I{frit.get_include()}"]
    subprocess.run(["cc", *flags, source, frit.get_library(), "-o", path], check=True)


@pytest.fixture
def packages(tmp_path_factory, tmp_path, monkeypatch):
    """They are built once for all of pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "packages"
    folder.mkdir(exist_ok=True)
    for name, build in [("collectives.so", frit.collectives.build), ("probe.so", build_probe)]:
        if not (folder / name).exists():
            build(tmp_path / name)
            (tmp_path / name).rename(folder / name)
    monkeypatch.setenv("FRIT_OP_PATH", str(folder))
    monkeypatch.setenv("FLAGS", str(tmp_path))


def launch(count, *arguments):
    """Runs Python. With a `count` of None there is no mpirun."""
    launcher = ["mpirun", "-n", str(count)] if count else []
    return subprocess.run(
        ["timeout", "-k", "5", "200", *launcher, sys.executable, *arguments],
        env=os.environ | LOCAL_MPI,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def run_cases(count, cases):
    return launch(count, HERE / "collective_cases.py", *cases.split())


def passes(count, cases):
    """Every rank has to come through all of them."""
    done = run_cases(count, cases)
    assert (done.returncode, done.stdout.count("passed")) == (0, count or 1), done.stderr
