"""Which decisions mattered, by a fit of the trials' values to one factor for each option."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from transform_script.tuning.space import Candidate, Space
from transform_script.tuning.trials import Objective, Trial

_RIDGE = 0.1  # of one trial's weight: an option that was seen once cannot claim a whole difference
_LEAST_FACTOR = {"time": 1.05, "ops": 1.005, "memory": 1.005}


@frozen
class Effect:
    """With the option `worse` in place of `better`, the value is about `factor` times as large."""

    choice: str
    better: str
    worse: str
    factor: float


def _options(space: Space, candidate: Candidate) -> Iterator[tuple[tuple[str, frozenset[int]], str]]:
    """Each question that the candidate answers, and its answer. An order answers one for each pair."""
    for choice in space.choices:
        decision = candidate.get(choice.name)
        if isinstance(decision, int):
            yield (choice.name, frozenset()), choice.labels[decision]
        elif decision is not None:
            for a, b in itertools.combinations(decision, 2):
                yield (choice.name, frozenset((a, b))), f"{choice.labels[a]} before {choice.labels[b]}"


def effects_of(space: Space, valid: Sequence[tuple[float, Trial]], objective: Objective) -> list[Effect]:
    """The largest first, without those too small to tell from noise."""
    rows = [list(_options(space, trial.candidate)) for _, trial in valid]
    columns = {option: at for at, option in enumerate(dict.fromkeys(itertools.chain(*rows)))}
    taken = np.zeros((len(rows), len(columns)))
    for number, row in enumerate(rows):
        taken[number, [columns[option] for option in row]] = 1
    taken -= taken.mean(axis=0)
    logs = np.log([value if objective == "time" else value + 1.0 for value, _ in valid])
    weights = np.linalg.solve(taken.T @ taken + _RIDGE * np.eye(len(columns)), taken.T @ (logs - logs.mean()))
    answers: dict[tuple[str, frozenset[int]], list[tuple[float, str]]] = {}
    for (question, answer), at in columns.items():
        answers.setdefault(question, []).append((weights[at], answer))
    effects = [
        Effect(name, min(each)[1], max(each)[1], math.exp(max(each)[0] - min(each)[0]))
        for (name, _), each in answers.items()
    ]
    return sorted((e for e in effects if e.factor >= _LEAST_FACTOR[objective]), key=lambda e: -round(e.factor, 6))
