"""Where candidates are measured: what the search asks of any such place, and this machine as one."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol

from payload_ir.native import targets
from payload_ir.support.cgroups import usable_cores
from payload_ir.target import Target
from transform_script.tuning.measuring import Bench
from transform_script.tuning.programs import Pieces, Program
from transform_script.tuning.runners import Lap
from transform_script.tuning.trials import Outcome
from transform_script.tuning.workers import Limits, Lost, Worker


class Processor(NamedTuple):
    """What a machine says of itself. Its `target` may have a name that `--cpu` does not know."""

    target: Target
    cores: int

    @staticmethod
    def here() -> Processor:
        return Processor(targets.host(), usable_cores())


class Hosts(Protocol):
    processor: Processor
    """That of all the machines that are used."""

    def prepare(self, bench: Bench, limits: Limits) -> None: ...

    def has_room(self) -> bool: ...

    def submit(self, digest: str, program: Program, best: float) -> None: ...

    def collect(self) -> tuple[str, Outcome]:
        """Wait for any that was submitted."""

    def race(self, programs: Sequence[Program]) -> list[list[Lap]] | None:
        """The laps of each, in turns. One whose results are wrong has none."""

    def close(self) -> None: ...


@contextmanager
def _alone_on_host() -> Iterator[None]:
    """The lock is on a folder, which every user can open. The system frees it if its holder is killed."""
    folder = Path(tempfile.gettempdir(), "transform-script-timing")
    folder.mkdir(exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a process that was forked meanwhile has the descriptor too
        os.close(descriptor)


class Station:
    """One worker process. For `time` it has the host to itself, even to compile, which would disturb another."""

    def __init__(self, bench: Bench, limits: Limits) -> None:
        self.worker = Worker(bench, limits)
        self.is_wanted = True
        """Another thread ends a `load` by this."""
        self._turn = _alone_on_host if bench.objective == "time" else nullcontext

    def load(self, program: Program) -> Outcome | None:
        """Compile its pieces, each with a time limit of its own. Gives an outcome if that fails."""
        for text in program.texts if isinstance(program, Pieces) else ():
            try:
                with self._turn():
                    if self.is_wanted:
                        self.worker.call("load", text)
            except Lost as lost:
                return Outcome("failed", reason=str(lost))
        return None

    def measure(self, program: Program, best: float) -> Outcome:
        try:
            with self._turn():
                outcome: Outcome = self.worker.call("measure", program, best)
        except Lost as lost:
            return Outcome("failed", reason=str(lost))
        return outcome

    def race(self, programs: Sequence[Program]) -> list[list[Lap]] | None:
        try:
            with self._turn():
                laps: list[list[Lap]] = self.worker.call("race", programs, patience=2 * len(programs))
        except Lost:
            return None
        return laps


class ThisHost:
    """A large model's candidate is compiled while the next is applied, and timed in `collect`, when all is quiet."""

    def __init__(self) -> None:
        self.processor = Processor.here()
        self._station: Station | None = None
        self._queue: deque[tuple[str, Program, float]] = deque()
        self._background = ThreadPoolExecutor(1)
        self._loading: Future[Outcome | None] | None = None

    def prepare(self, bench: Bench, limits: Limits) -> None:
        self._station = Station(bench, limits)

    def has_room(self) -> bool:
        return len(self._queue) <= (self._loading is not None)

    def submit(self, digest: str, program: Program, best: float) -> None:
        self._queue.append((digest, program, best))
        self._load_next()

    def _load_next(self) -> None:
        assert self._station is not None
        if self._loading is None and self._queue and isinstance(program := self._queue[0][1], Pieces):
            self._loading = self._background.submit(self._station.load, program)

    def collect(self) -> tuple[str, Outcome]:
        assert self._station is not None
        digest, program, best = self._queue.popleft()
        failure, self._loading = self._loading and self._loading.result(), None
        outcome = failure or self._station.measure(program, best)
        self._load_next()
        return digest, outcome

    def race(self, programs: Sequence[Program]) -> list[list[Lap]] | None:
        assert self._station is not None
        return self._station.race(programs)

    def close(self) -> None:
        if self._station is not None:
            self._station.is_wanted = False
            self._background.shutdown()
            self._station.worker.close()
