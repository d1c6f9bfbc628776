"""Runs in the background, as futures."""

import atexit
import concurrent.futures
import contextlib
import os
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from frit import _native
from frit._library import c
from frit._native import Error

_DEFAULT_STREAM = 0


class Job(concurrent.futures.Future[list[NDArray[Any]]]):
    """The future of a run's outputs. Unlike other futures, it can be cancelled while it runs."""

    def __init__(
        self,
        model: _native.Model,
        names: object,
        feed: object,
        out: object,
        callback: Callable[[Any], object] | None,
    ) -> None:
        super().__init__()
        if callback is not None:
            self.add_done_callback(callback)
        self._address: int | None = None
        self._is_terminated = False
        self._free = c.job_free
        self._model: _native.Model | None = model
        _unfinished.add(self)
        try:
            self._address = model._submit(names, feed, out, _DEFAULT_STREAM, self._finish)
        except BaseException:
            _unfinished.discard(self)
            raise

    def _finish(self, outcome: Any) -> None:
        try:
            if outcome is None:
                super().cancel()
                self.set_running_or_notify_cancel()
            elif isinstance(outcome, BaseException):
                self.set_exception(outcome)
            else:
                self.set_result(outcome)
        finally:
            self._model = None
            _unfinished.discard(self)

    def _terminate(self) -> None:
        """For RunOptions, which does not wait."""
        self._is_terminated = True
        c.job_cancel(self._address)

    def _end(self) -> None:
        c.job_cancel(self._address)
        with contextlib.suppress(Error):
            c.job_wait(self._address)

    def cancel(self) -> bool:
        """Stops the run, and tells whether that was before it had finished."""
        if not self.done():
            self._end()
        return self.cancelled()

    def __del__(self) -> None:
        self._free(self._address)


_unfinished: set[Job] = set()
os.register_at_fork(after_in_child=_unfinished.clear)


@atexit.register
def _end_all() -> None:
    """No run may call back into an interpreter that is shutting down."""
    while _unfinished:
        for job in list(_unfinished):
            job._end()
