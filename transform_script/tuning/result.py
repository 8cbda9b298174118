"""What a search found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import asdict, frozen

from transform_script.language import tree as t
from transform_script.tuning.effects import Effect
from transform_script.tuning.trials import Objective, Status, Trial


@frozen
class Row:
    """A trial, in the schedule's words. `same_as` is an earlier trial that gave the same IR."""

    number: int
    choices: dict[str, str]
    status: Status
    value: float | None
    reason: str
    same_as: int | None


@frozen
class PartRow:
    """Choices that were searched together. Their nests have this `share` of the written schedule's value."""

    choices: list[str]
    share: float | None
    measured: int


@frozen
class Rejection:
    """`count` trials were not valid for this reason, or for one that differs only in its figures."""

    status: Status
    reason: str
    count: int


def rejections_of(trials: Sequence[Trial]) -> list[Rejection]:
    groups: dict[tuple[Status, str], list[str]] = {}
    for outcome in (trial.outcome for trial in trials if trial.outcome.status != "valid"):
        groups.setdefault(outcome.cause, []).append(outcome.reason)
    found = [Rejection(status, reasons[0], len(reasons)) for (status, _), reasons in groups.items()]
    return sorted(found, key=lambda rejection: -rejection.count)


@frozen
class Result:
    """`schedule` is plain, and has the value `best`. `written` is None if the schedule as written is not valid."""

    schedule: t.Schedule
    objective: Objective
    cpu: str
    best: float
    written: float | None
    best_trial: int
    choices: dict[str, str]
    space_size: int
    is_exhaustive: bool
    trials: list[Row]
    inherited: int
    passed_over: int
    parts: list[PartRow]
    effects: list[Effect]
    rejections: list[Rejection]

    @property
    def gain(self) -> float | None:
        """`written / best`, if there is such a number."""
        if self.written == self.best:
            return 1.0
        return self.written / self.best if self.written and self.best else None

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self, filter=lambda field, _: field.name != "schedule")
        return {"version": 1, "schedule": str(self.schedule), "gain": self.gain, **fields}
