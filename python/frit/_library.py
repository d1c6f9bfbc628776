"""The C API, for all but runs. Its objects are known here by their addresses."""

import ctypes
import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from numpy.typing import NDArray

from frit import _inputs, _native
from frit._native import Error

_TYPES: dict[str, Any] = {
    "p": c_void_p, "s": c_char_p, "i": c_int, "l": c_int64, "z": c_size_t, "d": c_double,
    "b": c_bool, "e": c_void_p, "v": None,
}  # fmt: skip

# By result and parameters. "e" is an error, which is raised. "!" releases the GIL, and so is for no
# call on a graph that another thread can reach.
_FUNCTIONS = {
    "s:p": "error_message graph_name node_name node_type node_domain node_pinned_to value_name"
    " model_description",
    "s:i": "layout_name",
    "s:pi": "graph_output_name node_input_port node_output_port node_annotation_key",
    "s:ps": "node_annotation",
    "p:s": "graph_new",
    "p:is": "error_new",
    "p:p": "graph_holder node_graph value_graph value_node value_constant",
    "p:pi": "graph_input graph_output node_input node_output_at node_waits_for model_input"
    " model_output model_state model_initializer",
    "p:pp": "constant borrowed_constant graph_next_node session_new_with",
    "p:ps": "graph_find_node node_output node_subgraph",
    "p:pss": "node_new",
    "p:psp": "variable node_declare_output described_input",
    "b:p": "node_is_registered node_is_removed value_is_variable",
    "b:pip": "node_attribute_at",
    "b:psp": "node_attribute",
    "i:p": "node_input_count node_output_count model_gpu",
    "l:p": "model_run_count",
    "v:pl": "model_set_run_count",
    "i:ppi": "value_readers",
    "v:p": "error_free graph_free graph_sort loops_free node_mark node_remove job_free",
    "v:pi": "graph_remove_output",
    "v:pp": "node_wait_for node_stop_waiting node_replace value_replace",
    "v:ps": "node_pin node_unset",
    "v:pip": "graph_set_output node_connect_at",
    "v:psb": "node_declare_input",
    "v:psd": "node_set_float",
    "v:psl": "node_set_int",
    "v:psp": "node_connect node_set_tensor",
    "v:pss": "node_set_string node_annotate",
    "v:pspi": "node_set_ints node_set_floats node_set_strings",
    "v:pspp": "described_output",
    "e:p": "graph_take_error registry_describe",
    "e:pp": "graph_copy graph_describe graph_infer graph_optimize value_type value_layout",
    "e:ppp": "graph_serialize",
    "e:psb": "graph_save",
    "!s:pi": "session_variable",
    "!v:p": "session_free model_reset_state job_cancel",
    "!e:p": "model_compile model_verify job_wait",
    "!e:s": "package_load",
    "!e:ps": "session_remove session_save session_restore",
    "!e:sp": "graph_load graph_open",
    "!e:ppi": "model_read_states model_write_states",
    "!e:spp": "data_files",
    "!e:pbp": "model_plan",
    "!e:pip": "model_assembly",
    "!e:ppiip": "model_profile",
    "!e:ppppidp": "session_compare",
    "!e:psp": "session_read session_write",
    "!e:pzp": "graph_parse graph_view",
    "!e:pppp": "session_add session_add_loops",
    "!e:ppps": "session_compile",
    "!e:pspp": "session_load",
    "!e:pssp": "session_register_loops",
    "!e:ppzpp": "session_load_bytes",
}
_SIGNATURES = {name: key for key, names in _FUNCTIONS.items() for name in names.split()}
# Ctrl-C stops these.
_LONG = {
    "graph_load", "graph_open", "graph_optimize", "graph_parse", "graph_view", "model_compile",
    "session_add", "session_add_loops", "session_compile", "session_load", "session_load_bytes",
    "data_files", "model_read_states", "model_profile", "session_compare",
}  # fmt: skip


def _watched(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *arguments: _native.watching_signals(function, arguments)


def _raise(error: int | None, *_: object) -> None:
    if error:
        message = c.error_message(error).decode(errors="replace")
        c.error_free(error)
        raise Error(message)


class _Functions:
    """`c.graph_new` is frit_graph_new. It is found through the extension module."""

    _holding, _releasing = ctypes.PyDLL(_native.__file__), ctypes.CDLL(_native.__file__)

    def __getattr__(self, name: str) -> Any:
        if name not in _SIGNATURES:
            raise AttributeError(name)
        result, parameters = _SIGNATURES[name].split(":")
        function: Any = (self._releasing if "!" in result else self._holding)[f"frit_{name}"]
        function.restype = _TYPES[result[-1]]
        function.argtypes = [_TYPES[letter] for letter in parameters]
        if result[-1] == "e":
            function.errcheck = _raise
        if name in _LONG:
            function = _watched(function)
        setattr(self, name, function)
        return function


c = _Functions()
free = c._holding.free
free.argtypes = [c_void_p]


def structure(**fields: Any) -> Any:
    """A C struct with these fields, in order."""
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


def callback(
    kind: Any, function: Callable[..., object], fallback: Callable[[], object] = int
) -> Any:
    """A C function of this kind. If it raises, it gives `fallback()` and stops the call."""
    return kind(functools.partial(_native.call_back, function, fallback))


def array_of(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def encode(what: str, value: object) -> bytes:
    try:
        if isinstance(value, str) and "\0" not in value:
            return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        pass
    raise Error(f"{what} must be text without a null character, not {value!r}")


def decode(value: bytes | None) -> Any:
    return None if value is None else value.decode(errors="surrogateescape")


def given(function: Callable[..., object], *arguments: object, kind: Any = c_void_p) -> Any:
    """What a function leaves in its last parameter."""
    out = kind()
    function(*arguments, ctypes.byref(out))
    return out.value


def given_text(function: Callable[..., object], *arguments: object) -> str:
    address = given(function, *arguments)
    try:
        return ctypes.string_at(address).decode(errors="replace")
    finally:
        free(address)


def given_json(function: Callable[..., object], *arguments: object) -> Any:
    return json.loads(given_text(function, *arguments))


def listed(function: Callable[[int, int], Any], address: int) -> Iterator[Any]:
    """What a function gives for each index, until it gives NULL."""
    items = (function(address, index) for index in itertools.count())
    return itertools.takewhile(lambda item: item is not None, items)


def array_from(what: str, value: object) -> NDArray[Any]:
    try:
        return _inputs.to_array(value, None)
    except Exception as cause:  # array-like objects may raise anything
        raise Error(f"{what} cannot be read as a tensor: {cause}") from cause


def tensor_of(what: str, value: object) -> Any:
    """A frit_tensor that keeps the data of `value` alive. For None it is empty, to be filled."""
    array = None if value is None else array_from(what, value)
    fields = _native.tensor_over(array)
    if fields is None:
        assert array is not None
        raise Error(f"{what} is {array.dtype} of rank {array.ndim}, which Frit lacks")
    tensor = (ctypes.c_char * len(fields)).from_buffer(fields)
    tensor.array = array  # type: ignore[attr-defined]
    return tensor
