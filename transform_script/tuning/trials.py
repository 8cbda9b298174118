"""What trying a candidate comes to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from attrs import field, frozen

from transform_script.tuning.choices import Candidate

Objective = Literal["time", "ops", "memory"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
Status = Literal["valid", "refused", "wrong", "failed"]
Origin = int
"""The number of the unscheduled payload's top-level op that a nest was made from."""

_FIGURE = re.compile(r"(?<![:\w])[-+]?\d[\d.,e+-]*")


@frozen
class Outcome:
    """A valid candidate has a `value`, in seconds, operations or bytes. Any other has a `reason`."""

    status: Status
    value: float | None = None
    reason: str = ""
    costs: Mapping[Origin, float] = field(factory=dict)
    """Each nest's own part of the value, if it is a sum of such."""

    @property
    def cause(self) -> tuple[Status, str]:
        """Equal for reasons that differ only in their figures."""
        return self.status, _FIGURE.sub("", self.reason)


@frozen
class Insight:
    """What applying a candidate's steps showed, without running it."""

    bearing: Mapping[str, Sequence[Origin]] = field(factory=dict)
    """The nests that were edited by steps that depend on each choice."""
    estimates: Mapping[Origin, Sequence[float]] = field(factory=dict)
    suspects: Sequence[str] = ()
    """The choices that a refused statement depends on."""
    blamed: Sequence[tuple[str, int]] = ()
    """The options that a refusal names, each with its choice: first the refused one, then any that it blames."""
    hazards: Sequence[tuple[str, int, int]] = ()
    """An order with two of its options, of which the first erased the ops that the second is given."""


@frozen
class Trial:
    """Trial 0 is the schedule as written. Trials with one `digest` gave the same IR, which was measured once."""

    number: int
    candidate: Candidate
    outcome: Outcome
    digest: str | None = None
    insight: Insight = field(factory=Insight)


def ranked(trials: list[Trial]) -> list[tuple[float, Trial]]:
    """The valid ones with their values, best first. Of equals, the earlier is better."""
    valid = [(trial.outcome.value, trial) for trial in trials if trial.outcome.value is not None]
    return sorted(valid, key=lambda pair: (pair[0], pair[1].number))
