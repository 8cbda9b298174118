"""All that a schedule leaves open, and the plain schedule that one set of decisions gives."""

from __future__ import annotations

import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.files import LIBRARY
from transform_script.language.text_writer import expression_text, headline

Decision = int | tuple[int, ...]
"""The number of an option, or an order of all the options."""
Candidate = dict[str, Decision]
"""A decision for each choice that applies, by name."""
Place = tuple[int, ...]
"""A statement's position in its block, after the positions of the statements and blocks around it."""

MAX_ORDERED = 32
"""Steps in one `any_order`. The sampler has a parameter for each pair."""
_LABEL_WIDTH = 48


@frozen
class Choice:
    """One of `labels` or, if `is_order`, an order of them. It applies only if the decision `within` is made."""

    name: str
    labels: tuple[str, ...]
    written: Decision = 0
    is_order: bool = False
    is_numeric: bool = False
    """Whether the options are numbers in rising order, so that neighbours are alike."""
    within: tuple[str, Decision] | None = None

    def decisions(self) -> Iterator[Decision]:
        numbers = range(len(self.labels))
        return itertools.permutations(numbers) if self.is_order else iter(numbers)

    def random_decision(self, generator: random.Random) -> Decision:
        count = len(self.labels)
        return tuple(generator.sample(range(count), count)) if self.is_order else generator.randrange(count)

    def describe(self, decision: Decision) -> str:
        return self.labels[decision] if isinstance(decision, int) else ", ".join(self.labels[at] for at in decision)


@frozen
class OpenParam:
    """A param's value as written, and its choices."""

    written: Any
    values: Sequence[Any]


def literal(value: Any) -> t.Expression:
    return t.ListOf(tuple(map(literal, value))) if isinstance(value, list) else t.Literal(value)


def key_of(candidate: Candidate) -> str:
    return json.dumps(candidate, sort_keys=True)


def _label(block: t.Block) -> str:
    def one(statement: t.Statement) -> str:
        bodies = [] if isinstance(statement, t.Include) else t.blocks_of(statement)
        if isinstance(statement, t.Optional):
            return _label(statement.body)
        return headline(statement) + " or".join(f" {{ {_label(body)} }}" for body in bodies)

    text = "; ".join(map(one, block)) or "nothing"
    return text if len(text) <= _LABEL_WIDTH else f"{text[: _LABEL_WIDTH - 3]}..."


def _distinct(labels: Sequence[str]) -> tuple[str, ...]:
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return tuple(numbered)


