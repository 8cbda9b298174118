"""The search: propose, apply, measure and record, and then pick the winner."""

from __future__ import annotations

import hashlib
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from attrs import field, frozen

from payload_ir import call_convention, evaluate
from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.native import targets
from payload_ir.support.errors import Error, Location
from transform_script.interpreter.apply import check_params
from transform_script.language import tree as t
from transform_script.tuning.applying import Applier, Scheduled, digest_of
from transform_script.tuning.effects import effects_of
from transform_script.tuning.hosts import Hosts, Processor, ThisHost
from transform_script.tuning.measuring import Bench
from transform_script.tuning.params import Requirements, open_params
from transform_script.tuning.prefix import outline
from transform_script.tuning.result import Result, Row, rejections_of
from transform_script.tuning.sampling import Sampler
from transform_script.tuning.space import Candidate, Space
from transform_script.tuning.study import THREADS, Study
from transform_script.tuning.trials import OBJECTIVES, Objective, Outcome, Trial, ranked
from transform_script.tuning.workers import ForkedWorker, Limits, Lost

MAX_TRIAL_SECONDS = 1e6
_FINALISTS = 4
_CLEAR_WIN = 0.98  # of the written schedule's time; anything closer is noise, and no reason to change it
_MOST_REASONS = 5

Watcher = Callable[[list[Trial], int], None]
"""Hears of the trials so far and how many are planned: at the start, and after each one."""


