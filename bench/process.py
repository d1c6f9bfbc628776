"""An engine's process, as the driver sees it."""

import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from bench import worker
from bench.engines import Settings

EXIT_SECONDS = 3


class EngineError(Exception):
    """The engine could not do what was asked."""


def spawn(serve: Callable[..., None], *arguments: object) -> tuple[Connection, BaseProcess]:
    """`serve` gets the other end of the connection, and then the arguments."""
    context = multiprocessing.get_context("spawn")
    connection, other_end = context.Pipe()
    process = context.Process(target=serve, args=(other_end, *arguments))
    process.start()
    other_end.close()
    return connection, process


class EngineProcess:
    """Stopped between requests, so that its threads cannot spin while another engine is timed."""

    def __init__(self, name: str, settings: Settings, scratch: str) -> None:
        self._start_arguments = (name, settings, scratch)
        self.description = self._start()

    def _start(self) -> str:
        self._connection, self._process = spawn(worker.serve)
        try:
            return str(self._exchange("start", *self._start_arguments))
        except BaseException:
            self.close()
            raise

    def _signal(self, number: int) -> None:
        assert self._process.pid
        os.kill(self._process.pid, number)

    def _exchange(self, method: str, *arguments: object) -> Any:
        self._signal(signal.SIGCONT)
        try:
            self._connection.send((method, arguments))
            result, failure = self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise EngineError(f"its process ended with status {self._process.exitcode}") from None
        self._signal(signal.SIGSTOP)
        if failure:
            raise EngineError(failure)
        return result

    def ask(self, method: str, *arguments: object) -> Any:
        """Calls a method of bench.worker.Worker. After a crash, a new process takes over."""
        if self._process.exitcode is not None:
            self._start()
        return self._exchange(method, *arguments)

    def close(self) -> None:
        self._connection.close()
        if self._process.exitcode is None:
            self._signal(signal.SIGCONT)
        self._process.join(EXIT_SECONDS)
        self._process.kill()
        self._process.join()
