"""All that a schedule leaves open, and the plain schedule that one set of decisions gives."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from payload_ir.support.errors import Error, Location
from transform_script.language import tree as t
from transform_script.language.files import LIBRARY
from transform_script.language.text_writer import expression_text, headline
from transform_script.tuning.choices import Candidate, Choice, Choices, Decision
from transform_script.tuning.names import bound_in, handles_given, names_in

Place = tuple[int, ...]
"""A statement's position in its block, after the positions of the statements and blocks around it."""

MAX_ORDERED = 32
"""Steps in one `any_order`. The model has a feature for each pair."""
_LABEL_WIDTH = 48


@frozen
class OpenParam:
    """A param's value as written, and its choices."""

    written: Any
    values: Sequence[Any]


def literal(value: Any) -> t.Expression:
    return t.ListOf(tuple(map(literal, value))) if isinstance(value, list) else t.Literal(value)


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


class Space(Choices):
    """There is one decision for each place in the text, however often that place runs. `pinned` params are not open."""

    def __init__(self, schedule: t.Schedule, params: Mapping[str, OpenParam], pinned: Mapping[str, Any]) -> None:
        self.schedule, self.pinned = schedule, dict(pinned)
        super().__init__()
        self.options_at: dict[Location, list[tuple[str, int]]] = {}
        """For each statement or expression, the choices that it is inside, each with its option."""
        self.takers: dict[str, list[tuple[str, int]]] = {}
        """For each variable that is set once, the options of orders that pass it to a step as a handle."""
        self._values: dict[str, list[Any]] = {}  # of a param's options
        self._names: dict[Place, str] = {}
        self._taken: Counter[str] = Counter()
        self._declared = Counter(s.name for s in t.walk(schedule.body) if isinstance(s, t.Param))
        self._bindings = Counter(name for s in t.walk(schedule.body) for name in _own_names(s))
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
                case t.AnyOrder(body, up_to) if max(len(body), up_to or 0) > MAX_ORDERED:
                    message = f"this `any_order` passes the limit of {MAX_ORDERED} statements for tuning"
                    raise Error(message, statement.location, help="split it, or nest some in another `any_order`")
                case t.AnyOrder(body, up_to):
                    labels, written = _distinct([_label((item,)) for item in body]), tuple(range(len(body)))
                    order = Choice("any_order", labels, written, True, False, within, up_to, self._needs(body))
                    self._add_order(self._add(here, order), body)
            if name is not None:
                self._place(name, t.blocks_of(statement))
            for branch, body in enumerate(t.blocks_of(statement)):
                self._collect(body, (*here, branch), (name, branch) if name else within, params)

    def _place(self, name: str, options: Sequence[t.Block]) -> None:
        for option, block in enumerate(options):
            for location in {node.location for node in t.nodes_in(block)}:
                self.options_at.setdefault(location, []).append((name, option))

    def _add_order(self, name: str, body: t.Block) -> None:
        self._place(name, [(item,) for item in body])
        for option, item in enumerate(body):
            for variable in handles_given(item):
                if self._bindings[variable] == 1:
                    self.takers.setdefault(variable, []).append((name, option))

    def _needs(self, body: t.Block) -> tuple[tuple[int, int], ...]:
        defined = [{name for name in bound_in(item) if self._bindings[name] == 1} for item in body]
        used = [set.union(*names_in(item)) for item in body]
        return tuple((a, b) for a, b in itertools.combinations(range(len(body)), 2) if defined[a] & used[b])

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

    def allows(self, candidate: Candidate) -> bool:
        """Whether each order has every statement after those whose names it uses."""
        return all(choice.allows(candidate[choice.name]) for choice in self.choices if choice.name in candidate)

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


def _own_names(statement: t.Statement) -> Sequence[str]:
    return [statement.name, *dict(statement.parameters)] if isinstance(statement, t.Def) else t.names_bound(statement)


def _is_inlined(statement: t.Statement, bodies: Sequence[t.Block]) -> bool:
    """A path from the schedule's folder would not hold where the result is written."""
    if not isinstance(statement, t.Include):
        return False
    is_shipped = (
        statement.body
        and Path(statement.body[0].location.file).resolve() == (LIBRARY / statement.path.removeprefix("lib/")).resolve()
    )
    return not is_shipped or list(t.walk(bodies[0])) != list(t.walk(statement.body))
