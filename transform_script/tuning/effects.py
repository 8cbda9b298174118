"""Which decisions mattered: the best candidate is measured again, with one of them changed."""

from __future__ import annotations

import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from attrs import frozen

from transform_script.tuning.applying import Applied
from transform_script.tuning.choices import Candidate, Choice
from transform_script.tuning.exploring import Explorer
from transform_script.tuning.parts import Part
from transform_script.tuning.runners import Lap

_MOST_ROUNDS = 8  # each changes one decision of every part
_MOST_SLIDES = 60  # candidates that are applied to find the pairs of an order that do not commute
_BEYOND_NOISE = 1.05  # times a part's own time. A count has no noise.


@frozen
class Effect:
    """With the option `worse` in place of `better` in the best candidate, the value was `factor` times as large."""

    choice: str
    better: str
    worse: str
    factor: float


class _Change(NamedTuple):
    decisions: Candidate
    better: str
    worse: str


def effects_of(explorer: Explorer, best: Candidate, digest: str | None) -> list[Effect]:
    """The largest first, without those that cannot be told from noise. A timeout leaves room for fewer."""
    affordable = (explorer.settings.deadline - time.monotonic()) / (explorer.pace or 1e-9) - 1  # for the best itself
    count = int(max(0, min(_MOST_ROUNDS, affordable)))
    changes = {p: list(itertools.islice(_changes(explorer, p, best, digest), count)) for p in explorer.sampler.parts}
    rounds = [
        {p: own[at] for p, own in changes.items() if at < len(own)} for at in range(max(map(len, changes.values())))
    ]
    merged = [best | {k: v for change in each.values() for k, v in change.decisions.items()} for each in rounds]
    applied = [explorer.apply(explorer.space.completed(candidate)) for candidate in merged]
    usable = [(each, done) for each, done in zip(rounds, applied, strict=True) if done.digest not in (None, digest)]
    laps = _measured(explorer, [explorer.apply(best), *(done for _, done in usable)]) if usable else None
    if not laps or not laps[0]:
        return []
    effects, least = [], _BEYOND_NOISE if explorer.settings.objective == "time" else 1
    for (each, _), theirs in zip(usable, laps[1:], strict=True):
        for part, change in each.items():
            if factor := _factor(part, laps[0], theirs, least):
                effects.append(Effect(next(iter(change.decisions)), change.better, change.worse, factor))
    return sorted(effects, key=lambda effect: -round(effect.factor, 6))


def _factor(part: Part, ours: Sequence[Lap], theirs: Sequence[Lap], least: float) -> float | None:
    """The changed one's best turn must be clearly worse than the best one's middle turn."""
    before, after = ([cost for lap in laps if (cost := part.cost_in(*lap)) is not None] for laps in (ours, theirs))
    if not before or not after or min(after) <= least * statistics.median(before):
        return None
    total = min(lap.total for lap in ours)
    return 1 + (min(after) - min(before)) / total if total else None


def _measured(explorer: Explorer, applied: Sequence[Applied]) -> list[list[Lap]] | None:
    """Times are taken again, in turns. Counts are exact, so a trial's will do."""
    programs = [each.program for each in applied if each.program is not None]
    if len(programs) < len(applied):
        return None
    if explorer.settings.objective == "time":
        return explorer.hosts.race(programs)
    for each, program in zip(applied, programs, strict=True):
        if each.digest is not None and each.digest not in explorer.outcomes:
            explorer.hosts.submit(each.digest, program, math.inf)
            explorer.outcomes.update([explorer.hosts.collect()])
    outcomes = [explorer.outcomes[each.digest] for each in applied]
    return [[] if outcome.value is None else [Lap(outcome.value, outcome.costs)] for outcome in outcomes]


def _changes(explorer: Explorer, part: Part, best: Candidate, digest: str | None) -> Iterator[_Change]:
    """Those that undo what the search changed come first. For a large model there are no others."""
    made = sorted((c for c in part.choices if c.name in best), key=lambda choice: best[choice.name] == choice.written)
    slides = iter(range(_MOST_SLIDES))
    for choice in made:
        decision = best[choice.name]
        if decision == choice.written and explorer.form == "pieces":
            return
        for attempts in _attempts(choice, decision):
            allowed = (c for c in attempts if explorer.is_allowed(explorer.space.completed(best | c.decisions)))
            for change in allowed:
                if not choice.is_order:
                    yield change
                    break
                if next(slides, None) is None or time.monotonic() > explorer.settings.deadline:
                    break
                if (other := explorer.apply(best | change.decisions).digest) != digest:
                    yield from [change] * (other is not None)
                    break


def _attempts(choice: Choice, decision: int | tuple[int, ...]) -> Iterator[list[_Change]]:
    """Lists of changes, of each of which the first that gives other IR is measured."""
    name, labels = choice.name, choice.labels
    if isinstance(decision, int):
        others = sorted(range(len(labels)), key=lambda option: (option != choice.written, abs(option - decision)))
        yield [_Change({name: other}, labels[decision], labels[other]) for other in others if other != decision]
        return
    for at, option in enumerate(decision):
        label, rest = labels[option], decision[:at] + decision[at + 1 :]
        if choice.up_to is not None:
            place = f" as step {at + 1}" * (option in rest)
            yield [_Change({name: rest}, f"with {label}{place}", "without it")]
            continue
        # It slides past the steps that it commutes with, so the last that it passes is the one that matters.
        yield [
            _Change({name: (*rest[:to], option, *rest[to:])}, f"{label} before {other}", f"{other} before {label}")
            for to, other in ((to, labels[rest[to - 1]]) for to in range(at + 1, len(decision)))
        ]
