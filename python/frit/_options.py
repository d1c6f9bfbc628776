"""ONNX Runtime's options and providers, so that code written for it runs unchanged."""

import enum
import warnings
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from frit import _cuda
from frit._arguments import count, text
from frit._jobs import Job
from frit._lacking import CHOOSING_PROVIDERS, refused
from frit._native import Error

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"

_REPLACING_WEIGHTS = "replace the constant in a frit.Graph, or fix an input with constants="
_PROMISING_FIELDS = ("enable_profiling", "optimized_model_filepath")
_UNKEPT_PROMISES = {
    "session.enable_profiling": "no profile is written; session.profile(feed) gives one",
    "session.optimized_model_filepath": "no file is written; frit.compile writes a .frit file",
    "ep.context_enable": "no file is written; frit.compile writes a .frit file",
    "session.collect_node_memory_stats_to_file": "no file is written; plan() has the sizes",
    "session.set_denormal_as_zero": "subnormal numbers keep their values",
    "session.disable_cpu_ep_fallback": "plan() shows what runs on the processor",
    "session.intra_op_thread_affinities": "threads run on any core that the process may use",
    "session.strict_shape_type_inference": "the shapes that a model declares are only hints",
    "session.allow_released_opsets_only": "every opset that Frit knows is loaded",
}
_UNKEPT_BY_CUDA = {
    "user_compute_stream": "runs go on the default stream, unless `run` is given stream=",
    "gpu_mem_limit": "the option memory_limit bounds what runs may hold",
}


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Error(f"the options have no entry {key!r}")
    return entries[key]


@dataclass
class SessionOptions:
    """`intra_op_num_threads` sets the thread count. What tunes ONNX Runtime is unused, and a
    session warns of what else it does not honour."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = ""
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _fixed_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._fixed_sizes[text("a size's name", name)] = count(f'size "{name}"', size, bits=63)

    def has_providers(self) -> bool:
        return False

    def clear_ep_context_data_read_func(self) -> None:
        """Has no effect, since none can be set."""

    add_free_dimension_override_by_denotation = refused("fix the size by its name")
    add_initializer = refused(_REPLACING_WEIGHTS)
    add_external_initializers = refused(_REPLACING_WEIGHTS)
    add_external_initializers_from_files_in_memory = refused("load the model from its path")
    add_provider = refused(CHOOSING_PROVIDERS)
    add_provider_for_devices = refused(CHOOSING_PROVIDERS)
    set_provider_selection_policy = refused(CHOOSING_PROVIDERS)
    set_provider_selection_policy_delegate = refused(CHOOSING_PROVIDERS)
    register_custom_ops_library = refused("frit.load_package loads operators written for Frit")
    set_ep_context_data_read_func = refused("frit.compile stores compiled models")
    set_load_cancellation_flag = refused("a signal whose handler raises stops a load")


def warn_of_unkept_promises(options: Any) -> None:
    """Programs that set these run all the same, so they are no errors."""
    asked = {f"session.{name}": getattr(options, name, None) for name in _PROMISING_FIELDS}
    asked |= getattr(options, "_entries", {})
    for key, outcome in _UNKEPT_PROMISES.items():
        if asked.get(key) not in (None, False, "", "0"):
            warnings.warn(f"{key.removeprefix('session.')} is ignored: {outcome}", stacklevel=3)


@dataclass(slots=True)
class RunOptions:
    """Setting `terminate` stops the runs that were given these options, and refuses new ones until
    it is cleared. The rest are unused."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _terminate: bool = field(default=False, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        for reference in _watched_jobs.keyrefs() if value else ():
            if (job := reference()) and _watched_jobs.get(job) is self:
                job._terminate()

    def _watch(self, job: Job) -> None:
        """A run on the caller's thread asks for the flag, but a job has to be told."""
        _watched_jobs[job] = self
        if self._terminate:
            job._terminate()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    add_active_adapter = refused("feed the adapter's weights as inputs")


_watched_jobs: weakref.WeakKeyDictionary[Job, RunOptions] = weakref.WeakKeyDictionary()


def get_available_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER] if _cuda.gpu_count() else [CPU_PROVIDER]


def get_device() -> str:
    return "GPU" if _cuda.gpu_count() else "CPU"


def get_all_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER]


def _gpu_number(settings: object) -> int:
    given = settings if isinstance(settings, Mapping) else {}
    for key, outcome in _UNKEPT_BY_CUDA.items():
        if str(given.get(key, 0)) != "0":
            warnings.warn(f"{key} is ignored: {outcome}", stacklevel=4)
    number = given.get("device_id", 0)
    return count("device_id", int(number) if str(number).isdecimal() else number, bits=31)


def device_of(
    providers: Sequence[Provider] | None, settings: Sequence[object] | None, device: object
) -> str | None:
    """Providers are an order of preference: one must exist, and passing over others is reported.
    Where a `device` is asked for too, it has to be among them."""
    if isinstance(providers, str) or not isinstance(providers, Sequence | None):
        raise Error(f"providers must be a list of names, not {providers!r}")
    if not providers:
        return None
    names = [entry[0] if isinstance(entry, tuple) and entry else entry for entry in providers]
    if device is not None:
        if (CUDA_PROVIDER if str(device).startswith("cuda") else CPU_PROVIDER) not in names:
            raise Error(f'device "{device}" is not among the providers {names}')
        return None
    for position, name in enumerate(names):
        if name == CPU_PROVIDER or (name == CUDA_PROVIDER and _cuda.gpu_count()):
            if position:
                warnings.warn(f"{names[0]} is not available; using {name}", stacklevel=3)
            entry = providers[position]
            own = entry[1:] if isinstance(entry, tuple) else list(settings or ())[position:]
            return "cpu" if name == CPU_PROVIDER else f"cuda:{_gpu_number(own and own[0])}"
    available = ", ".join(get_available_providers())
    raise Error(f"none of the providers {names} is available; here Frit has {available}")
