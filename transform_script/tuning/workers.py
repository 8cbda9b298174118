"""Objects that live in other processes, where a crash, a hang or a lack of memory costs one call."""

from __future__ import annotations

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from payload_ir.support.cgroups import usable_memory

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # each one's buffers would count against the memory limit
    # glibc keeps what is freed, so that no call is timed on the page faults of its results.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


class Limits(NamedTuple):
    """For one call. `bytes` of None is half of the machine's memory, or of its container's."""

    seconds: float
    bytes: int | None


class Lost(Exception):
    """A call gave no answer. The message says why."""


class Worker:
    """Calls methods of `service` in a process that starts when it is needed, and again after it has died."""

    def __init__(self, service: object, limits: Limits) -> None:
        self._service, self._limits = service, limits
        self._connection: Connection | None = None
        self._stop: Callable[[], int | None] = lambda: None

    def _start(self, ours: Connection, theirs: Connection) -> Callable[[], int | None]:
        """Returns what stops the process and gives its exit code."""
        # Not through multiprocessing, which Dask's daemonic workers may not use, and which runs `__main__` again.
        environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({theirs.fileno()})"]
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            command, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, pass_fds=[theirs.fileno()]
        )

        def stop() -> int:
            process.kill()
            return process.wait()

        theirs.close()
        with suppress(OSError):  # the call finds that it has died
            ours.send((self._service, self._limits))
        return stop

    def call(self, method: str, *arguments: object, patience: int = 1) -> Any:
        """`patience` multiplies the time limit."""
        if self._connection is None:
            self._connection, theirs = multiprocessing.Pipe()
            self._stop = weakref.finalize(self, self._start(self._connection, theirs))
        seconds = self._limits.seconds * patience
        try:
            self._connection.send((method, arguments, seconds))
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise Lost(_cause_of(self.close(), seconds, self._limits.bytes)) from None
        if isinstance(answer, Lost):
            self.close()  # it may be left in any state
            raise answer
        return answer

    def close(self) -> int | None:
        code = self._stop()
        if self._connection is not None:
            self._connection.close()
            self._connection = None
        return code


class ForkedWorker(Worker):
    """Its process starts as a copy of this one, so it knows the steps that the program has declared."""

    def _start(self, ours: Connection, theirs: Connection) -> Callable[[], int | None]:
        child = os.fork()
        if not child:
            try:
                ours.close()
                _serve(theirs, self._service, self._limits)
            finally:
                os._exit(1)

        def stop() -> int:
            os.kill(child, signal.SIGKILL)
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

        theirs.close()
        return stop


def _cause_of(code: int | None, seconds: float, most_bytes: int | None) -> str:
    if code == -signal.SIGALRM:
        return f"it passed the time limit of {seconds:g} s"
    if code == -signal.SIGABRT and most_bytes:  # as LLVM does when it cannot allocate
        return f"it aborted, probably at the memory limit of {most_bytes >> 20:,} MiB"
    return f"it crashed: {signal.strsignal(-code)}" if code and code < 0 else f"it crashed with exit status {code}"


def _serve(connection: Connection, service: object, limits: Limits) -> None:
    """The alarm ends the process even in native code, and even if its parent was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    most = limits.bytes or usable_memory() // 2
    ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (most if ceiling < 0 else min(most, ceiling), ceiling))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, OSError):
        while True:
            method, arguments, seconds = connection.recv()
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                answer = getattr(service, method)(*arguments)
            except MemoryError:
                answer = Lost(f"it passed the memory limit of {most >> 20:,} MiB")
            except Exception as failure:
                answer = Lost(f"it crashed: {type(failure).__name__}: {failure}")
            signal.setitimer(signal.ITIMER_REAL, 0)
            connection.send(answer)


def main(descriptor: int) -> None:
    connection = Connection(descriptor)
    _serve(connection, *connection.recv())
