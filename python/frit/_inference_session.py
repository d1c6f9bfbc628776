"""One model behind ONNX Runtime's interface."""

import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from numpy.typing import NDArray

from frit import _native
from frit._arguments import named
from frit._copies import CopyableModel
from frit._io_binding import IOBinding
from frit._jobs import Job
from frit._lacking import CHOOSING_PROVIDERS, refused
from frit._library import c, decode, given, listed
from frit._loops import Loops
from frit._model import Source, opened
from frit._native import Error
from frit._options import (
    CPU_PROVIDER,
    CUDA_PROVIDER,
    Provider,
    RunOptions,
    SessionOptions,
    device_of,
    warn_of_unkept_promises,
)
from frit._ort_value import ElementType, OrtValue, checked_value
from frit._resources import Resources
from frit._session import Variables
from frit._settings import Options
from frit._tuning import unused


def _fixed_shapes(source: Source, sizes: Mapping[str, int]) -> dict[str, Sequence[int]]:
    """The inputs whose shapes these sizes settle. Others follow where they have the same names."""
    if isinstance(source, Loops):
        raise Error("a loop graph's sizes cannot be fixed; give `run` sizes=")
    with opened(source, []) as graph:
        ports = {
            decode(c.value_name(value)): _native.port_at(given(c.value_type, value))
            for value in listed(c.graph_input, graph)
        }
    shapes: dict[str, Sequence[int]] = {}
    present, fixed = set(), set()
    for name, (_, _, kind, axes, _) in ports.items():
        symbols = {size for size, _, _ in axes or () if not isinstance(size, int)}
        present |= symbols
        if symbols and symbols <= sizes.keys() and kind.startswith("tensor"):
            shapes[name] = [x if isinstance(x, int) else sizes[str(x)] for x, _, _ in axes or ()]
            fixed |= symbols
    for name in sorted(sizes.keys() & present - fixed):
        reason = "each input that has it has another size that is not fixed"
        warnings.warn(f'size "{name}" stays symbolic: {reason}', stacklevel=3)
    return shapes


class InferenceSession(CopyableModel):
    """One model in a session of its own, with ONNX Runtime's interface."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        operators: Mapping[str, Loops] | None = None,
        picklable: bool | None = None,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: object = True,
        read_config_from_model: object = False,
        **options: Unpack[Options],
    ) -> None:
        if device := device_of(providers, provider_options, options.get("device")):
            options["device"] = device
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise Error(f"sess_options must be a SessionOptions, not {sess_options!r}")
        warn_of_unkept_promises(self._options)
        if options.get("threads") is None:
            options["threads"] = self._options.intra_op_num_threads
        if sizes := getattr(self._options, "_fixed_sizes", None):
            options["shapes"] = _fixed_shapes(path_or_bytes, sizes) | dict(
                options.get("shapes") or {}
            )
        resources = Resources()
        resources.register(operators)
        super().__init__(resources, None, path_or_bytes, picklable, **options)
        self.variables = Variables(resources)

    # ---- Runs ----

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, "")`, or after a failure
        `callback([], user_data, message)`. The inputs must not change until then."""
        if not callable(callback):
            raise Error(f"callback must be a function, not {callback!r}")
        if not isinstance(run_options, RunOptions | None):
            raise Error(f"run_options must be a RunOptions, not {run_options!r}")
        fed = dict(named("input_feed", input_feed))
        for port in self._input_args:
            if port.name not in fed and not port.type.startswith("optional"):
                raise self._input_error(port.name, "is missing")

        def report_stop() -> None:
            # On a thread of its own, since whoever set the flag may hold a lock that it takes.
            threading.Thread(target=callback, args=([], user_data, _native.terminated)).start()

        def report(job: Job) -> None:
            if job.cancelled():
                if job._is_terminated:
                    report_stop()
                else:
                    callback([], user_data, "the run was cancelled, since the process is ending")
            elif failure := job.exception():
                callback([], user_data, str(failure))
            else:
                callback(job.result(), user_data, "")

        if run_options and run_options.terminate:
            report_stop()
            return
        job = self.submit(output_names, fed, callback=report)
        if run_options:
            run_options._watch(job)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        if not isinstance(iobinding, IOBinding) or iobinding._session is not self:
            raise Error("iobinding must be one that this session's io_binding() gave")
        iobinding._run(run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        """The outputs are in host memory."""
        pairs = named("input_dict_ort_values", input_dict_ort_values)
        feed = {name: checked_value(f'input "{name}"', value) for name, value in pairs}
        results = self.run(output_names, feed, run_options)
        types = self._output_types
        return [
            OrtValue(result, types.get(name, ""))
            for name, result in zip(output_names or types, results, strict=True)
        ]

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, device_id)

    run_with_ortvaluevector = refused("use run_with_ort_values or an IOBinding")

    # ---- Providers and options ----

    def get_providers(self) -> list[str]:
        return [CUDA_PROVIDER, CPU_PROVIDER] if self._gpu >= 0 else [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {
            provider: {"device_id": str(self._gpu)} if provider == CUDA_PROVIDER else {}
            for provider in self.get_providers()
        }

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Only those that lead to the device that the session is on."""
        own = f"cuda:{self._gpu}" if self._gpu >= 0 else "cpu"
        if (wanted := device_of(providers, provider_options, None) or "cpu") != own:
            raise Error(f"a session cannot move from {own} to {wanted}; make a new one")

    def get_session_options(self) -> SessionOptions:
        return self._options

    def end_profiling(self) -> str:
        if getattr(self._options, "enable_profiling", False):
            raise Error("no profile was written; session.profile(feed) gives one")
        return ""

    def get_profiling_start_time_ns(self) -> int:
        self.end_profiling()
        return 0

    def get_tuning_results(self) -> list[Any]:
        return []

    set_tuning_results = set_ep_dynamic_options = release_captured_graph = unused
    enable_fallback = disable_fallback = unused

    get_input_epdevices = refused(CHOOSING_PROVIDERS)
    get_input_memory_infos = refused("an input may be on the host or on the session's GPU")
    get_output_memory_infos = refused("an IOBinding puts an output on either side")
    get_provider_graph_assignment_info = refused("plan() shows what runs each node")
