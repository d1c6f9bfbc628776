"""The least time that a problem can take here, from measured bandwidth and arithmetic peak."""

import ctypes
import subprocess
from pathlib import Path

from bench.engines import Settings
from bench.problem import Problem

PRECISIONS = ("f32", "bf16", "int8")


class Limits:
    def __init__(self, settings: Settings, scratch: str) -> None:
        path = f"{scratch}/limits.so"
        source = Path(__file__).with_name("limits.c")
        flags = ["-O2", f"-march={settings.target or 'native'}", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run(["cc", *flags, "-shared", "-fPIC", source, "-o", path], check=True)
        self._library = ctypes.CDLL(path)
        self._library.peak_flops.restype = ctypes.c_double
        self._library.traffic_seconds.restype = ctypes.c_double
        self._library.traffic_seconds.argtypes = [ctypes.c_int, ctypes.c_long, ctypes.c_long]
        self._peaks: dict[tuple[int, str], float] = {}

    def peak_flops(self, threads: int, precision: str) -> float:
        """The best so far. It is measured again each time, since a busy moment would lower it."""
        key = threads, precision
        measured = self._library.peak_flops(threads, PRECISIONS.index(precision))
        self._peaks[key] = max(measured, self._peaks.get(key, 0))
        return self._peaks[key]

    def traffic_seconds(self, threads: int, problem: Problem, precision: str) -> float:
        # A model's f32 weights can be kept in bf16.
        read = problem.bytes_read // 2 if precision == "bf16" else problem.bytes_read
        seconds: float = self._library.traffic_seconds(threads, read, problem.bytes_written)
        if seconds < 0:
            raise MemoryError(f"cannot measure bandwidth for {problem.name}")
        return seconds
