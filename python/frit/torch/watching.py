"""Telling whether a tensor's memory has been written to.

A tensor's version misses writes through `.data`. PyTorch's copy-on-write mark does not: it belongs
to the storage, and whatever asks for a writable pointer clears it. With no second owner, that costs
no copy.
"""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

is_marked = torch._C._is_cow_tensor


class Watch:
    """Of one storage, until it is freed or found to have been written to."""

    def __init__(self, storage: Any) -> None:
        self.listeners: list[weakref.WeakMethod[Callable[[], None]]] = []
        self.end = weakref.finalize(storage, _tell, self.listeners)
        self.end.atexit = False


def _tell(listeners: list[weakref.WeakMethod[Callable[[], None]]]) -> None:
    for listener in listeners:
        if method := listener():
            method()


_watches = WeakIdKeyDictionary()
_former_memory = WeakIdKeyDictionary()


def _privately_mapped_files() -> list[range]:
    rows = (line.split() for line in Path("/proc/self/maps").read_bytes().splitlines())
    spans = (row[0].split(b"-") for row in rows if row[1].endswith(b"p") and row[4] != b"0")
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def _move_to_own_memory(storage: Any) -> None:
    other = storage.clone()
    storage._swap_data_ptr_(other)
    _former_memory[storage] = other


def watches(tensors: list[Any]) -> list[Watch | None]:
    """None for memory that NumPy or another process may write to unseen. A tensor that was loaded
    by mapping a checkpoint cannot be marked, so it first moves to memory of PyTorch's own."""
    files = _privately_mapped_files()
    found: list[Watch | None] = []
    for tensor in tensors:
        storage = tensor.untyped_storage()
        if not storage.resizable() and any(tensor.const_data_ptr() in span for span in files):
            _move_to_own_memory(storage)
        if not storage.resizable() or storage.is_shared() or not tensor.numel():
            found.append(None)
            continue
        if storage not in _watches or not is_marked(tensor):
            if storage in _watches:
                _watches[storage].end()
            torch._lazy_clone(tensor.detach())
            _watches[storage] = Watch(storage)
        found.append(_watches[storage])
    return found
