"""What trying a candidate comes to."""

from __future__ import annotations

from typing import Literal, get_args

from attrs import frozen

from transform_script.tuning.space import Candidate

Objective = Literal["time", "ops", "memory"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
Status = Literal["valid", "refused", "wrong", "failed"]


@frozen
class Outcome:
    """A valid candidate has a `value`, in seconds, operations or bytes. Any other has a `reason`."""

    status: Status
    value: float | None = None
    reason: str = ""


@frozen
class Trial:
    """Trial 0 is the schedule as written. Trials with one `digest` gave the same IR, which was measured once."""

    number: int
    candidate: Candidate
    outcome: Outcome
    digest: str | None = None


def ranked(trials: list[Trial]) -> list[tuple[float, Trial]]:
    """The valid ones with their values, best first. Of equals, the earlier is better."""
    valid = [(trial.outcome.value, trial) for trial in trials if trial.outcome.value is not None]
    return sorted(valid, key=lambda pair: (pair[0], pair[1].number))
