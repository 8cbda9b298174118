"""Where candidates are measured: what the search asks of any such place, and this machine as one."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, Protocol

from payload_ir.native import targets
from payload_ir.support.cgroups import usable_cores
from payload_ir.target import Target
from transform_script.tuning.measuring import Bench
from transform_script.tuning.programs import Program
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
        os.close(descriptor)


class Station:
    """One worker process. For `time` it has the host to itself, even to compile, which would disturb another."""

    def __init__(self, bench: Bench, limits: Limits) -> None:
        self.worker = Worker(bench, limits)
        self._turn = _alone_on_host if bench.objective == "time" else nullcontext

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
    def __init__(self) -> None:
        self.processor = Processor.here()
        self._station: Station | None = None
        self._done: list[tuple[str, Outcome]] = []

    def prepare(self, bench: Bench, limits: Limits) -> None:
        self._station = Station(bench, limits)

    def has_room(self) -> bool:
        return not self._done

    def submit(self, digest: str, program: Program, best: float) -> None:
        assert self._station is not None
        self._done.append((digest, self._station.measure(program, best)))

    def collect(self) -> tuple[str, Outcome]:
        return self._done.pop()

    def race(self, programs: Sequence[Program]) -> list[list[Lap]] | None:
        assert self._station is not None
        return self._station.race(programs)

    def close(self) -> None:
        if self._station is not None:
            self._station.worker.close()
