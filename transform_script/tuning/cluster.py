"""Measuring on the workers of a Dask scheduler."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from attrs import define

from payload_ir.native import targets
from payload_ir.support.errors import Error, Location
from transform_script.tuning.hosts import Processor, Station
from transform_script.tuning.measuring import Bench
from transform_script.tuning.programs import Program
from transform_script.tuning.runners import Lap
from transform_script.tuning.trials import Outcome
from transform_script.tuning.workers import Limits

CONNECT_SECONDS = 10
WAIT_SECONDS = 60  # for a worker, when there is none
_POLL_SECONDS = 0.25
_ATTEMPTS = 3  # a trial that is there whenever a worker dies may be the cause


def _identify(ours: str, cpu: str | None) -> Processor | None:
    """None on a worker that has another version of the package, or that cannot run code for `cpu`."""
    return Processor.here() if version("transform-script") == ours and targets.runs_here(targets.named(cpu)) else None


@define(eq=False)
class _Job:
    """`future` runs on the worker at `address`. Both are None while the job waits for one."""

    digest: str
    method: Callable[..., Any]
    arguments: tuple[object, ...]
    address: str | None = None
    future: Any = None
    attempts: int = 0


class Cluster:
    """Uses only the workers that have one processor: the commonest of those that run code for `cpu`, and are
    named `host` if that is given.

    Each job is tied to a worker, and sent again if that one leaves: Dask might move it to another CPU.
    """

    def __init__(self, address: str, is_timed: bool, host: str | None, cpu: str | None = None) -> None:
        self._location, self._is_timed = Location.of_file(address), is_timed
        try:
            import distributed
        except ImportError:
            remedy = "install it with `pip install 'transform-script[cluster]'`"
            raise Error("a cluster needs Dask", self._location, help=remedy) from None
        self._dask: Any = distributed
        try:
            # A client that fails on the address's form hangs when the program ends.
            self._dask.comm.get_address_host_port(address)
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as failure:
            remedy = "give the address that `dask scheduler` prints, as tcp://HOST:8786"
            raise Error(f"cannot reach a Dask scheduler here: {failure}", self._location, help=remedy) from None
        self._processors: dict[str, Processor | None] = {}  # by address
        self._stations: dict[str, Any] = {}
        self._jobs: list[_Job] = []
        self._setup: tuple[Bench, Limits] | None = None
        self._host, self._cpu = host, cpu
        self._chosen: Processor | None = None
        try:
            usable = self._wait_for_workers()
        except BaseException:
            self.close()
            raise
        self.processor = self._chosen = Counter(filter(None, map(self._processors.get, usable))).most_common(1)[0][0]

    def _workers(self) -> dict[str, str]:
        """The host of each usable worker, by address."""
        try:
            present = self._client.nthreads()
            if new := [address for address in present if address not in self._processors]:
                ours = version("transform-script")
                answers = self._client.run(_identify, ours, self._cpu, workers=new, on_error="ignore")
                self._processors.update({address: answers.get(address) for address in new})
        except (OSError, AttributeError):  # the client drops its `scheduler` when the connection ends
            raise Error("the connection to the Dask scheduler is lost", self._location) from None
        usable = (address for address in present if self._is_usable(self._processors[address]))
        return {address: self._dask.comm.get_address_host(address) for address in usable}

    def _is_usable(self, processor: Processor | None) -> bool:
        if processor is None or self._chosen is None:
            return processor is not None and self._host in (None, processor.target.cpu)
        return processor == self._chosen if self._is_timed else processor.target == self._chosen.target

    def _wait_for_workers(self) -> dict[str, str]:
        deadline = time.monotonic() + WAIT_SECONDS
        while not (usable := self._workers()):
            if time.monotonic() > deadline:
                where = (
                    f" on a {name} processor"
                    if (name := self._chosen.target.cpu if self._chosen else self._host or self._cpu)
                    else ""
                )
                remedy = f"start `dask worker`{where}, with transform-script {version('transform-script')} installed"
                raise Error(f"the cluster has had no usable worker for {WAIT_SECONDS} s", self._location, help=remedy)
            time.sleep(_POLL_SECONDS)
        return usable

    def _idle(self, workers: dict[str, str]) -> list[str]:
        busy = {job.address for job in self._jobs if job.address in workers}
        busy_hosts = {workers[address] for address in busy if address and self._is_timed}
        return [address for address, host in workers.items() if address not in busy and host not in busy_hosts]

    def _dispatch(self) -> None:
        workers = self._wait_for_workers()
        for job in self._jobs:
            if job.address is not None and job.address not in workers and job.future.status != "finished":
                self._withdraw(job)
            if job.address is None and job.attempts < _ATTEMPTS and (idle := self._idle(workers)):
                job.address = idle[0]
                options = {"workers": [job.address], "pure": False}
                if job.address not in self._stations:
                    self._stations[job.address] = self._client.submit(Station, *self._setup or (), **options)
                job.future = self._client.submit(job.method, self._stations[job.address], *job.arguments, **options)

    def _withdraw(self, job: _Job) -> None:
        self._client.cancel([job.future, self._stations.pop(str(job.address))])
        job.address, job.future, job.attempts = None, None, job.attempts + 1

    def _next_done(self) -> tuple[_Job, Any]:
        """A job and its answer, which is None if it has used up its attempts."""
        while True:
            self._dispatch()
            for job in self._jobs:
                if job.attempts == _ATTEMPTS:
                    self._jobs.remove(job)
                    return job, None
                if job.future is not None and job.future.done():
                    try:
                        answer = job.future.result(timeout=CONNECT_SECONDS)
                    except (TimeoutError, self._dask.KilledWorker, self._dask.CancelledError):
                        self._withdraw(job)
                        continue
                    self._jobs.remove(job)
                    return job, answer
            running = [job.future for job in self._jobs if job.future is not None]
            with suppress(TimeoutError, self._dask.CancelledError), self._client.as_current():
                self._dask.wait(running, _POLL_SECONDS, "FIRST_COMPLETED") if running else None

    def prepare(self, bench: Bench, limits: Limits) -> None:
        self._setup = bench, limits

    def has_room(self) -> bool:
        return all(job.address for job in self._jobs) and bool(self._idle(self._workers()))

    def submit(self, digest: str, program: Program, best: float) -> None:
        self._jobs.append(_Job(digest, Station.measure, (program, best)))
        self._dispatch()

    def collect(self) -> tuple[str, Outcome]:
        job, outcome = self._next_done()
        return job.digest, outcome or Outcome("failed", reason=f"{_ATTEMPTS} Dask workers were lost while they ran it")

    def race(self, programs: Sequence[Program]) -> list[list[Lap]] | None:
        self._jobs.append(_Job("", Station.race, (programs,)))
        laps: list[list[Lap]] | None = self._next_done()[1]
        return laps

    def close(self) -> None:
        self._client.close()
