"""From the trials to a winner."""

from __future__ import annotations

import itertools
import math

from payload_ir.support.errors import Error, Location
from transform_script.tuning.effects import effects_of
from transform_script.tuning.exploring import Explorer
from transform_script.tuning.parts import Part
from transform_script.tuning.programs import Whole
from transform_script.tuning.result import PartRow, Result, Row, rejections_of
from transform_script.tuning.trials import Outcome, Trial, ranked

_FINALISTS = 4
_QUICK_SECONDS = 0.5  # a call that costs little to time again
_MOST_REASONS = 5


def conclude(explorer: Explorer, file: str) -> Result:
    trials, current, space, settings = explorer.study.trials, explorer.study.current, explorer.space, explorer.settings
    first: dict[str | None, int] = {}
    for trial in current:
        first.setdefault(trial.digest, trial.number)
    values = {trial.number: value for value, trial in ranked(current) if first[trial.digest] == trial.number}
    written, rejections = current[0].number, rejections_of(current)
    values = _finals(explorer, values, written) if settings.objective == "time" else _standing(explorer, values)
    if not values:
        reasons = "".join(f"\n  {r.count} {r.status}: {r.reason}" for r in rejections[:_MOST_REASONS])
        raise Error(f"no candidate is valid, of {len(current)} tried{reasons}", Location.of_file(file))
    winner = trials[min(values, key=lambda number: values[number] * (settings.margin if number == written else 1))]
    numbers = {trial.number for trial in current}

    def row(trial: Trial) -> Row:
        outcome = trial.outcome
        if trial.number not in numbers:  # only the numbers of its options are known
            choices = {name: f"option {decision}" for name, decision in trial.candidate.items()}
            return Row(trial.number, choices, outcome.status, outcome.value, outcome.reason, None)
        earlier = first[trial.digest] if trial.digest and first[trial.digest] != trial.number else None
        return Row(
            trial.number, space.describe(trial.candidate), outcome.status, outcome.value, outcome.reason, earlier
        )

    return Result(
        schedule=space.plain(winner.candidate),
        objective=settings.objective,
        cpu=explorer.hosts.processor.target.cpu,
        best=values[winner.number],
        written=values.get(written),
        best_trial=winner.number,
        choices=space.describe(winner.candidate),
        space_size=space.size,
        is_exhaustive=explorer.sampler.is_exhaustive and len(current) >= explorer.sampler.planned,
        trials=list(map(row, trials)),
        inherited=len(trials) - len(current),
        passed_over=explorer.passed_over,
        parts=[_part_row(part, current[0].outcome) for part in explorer.sampler.parts],
        effects=effects_of(explorer, winner.candidate, winner.digest),
        rejections=rejections,
    )


def _part_row(part: Part, written: Outcome) -> PartRow:
    cost = part.cost_in(written.value, written.costs)
    share = cost / written.value if cost is not None and written.value else None
    return PartRow([choice.name for choice in part.choices], share, part.measured)


def _standing(explorer: Explorer, values: dict[int, float]) -> dict[int, float]:
    """From the best that still applies: an older release may have allowed what this one refuses."""
    trials = explorer.study.trials
    return dict(itertools.dropwhile(lambda item: not explorer.whole(trials[item[0]].candidate), values.items()))


def _finals(explorer: Explorer, times: dict[int, float], written: int) -> dict[int, float]:
    """The times of the fastest few and of the written schedule, taken again whole and in turns if they are close."""
    programs: dict[int, Whole] = {}
    best, is_split, trials = math.inf, explorer.form == "pieces", explorer.study.trials
    for number, seconds in times.items():
        is_finalist = seconds < 2 * best and len(programs) < (1 if is_split else _FINALISTS)
        is_rival = number == written and (is_split or seconds < max(2 * best, _QUICK_SECONDS))
        if (is_finalist or is_rival) and (program := explorer.whole(trials[number].candidate)):
            programs[number], best = program, min(best, seconds)
    fallback = {written: times[written]} if written in times else {}
    is_unchecked = is_split and bool(programs.keys() - {written})  # it has run only in pieces
    laps = explorer.hosts.race(list(programs.values())) if len(programs) > 1 or is_unchecked else None
    if laps is None:
        return fallback if is_unchecked else fallback | {number: times[number] for number in programs}
    again = {number: min(lap.total for lap in own) for number, own in zip(programs, laps, strict=True) if own}
    return again if written in programs else again | fallback
