"""The least time that a problem can take here, from measured bandwidth and arithmetic peak."""

import ctypes
import subprocess
from pathlib import Path

from bench.engines import Settings
from bench.problem import Problem


class Limits:
    def __init__(self, settings: Settings, scratch: str) -> None:
        path = f"{scratch}/limits.so"
        source = Path(__file__).with_name("limits.c")
        flags = ["-O2", f"-march={settings.target or 'native'}", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run(["cc", *flags, "-shared", "-fPIC", source, "-o", path], check=True)
        self._threads = settings.threads
        self._library = ctypes.CDLL(path)
        self._library.peak_flops.restype = ctypes.c_double
        self._library.traffic_seconds.restype = ctypes.c_double
        self._library.traffic_seconds.argtypes = [ctypes.c_int, ctypes.c_long, ctypes.c_long]
        self.peak_flops: float = self._library.peak_flops(self._threads)

    def seconds(self, problem: Problem) -> float:
        moving: float = self._library.traffic_seconds(
            self._threads, problem.bytes_read, problem.bytes_written
        )
        if moving < 0:
            raise MemoryError(f"cannot measure bandwidth for {problem.name}")
        return max(moving, problem.flops / self.peak_flops)
