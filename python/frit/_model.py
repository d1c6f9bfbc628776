"""A compiled model, all but `run`, which is in C."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from frit import _cuda, _device, _inputs, _loops, _native
from frit._arguments import count, named, path_of
from frit._graph import Graph
from frit._jobs import Job
from frit._lacking import Lacking
from frit._library import c, given, given_json, given_text, listed
from frit._loops import Loops
from frit._native import Error
from frit._ort_value import OrtValue
from frit._resources import Resources
from frit._settings import Options, Settings, tensor_list

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Graph | Loops


@dataclass(slots=True)
class NodeArg:
    """An input or output. A size is a number, a symbol's name, or None if it has neither."""

    name: str
    shape: list[int | str | None]
    type: str
    layout: str = "ND"

    def _copy(self) -> NodeArg:
        return NodeArg(self.name, self.shape.copy(), self.type, self.layout)


def _described(ports: list[_native._Port]) -> list[NodeArg]:
    """An unknown rank gives an empty shape, as in ONNX Runtime."""
    return [
        NodeArg(name, [size for size, _, _ in sizes or ()], kind, layout)
        for name, _, kind, sizes, layout in ports
    ]


def _shaped_by(inputs: list[NodeArg], outputs: list[_native._Port]) -> set[str]:
    """The outputs whose shapes follow from those of the inputs."""
    given = {size for port in inputs for size in port.shape if size}
    return {
        name
        for name, _, _, sizes, _ in outputs
        if sizes is not None and all(isinstance(size, int) or size in given for size, _, _ in sizes)
    }


@dataclass(frozen=True)
class ModelMetadata:
    graph_name: str
    producer_name: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]

    @property
    def graph_description(self) -> NoReturn:
        raise Lacking("graph_description", "`description` is the model's, and onnx reads the rest")


def _file(source: object) -> tuple[bytes] | tuple[object, int]:
    """The arguments that give C a path, or bytes."""
    if isinstance(source, str | os.PathLike):
        return (path_of(source),)
    if not isinstance(source, bytes | bytearray | memoryview):
        kind = type(source).__name__
        raise Error(f"a model is a path or bytes, a frit.Graph or a frit.Loops, not {kind}")
    content = np.frombuffer(
        source.tobytes() if isinstance(source, memoryview) else source, np.uint8
    )
    return content.ctypes, content.size


@contextlib.contextmanager
def opened(source: object, borrowed: list[object]) -> Iterator[int]:
    """The address of a graph that no other thread can reach."""
    if isinstance(source, Graph):
        copy = source.copy()
        borrowed += copy._root.borrowed
        yield copy._address
        return
    file = _file(source)
    address = given(c.graph_open if len(file) == 1 else c.graph_view, *file)
    try:
        yield address
    finally:
        c.graph_free(address)


def _add(
    session: int, source: Source, options: object, borrowed: list[object]
) -> tuple[int, ModelMetadata]:
    if isinstance(source, Loops):
        with _loops.built(source) as loops:
            address = given(c.session_add_loops, session, loops, options)
        return address, ModelMetadata(source.name, "", "", "", 0, {})
    if isinstance(source, Graph):
        with opened(source, borrowed) as graph:
            described = given_json(c.graph_describe, graph)
            address = given(c.session_add, session, graph, options)
    else:
        file = _file(source)
        load = c.session_load if len(file) == 1 else c.session_load_bytes
        address = given(load, session, *file, options)
        described = json.loads(c.model_description(address).decode(errors="replace"))
    keys = ("name", "producer", "domain", "description", "version", "metadata")
    return address, ModelMetadata(*(described[key] for key in keys))


