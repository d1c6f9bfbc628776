"""InferenceSession, all but `run`, which is in C."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from numpy.typing import NDArray

from frit import _inputs, _native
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
    """An ONNX model, from a path or bytes, compiled once for all its symbolic sizes."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        threads: int | None = None,
        device: str = "cpu",
        target: str | None = None,
        memory_limit: int | None = None,
        interpret: bool = False,
        precision: str | None = None,
        gears: Mapping[str, Sequence[int]] | None = None,
        state: Mapping[str, str] | None = None,
        **unknown: object,
    ) -> None:
        if unknown:
            raise Error(f"InferenceSession has no option {', '.join(unknown)}")
        for name, value in {"precision": precision, "gears": gears, "state": state}.items():
            if value:
                raise Error(f"{name}={value!r} is not supported by this version of Frit")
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
            device=_text("device", device),
            target=_text("target", target),
            threads=_count("threads", threads, bits=31),
            memory_limit=_count("memory_limit", memory_limit or 0, bits=63),
            interpret=interpret,
        )
        self._input_dtypes = {name: dtype for name, _, _, dtype in self._inputs()}

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape, f"tensor({kind})") for name, shape, kind, _ in self._inputs()]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(name, shape, f"tensor({kind})") for name, shape, kind, _ in self._outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        facts = json.loads(self._description())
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

    # `run` calls the next two for an input that it cannot read as it is.

    def _to_array(self, name: str, value: object) -> NDArray[Any]:
        try:
            return _inputs.to_array(value, self._input_dtypes.get(name))
        except Exception as cause:  # array-like objects may raise anything
            raise self._input_error(name, f"cannot be read as a tensor: {cause}") from cause

    def _refuse_array(self, name: str, array: NDArray[Any]) -> NoReturn:
        raise self._input_error(name, f"is {array.dtype} of rank {array.ndim}, which Frit lacks")

    def _input_error(self, name: str, fault: str) -> Error:
        ports = [port for port in self.get_inputs() if port.name == name] or self.get_inputs()
        expected = ", ".join(f'"{port.name}" {port.type} {port.shape}' for port in ports)
        return Error(f'input "{name}" {fault}; the model expects {expected or "no inputs"}')


def _source(model: object) -> tuple[bytes | bytearray, bool]:
    """The model's path or content, and whether it is the path."""
    if isinstance(model, bytes | bytearray):
        return model, False
    if isinstance(model, memoryview):
        return model.tobytes(), False
    if not isinstance(model, str | os.PathLike):
        raise Error(f"a model is a path or bytes, not {type(model).__name__}")
    path = os.fsencode(model)
    if b"\0" in path:
        raise Error(f"the path {model!r} contains a null character")
    return path, True


def _text(option: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value.isprintable()):
        return value
    raise Error(f"{option} must be a name, not {value!r}")


def _count(option: str, value: Any, bits: int) -> int:
    if hasattr(value, "__index__") and 0 <= operator.index(value) < 1 << bits:
        return operator.index(value)
    raise Error(f"{option} must be a whole number from 0 to 2^{bits} - 1, not {value!r}")