class Space:
    """There is one decision for each place in the text, however often that place runs. `pinned` params are not open."""

    def __init__(self, schedule: t.Schedule, params: Mapping[str, OpenParam], pinned: Mapping[str, Any]) -> None:
        self.schedule, self.pinned = schedule, dict(pinned)
        self.choices: list[Choice] = []
        """In the order written, so each comes after the one that it is within."""
        self._values: dict[str, list[Any]] = {}  # of a param's options
        self._names: dict[Place, str] = {}
        self._taken: Counter[str] = Counter()
        self._declared = Counter(s.name for s in t.walk(schedule.body) if isinstance(s, t.Param))
        self._collect(schedule.body, (), None, params)

    def _collect(
        self, block: t.Block, place: Place, within: tuple[str, Decision] | None, params: Mapping[str, OpenParam]
    ) -> None:
        for position, statement in enumerate(block):
            here, name = (*place, position), None
            match statement:
                case t.Param(param) if param in params and param not in self._values:
                    self._add_param(param, params[param], within if self._declared[param] == 1 else None)
                case t.Choose(branches):
                    name = self._add(here, Choice("choose", _distinct([_label(b) for b in branches]), within=within))
                case t.Optional(body):
                    name = self._add(here, Choice(f"optional {{ {_label(body)} }}", ("in", "out"), within=within))
                case t.AnyOrder(body) if len(body) > MAX_ORDERED:
                    message = f"this `any_order` passes the limit of {MAX_ORDERED} statements for tuning"
                    raise Error(message, statement.location, help="split it, or nest some in another `any_order`")
                case t.AnyOrder(body):
                    labels = _distinct([_label((item,)) for item in body])
                    self._add(here, Choice("any_order", labels, tuple(range(len(body))), True, within=within))
            for branch, body in enumerate(t.blocks_of(statement)):
                self._collect(body, (*here, branch), (name, branch) if name else within, params)

    def _add(self, place: Place, choice: Choice) -> str:
        base = choice.name
        self._taken[base] += 1
        name = self._names[place] = base if self._taken[base] == 1 else f"{base} #{self._taken[base]}"
        self.choices.append(evolve(choice, name=name))
        return name

    def _add_param(self, name: str, param: OpenParam, within: tuple[str, Decision] | None) -> None:
        def label(value: Any) -> str:
            return expression_text(literal(value))

        options = {label(value): value for value in (*param.values, param.written)}
        items = list(map(label, param.written)) if isinstance(param.written, list) else []
        if 1 < len(set(items)) == len(items) <= len(options) == math.factorial(len(items)) and all(
            isinstance(value, list) and sorted(map(label, value)) == sorted(items) for value in options.values()
        ):  # every order of one list, as of loops
            self._values[name] = list(param.written)
            self.choices.append(Choice(name, tuple(items), tuple(range(len(items))), True, within=within))
            return
        is_numeric = all(type(value) in (int, float) for value in options.values())
        values = self._values[name] = sorted(options.values()) if is_numeric else list(options.values())
        labels = tuple(map(label, values))
        self.choices.append(Choice(name, labels, labels.index(label(param.written)), False, is_numeric, within))

    def candidate(self, decide: Callable[[Choice], Decision]) -> Candidate:
        made: Candidate = {}
        for choice in self.choices:
            if applies(choice, made):
                made[choice.name] = decide(choice)
        return made

    @property
    def written(self) -> Candidate:
        return self.candidate(lambda choice: choice.written)

    @property
    def size(self) -> int:
        """How many candidates there are, those that a `require` rules out too."""
        under: dict[tuple[str, Decision] | None, int] = {}
        for choice in reversed(self.choices):
            count = len(choice.labels)
            ways = (
                math.factorial(count) if choice.is_order else sum(under.get((choice.name, n), 1) for n in range(count))
            )
            under[choice.within] = under.get(choice.within, 1) * ways
        return under.get(None, 1)

    def __iter__(self) -> Iterator[Candidate]:
        """Later choices change fastest, so that neighbours share their first steps."""
        made: Candidate = {}
        open_choices: list[tuple[int, Iterator[Decision]]] = []
        following = 0
        while True:
            for position in range(following, len(self.choices)):
                if applies(self.choices[position], made):
                    open_choices.append((position, self.choices[position].decisions()))
                    made[self.choices[position].name] = next(open_choices[-1][1])
            yield dict(made)
            while open_choices and (decision := next(open_choices[-1][1], None)) is None:
                del made[self.choices[open_choices.pop()[0]].name]
            if not open_choices or decision is None:
                return
            following = open_choices[-1][0] + 1
            made[self.choices[following - 1].name] = decision

    def describe(self, candidate: Candidate) -> dict[str, str]:
        return {
            choice.name: choice.describe(candidate[choice.name]) for choice in self.choices if choice.name in candidate
        }

    def params(self, candidate: Candidate) -> dict[str, Any]:
        """The values of the pinned params and of the open ones."""
        decided = ((name, values, candidate[name]) for name, values in self._values.items() if name in candidate)
        chosen = {name: values[at] if isinstance(at, int) else [values[i] for i in at] for name, values, at in decided}
        return chosen | self.pinned

    def plain(self, candidate: Candidate) -> t.Schedule:
        """The schedule with the decisions made. It includes no file but unchanged ones of the library."""
        return evolve(self.schedule, body=self._decided(self.schedule.body, (), candidate))

    def _decided(self, block: t.Block, place: Place, candidate: Candidate) -> t.Block:
        parts = (self._statements(statement, (*place, at), candidate) for at, statement in enumerate(block))
        return tuple(itertools.chain.from_iterable(parts))

    def _statements(self, statement: t.Statement, place: Place, candidate: Candidate) -> t.Block:
        decision, blocks = candidate.get(self._names.get(place, "")), t.blocks_of(statement)
        if isinstance(statement, t.Param) and statement.name in (params := self.params(candidate)):
            return (evolve(statement, default=literal(params[statement.name]), choices=None),)
        if isinstance(decision, tuple):
            parts = [self._statements(blocks[0][at], (*place, 0, at), candidate) for at in decision]
        else:
            kept = (branch for branch in range(len(blocks)) if decision in (None, branch))
            parts = [self._decided(blocks[branch], (*place, branch), candidate) for branch in kept]
        if decision is None and not _is_inlined(statement, parts):
            return (t.with_blocks(statement, parts),)
        inlined = list(itertools.chain.from_iterable(parts))
        return (*(evolve(first, comment=statement.comment + first.comment) for first in inlined[:1]), *inlined[1:])


def applies(choice: Choice, made: Candidate) -> bool:
    return choice.within is None or made.get(choice.within[0]) == choice.within[1]


def _is_inlined(statement: t.Statement, bodies: Sequence[t.Block]) -> bool:
    """A path from the schedule's folder would not hold where the result is written."""
    if not isinstance(statement, t.Include):
        return False
    is_shipped = (
        statement.body
        and Path(statement.body[0].location.file).resolve() == (LIBRARY / statement.path.removeprefix("lib/")).resolve()
    )
    return not is_shipped or list(t.walk(bodies[0])) != list(t.walk(statement.body))
