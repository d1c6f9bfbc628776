"""InferenceSession, all but `run`, which is in C."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.typing import NDArray

from frit import _inputs, _loops, _native
from frit._arguments import count, named, names, text
from frit._loops import Loops
from frit._native import Error
from frit._options import Provider, SessionOptions, check_providers, get_available_providers


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, a symbol's name, or None if it has neither."""

    name: str
    shape: list[int | str | None]
    type: str


@dataclass(frozen=True)
class ModelMetadata:
    graph_name: str
    producer_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession(_native.Model):
    """An ONNX model (a path or bytes) or a loop graph, compiled once for all its symbolic sizes."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview | Loops,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
        target: str | None = None,
        memory_limit: int | None = None,
        interpret: bool = False,
        operators: Mapping[str, Loops] | None = None,
        precision: str | None = None,
        exact_nodes: Iterable[str] = (),
        gears: Mapping[str, Sequence[int]] | None = None,
        state: Mapping[str, str] | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise Error(f"InferenceSession has no option {', '.join(unknown)}")
        if gears:
            raise Error(f"gears={gears!r} is not supported by this version of Frit")
        check_providers(providers)
        self._options = SessionOptions() if sess_options is None else sess_options
        if not hasattr(self._options, "intra_op_num_threads"):
            raise Error(f"sess_options must be a SessionOptions, not {sess_options!r}")
        if threads is None:
            threads = self._options.intra_op_num_threads
        source, is_path = _source(path_or_bytes)
        super().__init__(
            source,
            is_path,
            operators=[] if operators is None else _operators(operators),
            device=None if device is None else text("device", device),
            target=None if target is None else text("target", target),
            threads=count("threads", threads, bits=31),
            memory_limit=count("memory_limit", memory_limit or 0, bits=63),
            interpret=interpret,
            states=[] if state is None else _states(state),
            precision=None if precision is None else text("precision", precision),
            exact_nodes=names("exact_nodes", exact_nodes),
        )
        self._loops_name = path_or_bytes.name if isinstance(path_or_bytes, Loops) else ""
        self._input_dtypes = {name: dtype for name, _, _, dtype in self._inputs() + self._states()}

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape, f"tensor({kind})") for name, shape, kind, _ in self._inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape, f"tensor({kind})") for name, shape, kind, _ in self._outputs()]

    def get_states(self) -> list[NodeArg]:
        """The inputs that the option `state` has the session keep."""
        return [NodeArg(name, shape, f"tensor({kind})") for name, shape, kind, _ in self._states()]

    def get_modelmeta(self) -> ModelMetadata:
        description = self._description()
        if description is None:
            return ModelMetadata(self._loops_name, "", "", "", 0, {})
        facts = json.loads(description)
        keys = ("name", "producer", "domain", "description", "version", "metadata")
        return ModelMetadata(*(facts[key] for key in keys))

    def get_providers(self) -> list[str]:
        return get_available_providers()

    def get_session_options(self) -> SessionOptions:
        return self._options

    def plan(self, loops: bool = False) -> dict[str, Any]:
        """The tasks and memory of the latest run, or of the compiled program before any.

        With `loops`, each task also has its loops as text.
        """
        plan: dict[str, Any] = json.loads(self._plan(bool(loops)))
        return plan

    def _size_pairs(self, sizes: object) -> list[tuple[str, int]]:
        """`run` calls this if it is given sizes."""
        return [(name, count(f'size "{name}"', size, 63)) for name, size in named("sizes", sizes)]

    # `run` calls the next two for an input that it cannot read as it is.

    def _to_array(self, name: str, value: object) -> NDArray[Any]:
        try:
            return _inputs.to_array(value, self._input_dtypes.get(name))
        except Exception as cause:  # array-like objects may raise anything
            raise self._input_error(name, f"cannot be read as a tensor: {cause}") from cause

    def _refuse_array(self, name: str, array: NDArray[Any]) -> NoReturn:
        raise self._input_error(name, f"is {array.dtype} of rank {array.ndim}, which Frit lacks")

    def _input_error(self, name: str, fault: str) -> Error:
        inputs = self.get_inputs()
        ports = [port for port in inputs + self.get_states() if port.name == name] or inputs
        expected = ", ".join(f'"{port.name}" {port.type} {port.shape}' for port in ports)
        return Error(f'input "{name}" {fault}; the model expects {expected or "no inputs"}')


def _source(model: object) -> tuple[object, bool]:
    """The model's path or content, and whether it is the path."""
    if isinstance(model, Loops):
        return _loops.build(model), False
    if isinstance(model, bytes | bytearray):
        return model, False
    if isinstance(model, memoryview):
        return model.tobytes(), False
    if not isinstance(model, str | os.PathLike):
        raise Error(f"a model is a path or bytes, or a frit.Loops, not {type(model).__name__}")
    path = os.fsencode(model)
    if b"\0" in path:
        raise Error(f"the path {model!r} contains a null character")
    return path, True


def _states(state: object) -> list[tuple[str, str]]:
    return [(name, text(f'state["{name}"]', output)) for name, output in named("state", state)]


def _operators(operators: object) -> list[tuple[str, str, object]]:
    built = []
    for key, loops in named("operators", operators):
        if not isinstance(loops, Loops):
            raise Error(f'the operator "{key}" must be a frit.Loops, not {type(loops).__name__}')
        domain, _, name = key.rpartition(".")
        built.append((domain, name, _loops.build(loops)))
    return built
