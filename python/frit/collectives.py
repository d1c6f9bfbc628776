"""AllReduce, AllGather, ReduceScatter and Broadcast: an operator package for this machine's MPI.

rank, size = frit.collectives.load()
total = frit.op("AllReduce", x)
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from frit._graph import Graph
from frit._inference_session import InferenceSession
from frit._native import Error
from frit._packages import get_include, get_library, load_package, registry

__all__ = ["World", "build", "load"]


class World(NamedTuple):
    rank: int
    size: int


def build(path: str | os.PathLike[str], compiler: str = "mpicc") -> None:
    """Compiles the package to a shared library, with the compiler of the MPI that will run it."""
    sources = sorted((Path(__file__).with_name("packages") / "collectives").glob("*.c"))
    flags = ["-shared", "-fPIC", "-O3", "-pthread", "-fvisibility=hidden", "-D_GNU_SOURCE"]
    command = [compiler, *flags, f"-I{get_include()}", *sources, get_library(), "-o", path]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except OSError as error:
        raise Error(
            f'building the collectives needs MPI\'s compiler "{compiler}", which Debian has in '
            f"libopenmpi-dev: {error.strerror}"
        ) from None
    except subprocess.CalledProcessError as error:
        raise Error(f'"{compiler}" could not build the collectives:\n{error.stderr}') from None


def load(timeout: float = 600) -> World:
    """Builds and loads the package, unless Frit has it already, and waits for the other ranks.

    It gives up on them after `timeout` seconds.
    """
    if not any(entry["package"] == "collectives" for entry in registry()["operators"]):
        with tempfile.TemporaryDirectory() as folder:
            build(library := Path(folder, "collectives.so"))
            load_package(library)
    graph = Graph("world")
    node = graph.node("frit.collectives.World", timeout=timeout)
    graph.output("rank", node.output("rank"))
    graph.output(
        "size", graph.op("frit.collectives.Broadcast", node.output("size"), timeout=timeout)
    )
    rank, size = InferenceSession(graph, interpret=True).run(None, {})
    return World(int(rank), int(size))
