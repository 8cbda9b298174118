"""The trials: propose, apply, measure and record."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable

from transform_script.tuning.applying import Applied, Form
from transform_script.tuning.choices import Candidate
from transform_script.tuning.hosts import Hosts
from transform_script.tuning.programs import Whole
from transform_script.tuning.sampling import Sampler
from transform_script.tuning.settings import Settings
from transform_script.tuning.space import Space
from transform_script.tuning.study import Study
from transform_script.tuning.trials import Insight, Outcome, Trial
from transform_script.tuning.workers import Lost, Worker

_PATIENCE = 100  # candidates in a row that give nothing new, after which the search ends
_LAST_BUILDS, _LAST_TRIALS = 2, 6  # what the end of a search takes: compiling from scratch, and ordinary trials

Watcher = Callable[[list[Trial], int], None]
"""Hears of the trials so far and how many are planned: at the start, and after each one."""


class Explorer:
    """Unless every candidate is tried, one is no trial if it gives known IR or is refused for a known reason."""

    def __init__(
        self,
        space: Space,
        is_allowed: Callable[[Candidate], bool],
        applier: Worker,
        form: Form,
        hosts: Hosts,
        study: Study,
        settings: Settings,
        watcher: Watcher | None,
    ) -> None:
        self.space, self.is_allowed, self.form = space, is_allowed, form
        self.hosts, self.study, self.settings = hosts, study, settings
        look = self._look if form == "estimated" else None
        self._budget = max(1, settings.trials - (len(study.trials) - len(study.current)))
        self.sampler = Sampler(space, is_allowed, self._budget, settings.seed, settings.margin, look)
        self.outcomes: dict[str | None, Outcome] = {}  # by digest
        self.passed_over = 0
        self._applier, self._watcher = applier, watcher
        self._waiting: dict[str, list[tuple[Candidate, Insight]]] = {}  # by the digest that is being measured
        self._causes: set[object] = set()
        self._best = math.inf
        self._times = [time.monotonic()]  # of the start, and of the end of each measurement
        for trial in study.current:
            self._learn(trial)

    def apply(self, candidate: Candidate, form: Form | None = None) -> Applied:
        try:
            applied: Applied = self._applier.call("apply", candidate, form or self.form)
        except Lost as lost:
            return Applied(Insight(), failure=Outcome("failed", reason=f"while its steps were applied, {lost}"))
        return applied

    def whole(self, candidate: Candidate) -> Whole | None:
        try:
            program: Whole | None = self._applier.call("whole", candidate)
        except Lost:
            return None
        return program

    @property
    def pace(self) -> float:
        """The seconds that a trial takes. The first starts the workers and compiles everything, so it counts least."""
        times = self._times[1:] if self._times[2:] else self._times
        return (times[-1] - times[0]) / max(1, len(times) - 1)

    def _has_time(self) -> bool:
        """For another trial before the end begins, which gets half of the timeout at most."""
        first = self._times[:2][-1] - self._times[0]
        reserve = _LAST_BUILDS * first + _LAST_TRIALS * self.pace * bool(self._times[2:])
        return time.monotonic() + min(reserve, (self.settings.timeout or 0) / 2) < self.settings.deadline

    def explore(self) -> None:
        """Where parts are searched side by side, the last trial is the best of each."""
        self._show()
        trials, has_more = self.study.current, True
        while has_more or self._waiting:
            started = len(trials) + sum(map(len, self._waiting.values()))
            is_last = started + 1 == self._budget and not self.sampler.is_exhaustive
            is_spared = is_last and len(self.sampler.parts) > 1
            has_more &= not started or (started + is_spared < self._budget and self._has_time())
            # The written schedule runs alone, so that it is the first trial and the others have a time to beat.
            if has_more and (not self._waiting or (trials and self.hosts.has_room())):
                has_more = self._start_one(self.sampler.proposals())
            elif self._waiting:
                self._collect()
        if len(trials) < self._budget:
            if (best := self.sampler.combination()) is not None:
                self._start(best, self.apply(best))
            elif is_spared and self._has_time():
                self._start_one(self.sampler.proposals())
            while self._waiting:
                self._collect()

    def _known(self, applied: Applied) -> Outcome | None:
        return applied.failure or self.outcomes.get(applied.digest)

    def _look(self, candidate: Candidate) -> None:
        applied = self.apply(candidate)
        self.sampler.learn(candidate, applied.insight, self._known(applied))
        self.passed_over += self._known(applied) is not None

    def _start_one(self, proposals: Iterable[Candidate]) -> bool:
        for candidate in itertools.islice(proposals, _PATIENCE):
            applied = self.apply(candidate)
            known, is_waiting = self._known(applied), applied.digest in self._waiting
            is_news = applied.failure.cause not in self._causes if applied.failure else not (known or is_waiting)
            if is_news or self.sampler.is_exhaustive or not self.study.current:
                self._start(candidate, applied)
                return True
            self.sampler.learn(candidate, applied.insight, known)
            if is_waiting:
                self.sampler.start(candidate)
            self.passed_over += 1
            if not self._has_time():
                break
        return False

    def _start(self, candidate: Candidate, applied: Applied) -> None:
        if (known := self._known(applied)) is not None:
            self._finish(candidate, applied.insight, known, applied.digest)
            return
        assert applied.program is not None and applied.digest is not None
        self.sampler.start(candidate)
        is_new = applied.digest not in self._waiting
        self._waiting.setdefault(applied.digest, []).append((candidate, applied.insight))
        if is_new:  # a slow sum may hold the best of one part, and so is timed in full
            self.hosts.submit(applied.digest, applied.program, self._best if len(self.sampler.parts) == 1 else math.inf)

    def _collect(self) -> None:
        digest, outcome = self.hosts.collect()
        self._times.append(time.monotonic())
        for candidate, insight in self._waiting.pop(digest):
            self._finish(candidate, insight, outcome, digest)

    def _finish(self, candidate: Candidate, insight: Insight, outcome: Outcome, digest: str | None) -> None:
        trial = Trial(len(self.study.trials), candidate, outcome, digest, insight)
        self.study.add(trial)
        self._learn(trial)
        self._show()

    def _learn(self, trial: Trial) -> None:
        self.sampler.learn(trial.candidate, trial.insight, trial.outcome)
        self._causes.add(trial.outcome.cause)
        if trial.digest is not None:
            self.outcomes[trial.digest] = trial.outcome
        if trial.outcome.value is not None:
            self._best = min(self._best, trial.outcome.value)

    def _show(self) -> None:
        if self._watcher is not None:
            self._watcher(self.study.current, max(len(self.study.current), self.sampler.planned))
