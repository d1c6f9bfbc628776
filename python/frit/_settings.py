"""Frit's options as C takes them."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, Self, TypedDict, Unpack

from frit._arguments import count, named, names, path_of, text
from frit._descriptions import layout_code
from frit._library import array_of, structure, tensor_of
from frit._native import Error
from frit._passes import CPass, Lender, Pass


class Options(TypedDict, total=False):
    """What `InferenceSession` and `Session.add` take. None stands for the default."""

    threads: int | None
    device: str | None
    target: str | Sequence[str] | None
    memory_limit: int | None
    interpret: bool
    precision: str | None
    exact_nodes: Iterable[str]
    state: Mapping[str, str] | None
    in_place: Mapping[str, str] | None
    gears: Mapping[str, Sequence[int]] | None
    layouts: Mapping[str, str] | None
    engines: Mapping[str, str] | None
    passes: Iterable[Pass]
    disabled_passes: Iterable[str]
    compile_later: bool
    shapes: Mapping[str, Sequence[int]] | None
    constants: Mapping[str, object] | None
    cache: bool
    extra_outputs: Iterable[str]
    dump: str | os.PathLike[str] | None


_Pair = structure(first=c_char_p, second=c_char_p)
_Gear = structure(symbol=c_char_p, sizes=POINTER(c_int64), count=c_int)
_Layout = structure(port=c_char_p, layout=c_int)
_MOST_AXES = 16
_Sizes = c_int64 * _MOST_AXES
_Tensor = structure(
    dtype=c_int, rank=c_int, shape=_Sizes, data=c_void_p, bytes=c_size_t, name=c_char_p,
    strided=c_bool, owned=c_bool, on_device=c_bool, strides=_Sizes,
)  # fmt: skip
COptions = structure(
    struct_size=c_size_t, id=c_char_p, device=c_char_p, target=c_char_p, memory_limit=c_size_t,
    threads=c_int, interpret=c_bool, states=POINTER(_Pair), state_count=c_int,
    exact_node_count=c_int, exact_nodes=POINTER(c_char_p), precision=c_char_p,
    gears=POINTER(_Gear), layouts=POINTER(_Layout), engines=POINTER(_Pair), passes=POINTER(CPass),
    disabled_passes=POINTER(c_char_p), gear_count=c_int, layout_count=c_int, engine_count=c_int,
    pass_count=c_int, disabled_pass_count=c_int, compile_later=c_bool,
    fixed_inputs=POINTER(_Tensor), fixed_input_count=c_int, no_cache=c_bool,
    in_place_count=c_int, in_place=POINTER(_Pair), extra_outputs=POINTER(c_char_p),
    dump_folder=c_char_p, extra_output_count=c_int,
)  # fmt: skip


def _items(what: str, value: object) -> list[Any]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise Error(f"{what} must be a list, not {value!r}")
    return list(value)


def _sizes(what: str, sizes: object) -> list[int]:
    return [count(f"a size of {what}", size, bits=63) for size in _items(what, sizes)]


def _gear(symbol: str, sizes: object) -> Any:
    counts = _sizes(f'gears["{symbol}"]', sizes)
    return _Gear(symbol.encode(), array_of(c_int64, counts), len(counts))


def _shape(name: str, sizes: object) -> Any:
    counts = _sizes(f'shapes["{name}"]', sizes)
    return _Tensor(rank=len(counts), shape=_Sizes(*counts[:_MOST_AXES]), name=name.encode())


def _named_tensor(what: str, name: str, value: object) -> Any:
    tensor = _Tensor.from_buffer(tensor_of(f'{what}["{name}"]', value))
    tensor.name = name.encode()
    return tensor


def tensor_list(what: str, values: object) -> Any:
    """A C array of tensors by name, which keeps their data alive."""
    tensors = [_named_tensor(what, name, value) for name, value in named(what, values)]
    array = array_of(_Tensor, tensors)
    array.tensors = tensors
    return array


class Settings:
    """Leaving `with` raises what one of its passes raised."""

    def __init__(self, borrowed: list[object]) -> None:
        self._fields = COptions(ctypes.sizeof(COptions))
        self._lender = Lender(borrowed)
        self.pointer = ctypes.byref(self._fields)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        raised = self._lender.raised
        del self._fields, self.pointer, self._lender
        if raised:
            raise raised from raised.__cause__

    def _set_list(self, field: str, counter: str, kind: Any, items: Sequence[Any]) -> None:
        if items:
            setattr(self._fields, field, array_of(kind, items))
            setattr(self._fields, counter, len(items))

    def _set_names(self, field: str, counter: str, given: object) -> None:
        self._set_list(field, counter, c_char_p, [name.encode() for name in names(field, given)])

    def _set_pairs(self, option: str, field: str, counter: str, given: object) -> None:
        pairs = [(key, text(f'{option}["{key}"]', item)) for key, item in named(option, given)]
        self._set_list(field, counter, _Pair, [_Pair(a.encode(), b.encode()) for a, b in pairs])

    def set_passes(self, passes: object, disabled: object) -> None:
        own = [self._lender.c_pass(given) for given in _items("passes", passes)]
        self._set_list("passes", "pass_count", CPass, own)
        self._set_names("disabled_passes", "disabled_pass_count", disabled)

    def set_options(self, model_id: str | None, /, **options: Unpack[Options]) -> None:
        if unknown := [name for name in options if name not in Options.__annotations__]:
            raise Error(f"there is no option {', '.join(unknown)}")
        given: dict[str, Any] = {"id": model_id, **options}
        given = {name: value for name, value in given.items() if value is not None}
        if isinstance(given.get("target"), list | tuple):
            given["target"] = ",".join(names("target", given["target"]))
        fields = self._fields
        for name in given.keys() & {"id", "device", "target", "precision"}:
            setattr(fields, name, text(name, given[name]).encode())
        fields.threads = count("threads", given.get("threads", 0), bits=31)
        fields.memory_limit = count("memory_limit", given.get("memory_limit", 0), bits=63)
        fields.interpret = bool(given.get("interpret"))
        fields.compile_later = bool(given.get("compile_later"))
        fields.no_cache = not given.get("cache", True)
        fixed = [_shape(*pair) for pair in named("shapes", given.get("shapes", {}))]
        fixed += [
            _named_tensor("constants", *pair)
            for pair in named("constants", given.get("constants", {}))
        ]
        self._set_list("fixed_inputs", "fixed_input_count", _Tensor, fixed)
        self._set_names("exact_nodes", "exact_node_count", given.get("exact_nodes", ()))
        self._set_names("extra_outputs", "extra_output_count", given.get("extra_outputs", ()))
        if "dump" in given:
            fields.dump_folder = path_of(given["dump"])
        self._set_pairs("state", "states", "state_count", given.get("state", {}))
        self._set_pairs("in_place", "in_place", "in_place_count", given.get("in_place", {}))
        self._set_pairs("engines", "engines", "engine_count", given.get("engines", {}))
        gears = [_gear(*pair) for pair in named("gears", given.get("gears", {}))]
        self._set_list("gears", "gear_count", _Gear, gears)
        layouts = [
            _Layout(port.encode(), layout_code(f'layouts["{port}"]', layout))
            for port, layout in named("layouts", given.get("layouts", {}))
        ]
        self._set_list("layouts", "layout_count", _Layout, layouts)
        self.set_passes(given.get("passes", ()), given.get("disabled_passes", ()))
