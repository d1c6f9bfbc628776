"""Calls that tune ONNX Runtime's logs, arenas and thread pools. They are accepted and unused."""

import enum
from dataclasses import dataclass


class OrtAllocatorType(enum.IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(enum.IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        """Frit plans its arenas itself."""


def unused(*arguments: object, **keywords: object) -> None:
    """Has no effect: Frit does not log or report, and sees to its memory and libraries itself."""


create_and_register_allocator = create_and_register_allocator_v2 = unused
disable_telemetry_events = enable_telemetry_events = preload_dlls = unused
set_default_logger_callback = set_default_logger_severity = set_default_logger_verbosity = unused
set_global_thread_pool_sizes = unused
