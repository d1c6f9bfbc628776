"""A subject's process, as the driver sees it."""

import contextlib
import os
import signal
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench.process import EngineError, spawn

MEMORY_SHARE = 0.2  # of the GPU's for each library, so that one greedy spelling fails alone


class LostError(EngineError):
    """The process has ended, and with it all that it had loaded."""


def _serve(connection: Connection, folder: str) -> None:
    os.environ.update(
        # Every cache starts empty, and every compiler has one thread.
        TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor",
        TRITON_CACHE_DIR=f"{folder}/triton",
        CUDA_CACHE_DISABLE="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        TORCHINDUCTOR_VEC_ISA_OK="1",  # which spares it a slow probe of the C++ compiler
        OMP_NUM_THREADS="1",
        OPENBLAS_NUM_THREADS="1",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        XLA_PYTHON_CLIENT_MEM_FRACTION=str(MEMORY_SHARE),
    )
    # The libraries' warnings would bury the tables.
    with open(f"{folder}/log", "w") as log:
        os.dup2(log.fileno(), 2)
    from bench.gpu.worker import Worker
    from bench.worker import serve

    serve(connection, Worker())


class SubjectProcess:
    def __init__(self, scratch: str) -> None:
        folder = tempfile.mkdtemp(dir=scratch)
        self._log = Path(folder, "log")
        self._log.touch()
        self._connection, self._process = spawn(_serve, folder)

    def ask(self, method: str, *arguments: object, until: float) -> Any:
        """Calls a method of bench.gpu.worker.Worker, which must answer by that monotonic time."""
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(max(until - time.monotonic(), 0)):
                self.close()
                raise LostError("it ran out of time")
            result, failure = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise LostError(
                f"its process ended with status {self._process.exitcode}. {last}"
            ) from None
        if failure:
            raise EngineError(failure)
        return result

    def pause(self, paused: bool) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self._process.pid and self._process.exitcode is None:
                os.kill(self._process.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
