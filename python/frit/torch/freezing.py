"""When weights are compiled in as constants, which are folded and packed once."""

import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence, Set
from itertools import compress
from typing import Any, Generic, TypeVar

import torch

from frit.torch.watching import is_marked, watches

_T = TypeVar("_T")
WORTHWHILE_CALLS = 16  # that packing has paid for itself after
MOST_COUNTED = 1024
_address = torch.Tensor.const_data_ptr
_lock = threading.RLock()


class _Frozen(Generic[_T]):
    def __init__(self, made: _T, mask: list[bool], forget: Callable[[], None]) -> None:
        self.made, self.mask, self.calls, self._forget = made, mask, 0, forget

    def end(self) -> None:
        self._forget()


class Freezer(Generic[_T]):
    """Keeps what was made for each set of weights, since modules of one class share a graph.
    Where weights keep changing soon after they are frozen, it waits ever longer to try again."""

    def __init__(self, make: Callable[[Set[int]], _T]) -> None:
        self._make = make
        self._sets: dict[tuple[int, ...], _Frozen[_T]] = {}
        self._waited: Counter[tuple[int, ...]] = Counter()
        self._wasted = 0

    def find(self, weights: Sequence[Any]) -> _T | None:
        """None if they are to be ordinary inputs in this call."""
        key = tuple(map(_address, weights))
        frozen = self._sets.get(key)
        if frozen and all(map(is_marked, compress(weights, frozen.mask))):
            frozen.calls += 1
            return frozen.made
        with _lock:
            self._forget(key)
            return self._freeze(weights) if self._has_waited(key) else None

    def _forget(self, key: tuple[int, ...]) -> None:
        if frozen := self._sets.pop(key, None):
            self._wasted = self._wasted + 1 if frozen.calls < WORTHWHILE_CALLS else 0

    def _has_waited(self, key: tuple[int, ...]) -> bool:
        if len(self._waited) > MOST_COUNTED:
            self._waited.clear()
        self._waited[key] += 1
        if self._wasted > 1 and self._waited[key] <= WORTHWHILE_CALLS << self._wasted:
            return False
        del self._waited[key]
        return True

    def _freeze(self, weights: Sequence[Any]) -> _T:
        found = watches(list(weights))
        key = tuple(map(_address, weights))
        made = self._make({position for position, watch in enumerate(found) if watch})
        frozen = _Frozen(made, [bool(watch) for watch in found], lambda: self._forget(key))
        for watch in filter(None, found):
            watch.listeners.append(weakref.WeakMethod(frozen.end))
        self._sets[key] = frozen
        return made
