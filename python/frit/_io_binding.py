"""ONNX Runtime's IOBinding: the inputs and outputs of runs, each where its user wants it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from frit import _cuda
from frit._device import Side
from frit._model import Model
from frit._native import Error
from frit._ort_value import HOST, ElementType, OrtValue, checked_value, gpu_named, value_at

_NO_WAIT = "disable_synchronize_execution_providers"


@dataclass
class _Output:
    """With a side, the binding allocates the value, and later runs write over it if they fit."""

    value: OrtValue
    side: Side | None = None


def _form(content: Any) -> object:
    return getattr(content, "dtype", None), getattr(content, "shape", None)


class IOBinding:
    """`InferenceSession.io_binding` makes one. Nothing is copied on binding: a run reads and writes
    the bound memory itself. One thread uses a binding at a time."""

    def __init__(self, session: Model) -> None:
        if not isinstance(session, Model):
            raise Error(f"an IOBinding needs a session, not {session!r}")
        self._session = session
        self._inputs: dict[str, object] = {}
        self._outputs: dict[str, _Output] = {}
        self._latest_shapes: object = None

    def _bind_input(self, name: str, content: object) -> None:
        if name not in self._session._input_types:
            raise self._session._input_error(name, "does not exist")
        self._inputs[name] = content

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, checked_value(f'input "{name}"', ortvalue)._content)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        value = value_at(self._gpu(name, device_type, device_id), element_type, shape, buffer_ptr)
        self.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if checked_value(f'output "{name}"', ortvalue).is_tensor():
            self._outputs[name] = _Output(ortvalue)
        else:
            self.bind_output(name)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run allocates the output on that device."""
        gpu = self._gpu(name, device_type, device_id)
        if buffer_ptr is None:
            self._outputs[name] = _Output(OrtValue(None), Side(gpu != HOST))
        elif element_type is None or shape is None:
            raise Error(f'output "{name}" has a buffer_ptr, and so needs element_type and shape')
        else:
            self._outputs[name] = _Output(value_at(gpu, element_type, shape, buffer_ptr))

    def _gpu(self, name: str, device_type: str, device_id: int) -> int:
        gpu, own = gpu_named(device_type, device_id), self._session._gpu
        if gpu not in (HOST, own):
            place = "the processor" if own == HOST else f"cuda:{own}"
            raise Error(f'"{name}" cannot be bound on cuda:{gpu}: the session runs on {place}')
        return gpu

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all that the session's GPU has been given, on any stream."""
        if self._session._gpu != HOST:
            _cuda.wait_for_gpu(self._session._gpu)

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> list[OrtValue]:
        """In the order of their binding."""
        return [output.value for output in self._outputs.values()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        def copied(content: object) -> object:
            if isinstance(content, list):
                return [np.array(item) for item in content]
            return None if content is None else np.array(content)

        return [copied(value._content) for value in self.get_outputs()]

    def _run(self, run_options: object) -> None:
        if not self._outputs:
            raise Error("no output is bound; call bind_output or bind_ortvalue_output first")
        session = self._session
        shapes = {name: getattr(item, "shape", object()) for name, item in self._inputs.items()}
        fitting = session._shaped_by_inputs if shapes == self._latest_shapes else ()
        out = {
            name: output.value._content
            if output.side is None or (name in fitting and output.value.is_tensor())
            else output.side
            for name, output in self._outputs.items()
        }
        results = session.run(list(out), self._inputs, run_options, out=out)
        self._latest_shapes = shapes
        for (name, output), result in zip(self._outputs.items(), results, strict=True):
            if result is output.value._content:
                continue
            made = OrtValue(result, session._output_types.get(name, ""))
            if made.is_tensor() and _form(result) == _form(output.value._content):
                output.value.update_inplace(made)
            else:
                output.value = made
        if session._gpu != HOST and getattr(run_options, "_entries", {}).get(_NO_WAIT) != "1":
            _cuda.wait_for_stream(session._gpu, 0)
