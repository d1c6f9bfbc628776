"""Settings and fixtures for all the Python tests."""

import os
import platform
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

X86_LEVELS = {
    "x86-64-v2": {"sse4_2", "popcnt"},
    "x86-64-v3": {"avx2", "fma", "f16c", "bmi2"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}


def runnable_targets():
    if platform.machine() == "aarch64":
        return ["aarch64"]
    features = set(Path("/proc/cpuinfo").read_text().split())
    return [target for target, needed in X86_LEVELS.items() if needed <= features]


@pytest.fixture(scope="session", params=runnable_targets())
def target(request):
    """Each target that this processor can run."""
    return request.param