@frozen(kw_only=True)
class Settings:
    """`transform_script.tune` describes these. `is_sample` says that `arguments` are random ones."""

    objective: Objective = "time"
    trials: int = 60
    timeout: float | None = None
    seed: int = 0
    params: Mapping[str, Any] = field(factory=dict)
    arguments: Sequence[Any] | None = None
    is_sample: bool = False
    entry: str | None = None
    threads: int | None = None
    cpu: str | None = None
    study: str | os.PathLike[str] | None = None
    cluster: str | None = None
    trial_timeout: float = 60
    trial_memory: int | None = None
    random_trials: int = 10

    def __attrs_post_init__(self) -> None:
        here = Location.of_file("<tune>")
        if self.objective not in OBJECTIVES:
            raise Error(f"there is no objective {self.objective!r}", here, help=f"use {', '.join(OBJECTIVES)}")
        for name in ("trials", "timeout", "threads", "trial_timeout", "trial_memory"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise Error(f"`{name}` must be more than 0, not {value}", here)
        if self.seed < 0:
            raise Error(f"`seed` must be 0 or more, not {self.seed}", here)

    @property
    def limits(self) -> Limits:
        memory = self.trial_memory and min(self.trial_memory << 20, 1 << 62)
        return Limits(min(self.trial_timeout, MAX_TRIAL_SECONDS), memory)


def search(module: Operation, schedule: t.Schedule, settings: Settings, watcher: Watcher | None = None) -> Result:
    deadline = time.monotonic() + (settings.timeout or math.inf)
    check_params(schedule, module, settings.params)
    reference = evaluate.prepare(module, settings.entry)
    signature = reference.signature
    given = settings.arguments
    arguments = (
        call_convention.random_arguments(signature, settings.seed)
        if given is None
        else signature.check_arguments(given)
    )
    with ExitStack() as stack:
        study = stack.enter_context(closing(Study(settings.study)))
        hosts = stack.enter_context(closing(_hosts(settings, study)))
        cpu = targets.named(settings.cpu) if settings.cpu else hosts.processor.target
        threads = settings.threads or hosts.processor.cores
        space = Space(schedule, open_params(module, schedule, settings.params, cpu), settings.params)
        study.claim(_subject(module, space, settings, signature.name, arguments, hosts.processor))
        expected, tolerance = signature.observe(reference, arguments), call_convention.tolerance_of(module)
        bench = Bench(settings.objective, signature.name, threads, settings.cpu, arguments, expected, tolerance)
        hosts.prepare(bench, settings.limits)
        applier = stack.enter_context(closing(ForkedWorker(Applier(module, space, cpu), settings.limits)))
        requirements = Requirements(module, schedule, cpu)
        sampler = Sampler(
            space, lambda c: requirements.hold(space.params(c)), settings.trials, settings.seed, settings.random_trials
        )
        run = _Run(space, sampler, applier, hosts, study, settings, watcher)
        run.explore(deadline)
        return run.conclude((schedule.body[0] if schedule.body else module).location.file)


def _hosts(settings: Settings, study: Study) -> Hosts:
    is_runnable = targets.runs_here(targets.named(settings.cpu))
    if settings.cluster is not None:
        from transform_script.tuning.cluster import Cluster

        is_timed = settings.objective == "time"
        # A count of code for a named processor is the same wherever it is taken.
        host = study.subject.get("CPU") if is_timed or not settings.cpu else None
        return Cluster(settings.cluster, is_timed, host, settings.cpu)
    if not is_runnable:
        message = f"this processor cannot run code for {settings.cpu}, and every candidate is run"
        raise Error(message, Location.of_file("<cpu>"), help="leave out the CPU, or use a cluster that has one")
    return ThisHost()


def _subject(
    module: Operation, space: Space, settings: Settings, entry: str, arguments: Sequence[Array], host: Processor
) -> dict[str, str]:
    """All that the values of trials depend on."""

    def hashed(*parts: bytes) -> str:
        return f"sha256:{hashlib.sha256(b''.join(parts)).hexdigest()}"

    options = [(choice.name, choice.labels) for choice in space.choices]
    is_sample = settings.is_sample or settings.arguments is None
    is_timed = settings.objective == "time"
    return {
        "payload": f"sha256:{digest_of(str(module))}",
        "entry": entry,
        "objective": settings.objective,
        "CPU": (targets.named(settings.cpu) if settings.cpu and not is_timed else host.target).cpu,
        "target": settings.cpu or "host",
        "set of fixed params": repr(dict(sorted(settings.params.items()))),
        "schedule": hashed(ascii((outline(space.schedule.body), options)).encode()),
        THREADS: str(settings.threads or host.cores) if is_timed else "any",
        "shape of arguments": repr([list(array.shape) for array in arguments]),
        "input": "random" if is_sample else hashed(*(array.tobytes() for array in arguments)),
    }


class _Run:
    def __init__(
        self,
        space: Space,
        sampler: Sampler,
        applier: ForkedWorker,
        hosts: Hosts,
        study: Study,
        settings: Settings,
        watcher: Watcher | None,
    ) -> None:
        self.space, self.sampler, self.applier, self.hosts = space, sampler, applier, hosts
        self.study, self.settings, self.watcher = study, settings, watcher
        self.outcomes: dict[str | None, Outcome] = {}  # by digest
        self.waiting: dict[str, list[Candidate]] = {}  # by the digest that is being measured
        self.best = math.inf
        for trial in study.trials:
            self._learn(trial)

    def explore(self, deadline: float) -> None:
        trials = self.study.trials
        self._show()
        while True:
            started = len(trials) + sum(map(len, self.waiting.values()))
            is_wanted = not started or (started < self.settings.trials and time.monotonic() < deadline)
            # The written schedule runs alone, so that it is trial 0 and the others have a time to beat.
            can_start = is_wanted and (not self.waiting or (bool(trials) and self.hosts.has_room()))
            if can_start and (candidate := self.sampler.propose()) is not None:
                self._start(candidate)
            elif self.waiting:
                digest, outcome = self.hosts.collect()
                for candidate in self.waiting.pop(digest):
                    self._finish(candidate, outcome, digest)
            else:
                return

    def _apply(self, candidate: Candidate) -> Scheduled | Outcome:
        try:
            applied: Scheduled | Outcome = self.applier.call("apply", candidate)
        except Lost as lost:
            return Outcome("failed", reason=f"while its steps were applied, {lost}")
        return applied

    def _start(self, candidate: Candidate) -> None:
        applied = self._apply(candidate)
        if isinstance(applied, Outcome):
            self._finish(candidate, applied, None)
        elif applied.digest in self.outcomes:
            self._finish(candidate, self.outcomes[applied.digest], applied.digest)
        elif applied.digest in self.waiting:
            self.waiting[applied.digest].append(candidate)
        else:
            self.waiting[applied.digest] = [candidate]
            self.hosts.submit(applied.digest, applied.text, self.best)

    def _finish(self, candidate: Candidate, outcome: Outcome, digest: str | None) -> None:
        trial = Trial(len(self.study.trials), candidate, outcome, digest)
        self.study.add(trial)
        self._learn(trial)
        self._show()

    def _learn(self, trial: Trial) -> None:
        self.sampler.learn(trial)
        self.outcomes[trial.digest] = trial.outcome
        if trial.outcome.value is not None:
            self.best = min(self.best, trial.outcome.value)

    def _show(self) -> None:
        if self.watcher is not None:
            planned = max(len(self.study.trials), self.sampler.planned)
            self.watcher(self.study.trials, planned)

    def conclude(self, file: str) -> Result:
        trials = self.study.trials
        valid, rejections = ranked(trials), rejections_of(trials)
        if not valid:
            reasons = "".join(f"\n  {r.count} {r.status}: {r.reason}" for r in rejections[:_MOST_REASONS])
            raise Error(f"no candidate is valid, of {len(trials)} tried{reasons}", Location.of_file(file))
        first: dict[str | None, int] = {}
        for trial in trials:
            first.setdefault(trial.digest, trial.number)
        values = {trial.number: value for value, trial in valid if first[trial.digest] == trial.number}
        if self.settings.objective == "time":
            values = self._finals(values)
        margin = _CLEAR_WIN if self.settings.objective == "time" else 1
        winner = trials[min(values, key=lambda number: values[number] * (1 if number else margin))]

        def row(trial: Trial) -> Row:
            earlier = first[trial.digest] if trial.digest and first[trial.digest] != trial.number else None
            outcome, choices = trial.outcome, self.space.describe(trial.candidate)
            return Row(trial.number, choices, outcome.status, outcome.value, outcome.reason, earlier)

        return Result(
            schedule=self.space.plain(winner.candidate),
            objective=self.settings.objective,
            cpu=self.hosts.processor.target.cpu,
            best=values[winner.number],
            written=values.get(0),
            best_trial=winner.number,
            choices=self.space.describe(winner.candidate),
            space_size=self.space.size,
            is_exhaustive=self.sampler.is_exhaustive and len(trials) >= self.sampler.planned,
            trials=list(map(row, trials)),
            effects=effects_of(self.space, valid, self.settings.objective),
            rejections=rejections,
        )

    def _finals(self, times: dict[int, float]) -> dict[int, float]:
        """The times of the fastest few and of the written schedule, taken again side by side if they are close."""
        close = [number for number, seconds in times.items() if seconds < 2 * self.best]
        numbers = [number for place, number in enumerate(close) if place < _FINALISTS or number == 0]
        if len(numbers) == 1:
            return times
        applied = [self._apply(self.study.trials[number].candidate) for number in numbers]
        texts = [each.text for each in applied if isinstance(each, Scheduled)]
        again = self.hosts.race(texts) if len(texts) == len(numbers) else None
        if again is None:
            return times
        return {number: times[number] for number in times.keys() & {0}} | dict(zip(numbers, again, strict=True))
