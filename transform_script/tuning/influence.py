"""Which choices bear on which nests, from the names that each statement reads and the nests that it edits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from payload_ir.support.errors import Error
from transform_script.interpreter.handles import Handle
from transform_script.interpreter.statements import Interpreter
from transform_script.language import tree as t
from transform_script.tuning.names import bound_in, names_in, reached_from
from transform_script.tuning.origins import NOWHERE
from transform_script.tuning.prefix import PrefixRunner
from transform_script.tuning.space import Space
from transform_script.tuning.trials import Insight, Origin


def insight_of(space: Space, runner: PrefixRunner, refusal: Error | None = None) -> Insight:
    """Of the schedule that it has just run. A refusal is of the last statement that ran."""
    known = {choice.name for choice in space.choices}
    sources: dict[str, set[str]] = {}  # the choices that each top-level name depends on
    bearing: dict[str, set[Origin]] = {}
    choices: set[str] = set()
    last: Sequence[t.Statement] = ()
    for statement, edited in runner.ran:
        if isinstance(statement, t.Def):
            continue
        last, reached = [statement], reached_from(statement, runner.interpreter.definitions)
        inside = list(t.walk(tuple(reached)))
        choices = {name for each in inside for name, _ in space.options_at.get(each.location, ())}
        choices |= {each.name for each in inside if isinstance(each, t.Param)} & known
        choices = choices.union(*(sources.get(name, ()) for each in reached for name in _top_level_reads(each)))
        sources.update(dict.fromkeys(bound_in(statement), choices))
        if isinstance(statement, t.For):
            del sources[statement.name]
        # A requirement ties its params together, as a nest would.
        tie = {NOWHERE - 1 - statement.location.offset} if isinstance(statement, t.Require) else set()
        for name in choices:
            bearing.setdefault(name, set()).update(edited, tie)
    listed = {name: sorted(origins) for name, origins in bearing.items()}
    hazards = list(_hazards(space, runner.interpreter))
    if refusal is None:
        return Insight(listed, hazards=hazards)
    places = [*(each.location for each in last), refusal.location, *(note.location for note in refusal.notes[::-1])]
    blamed = dict.fromkeys(option for place in places for option in space.options_at.get(place, ()))
    return Insight(listed, suspects=sorted(choices), blamed=list(blamed), hazards=hazards)


def _hazards(space: Space, interpreter: Interpreter) -> Iterator[tuple[str, int, int]]:
    tracker = interpreter.tracker
    for variable, takers in space.takers.items():
        handle = interpreter.scope.get(variable)
        held = tracker.held(handle) if isinstance(handle, Handle) else []
        erasers = {tracker.erased[op].location if op in tracker.erased else None for op in held}
        if len(erasers) == 1 and (place := erasers.pop()):
            for order, eraser in space.options_at.get(place, ()):
                yield from ((order, eraser, taker) for name, taker in takers if name == order)


def _top_level_reads(statement: t.Statement) -> set[str]:
    return names_in(statement)[0] - dict(statement.parameters if isinstance(statement, t.Def) else ()).keys()
