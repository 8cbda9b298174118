"""From the trials to a winner."""

from __future__ import annotations

from payload_ir.support.errors import Error, Location
from transform_script.tuning.effects import effects_of
from transform_script.tuning.exploring import Explorer
from transform_script.tuning.result import Result, Row, rejections_of
from transform_script.tuning.trials import Trial, ranked

_FINALISTS = 4
_MOST_REASONS = 5


def conclude(explorer: Explorer, file: str) -> Result:
    trials, space, settings = explorer.study.trials, explorer.space, explorer.settings
    valid, rejections = ranked(trials), rejections_of(trials)
    if not valid:
        reasons = "".join(f"\n  {r.count} {r.status}: {r.reason}" for r in rejections[:_MOST_REASONS])
        raise Error(f"no candidate is valid, of {len(trials)} tried{reasons}", Location.of_file(file))
    first: dict[str | None, int] = {}
    for trial in trials:
        first.setdefault(trial.digest, trial.number)
    values = {trial.number: value for value, trial in valid if first[trial.digest] == trial.number}
    if settings.objective == "time":
        values = _finals(explorer, values)
    winner = trials[min(values, key=lambda number: values[number] * (1 if number else settings.margin))]

    def row(trial: Trial) -> Row:
        earlier = first[trial.digest] if trial.digest and first[trial.digest] != trial.number else None
        outcome, choices = trial.outcome, space.describe(trial.candidate)
        return Row(trial.number, choices, outcome.status, outcome.value, outcome.reason, earlier)

    return Result(
        schedule=space.plain(winner.candidate),
        objective=settings.objective,
        cpu=explorer.hosts.processor.target.cpu,
        best=values[winner.number],
        written=values.get(0),
        best_trial=winner.number,
        choices=space.describe(winner.candidate),
        space_size=space.size,
        is_exhaustive=explorer.sampler.is_exhaustive and len(trials) >= explorer.sampler.planned,
        trials=list(map(row, trials)),
        passed_over=explorer.passed_over,
        parts=[[choice.name for choice in part.choices] for part in explorer.sampler.parts],
        effects=effects_of(explorer, winner.candidate, winner.digest),
        rejections=rejections,
    )


def _finals(explorer: Explorer, times: dict[int, float]) -> dict[int, float]:
    """The times of the fastest few and of the written schedule, taken again whole and in turns if they are close."""
    best, is_split = min(times.values()), explorer.form == "pieces"
    close = [number for number, seconds in times.items() if seconds < 2 * best or (is_split and number == 0)]
    numbers = [number for place, number in enumerate(close) if place < (1 if is_split else _FINALISTS) or number == 0]
    if len(numbers) == 1:
        return times
    applied = [explorer.apply(explorer.study.trials[number].candidate, "whole") for number in numbers]
    programs = [each.program for each in applied if each.program is not None]
    laps = explorer.hosts.race(programs) if len(programs) == len(numbers) else None
    if laps is None:
        return times
    again = {number: min(lap.total for lap in own) for number, own in zip(numbers, laps, strict=True) if own}
    return {number: times[number] for number in times.keys() & {0}} | again or times