class Model(_native.Model):
    """A graph that is compiled, once for all its symbolic sizes. `Session.add` makes one."""

    def __init__(
        self,
        resources: Resources,
        model_id: str | None,
        source: Source,
        /,
        **options: Unpack[Options],
    ) -> None:
        borrowed: list[object] = []
        with Settings(borrowed) as settings:
            settings.set_options(model_id, **options)
            address, facts = _add(resources.address, source, settings.pointer, borrowed)
            super().__init__(address)
            self._resources, self._borrowed, self._facts = resources, borrowed, facts
        inputs, self._output_ports = self._ports(c.model_input), self._ports(c.model_output)
        fed = inputs + self._ports(c.model_state) + self._ports(c.model_initializer)
        self._input_types = {port[0]: port[1:3] for port in fed}
        # Many programs ask for an input's name at every call.
        self._input_args, self._output_args = _described(inputs), _described(self._output_ports)
        self._output_types = {port.name: port.type for port in self._output_args}
        self._shaped_by_inputs = _shaped_by(self._input_args, self._output_ports)
        self._gpu: int = c.model_gpu(address)
        self._loans = _device.Loans()

    def _ports(self, function: Callable[[int, int], Any]) -> list[_native._Port]:
        return [_native.port_at(port) for port in listed(function, self._address())]

    def get_inputs(self) -> list[NodeArg]:
        self._address()
        return [port._copy() for port in self._input_args]

    def get_outputs(self) -> list[NodeArg]:
        self._address()
        return [port._copy() for port in self._output_args]

    def get_states(self) -> list[NodeArg]:
        """The inputs that the option `state` has the model keep."""
        return _described(self._ports(c.model_state))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initialiser, and so need not be fed."""
        return _described(self._ports(c.model_initializer))

    def get_modelmeta(self) -> ModelMetadata:
        self._address()
        return self._facts

    def compile(self) -> None:
        """Compiles a model that was added with `compile_later`, unless that has been done."""
        c.model_compile(self._address())

    def submit(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        *,
        out: Mapping[str, object] | None = None,
        callback: Callable[[Job], object] | None = None,
    ) -> Job:
        """Starts `run` in the background. The arrays must not change until it has ended, and then
        `callback` is called with the job."""
        return Job(self, output_names, input_feed, out, callback)

    def reset_state(self) -> None:
        """Makes the states as they were before the first run."""
        c.model_reset_state(self._address())

    def plan(self, loops: bool = False) -> dict[str, Any]:
        """The tasks and memory of the latest run, or of the compiled program before any.

        With `loops`, each task also has its loops as text.
        """
        plan: dict[str, Any] = given_json(c.model_plan, self._address(), bool(loops))
        return plan

    def assembly(self, kernel: int) -> str:
        """The machine code of one of the `kernels` that the plan's tasks name."""
        return given_text(c.model_assembly, self._address(), count("a kernel", kernel, 31))

    def profile(self, input_feed: Mapping[str, object], runs: int = 0) -> dict[str, Any]:
        """Each task's time, work and share of the machine's limit, and a trace for Perfetto.

        It runs the model `runs` times, or by default for a second.
        """
        inputs = self._host_tensors(input_feed)
        profile: dict[str, Any] = given_json(
            c.model_profile, self._address(), inputs, len(inputs), count("runs", runs, 31)
        )
        return profile

    def _host_tensors(self, input_feed: Mapping[str, object]) -> Any:
        values = {
            name: self._to_array(name, value, 0) if _inputs.is_plain(value) else value
            for name, value in named("input_feed", input_feed)
        }
        return tensor_list("input_feed", values)

    def verify(self) -> None:
        """Proves that no two tasks of that plan that may overlap share bytes."""
        c.model_verify(self._address())

    # `run` calls the next two for an item of `out` that is no array, and one that does not fit.

    def _borrow_buffer(self, name: str, buffer: object, stream: int) -> object:
        """A view of it, or a bool that tells whether the output is to be allocated on the GPU."""
        if isinstance(buffer, _device.Side):
            return buffer.value
        try:
            view = _device.borrow(buffer, self._gpu, stream)
        except Exception as cause:  # array-like objects may raise anything
            raise Error(f'out["{name}"] cannot be written to: {cause}') from cause
        return view or self._refuse_buffer(name, buffer)

    def _refuse_buffer(self, name: str, view: object) -> NoReturn:
        if isinstance(view, _device.DeviceArray):
            if not view._fields()[2]:
                raise Error(f'out["{name}"] must be contiguous')
        elif not (isinstance(view, np.ndarray) and view.flags.c_contiguous and view.flags.behaved):
            raise Error(f'out["{name}"] must be a writable, C-contiguous NumPy array')
        forms = {port.name: f"{port.type} {port.shape}" for port in self.get_outputs()}
        raise Error(
            f'out["{name}"] is {view.dtype} {list(view.shape)}, '
            f"but the output is {forms.get(name, 'of no such type')}"
        )

    _stream_handle = staticmethod(_cuda.stream_handle)

    def _hold(self, stream: int, borrowed: object, wait: bool) -> None:
        """`run` calls this if it has read or written tensors that belong to other streams."""
        if wait:
            _cuda.wait_for_stream(self._gpu, stream)
        self._loans.hold(self._gpu, stream, borrowed)

    def _size_pairs(self, sizes: object) -> list[tuple[str, int]]:
        """`run` calls this if it is given sizes."""
        return [(name, count(f'size "{name}"', size, 63)) for name, size in named("sizes", sizes)]

    # `run` calls the next two for an input that it cannot read as it is.

    def _to_array(self, name: str, value: object, stream: int) -> object:
        dtype, kind = self._input_types.get(name, (None, ""))
        if isinstance(value, OrtValue):
            value = value._content
        try:
            if value is None and kind.startswith("optional"):
                return None
            if "seq(" in kind and isinstance(value, list | tuple):
                return [_inputs.to_array(item, dtype) for item in value]
            return _device.read(value, dtype, self._gpu, stream)
        except Exception as cause:  # array-like objects may raise anything
            raise self._input_error(name, f"cannot be read as a tensor: {cause}") from cause

    def _refuse_array(self, name: str, array: NDArray[Any]) -> NoReturn:
        raise self._input_error(name, f"is {array.dtype} of rank {array.ndim}, which Frit lacks")

    def _input_error(self, name: str, fault: str) -> Error:
        inputs, others = self.get_inputs(), self.get_states() + self.get_overridable_initializers()
        ports = [port for port in inputs + others if port.name == name] or inputs
        expected = ", ".join(f'"{port.name}" {port.type} {port.shape}' for port in ports)
        return Error(f'input "{name}" {fault}; the model expects {expected or "no inputs"}')
