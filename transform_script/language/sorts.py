"""What is known of a value before the schedule runs."""

from __future__ import annotations

import typing
from collections.abc import Sequence
from typing import Any, NamedTuple

from payload_ir.core.ir import Operation
from transform_script.steps.declaration import Kind, Loop

_MOST_TRACKED = 256  # values in a list, at any depth


class Sort(NamedTuple):
    noun: str
    literal: int | float | str | None = None
    items: tuple[Sort, ...] | None = None
    op_names: tuple[str, ...] = ()
    """Each op of a handle has one of these names, if there are any."""
    weight: int = 1

    @property
    def item(self) -> Sort:
        """Any one of its items."""
        if self.noun == HANDLE.noun:
            return self
        distinct = set(self.items or ())
        return distinct.pop() if len(distinct) == 1 else ANY

    @property
    def constant(self) -> Any:
        """The value itself, or None if some of it is unknown."""
        if self.items is None:
            return self.literal
        values = [item.constant for item in self.items]
        return None if None in values else values


ANY, NOTHING, HANDLE, LIST = Sort("anything"), Sort("nothing"), Sort("a handle"), Sort("a list")
INTEGER, FLAG, STRING, FRACTION = Sort("an integer"), Sort("true or false"), Sort("a string"), Sort("a fraction")
_BY_TYPE = {int: INTEGER, bool: FLAG, str: STRING, float: FRACTION}
_SAMPLES: dict[str, list[Any]] = {
    INTEGER.noun: [0, 1, 64],
    FLAG.noun: [True],
    FRACTION.noun: [0.5],
    LIST.noun: [[]],
    NOTHING.noun: [None],
    HANDLE.noun: [[Operation("builtin.module")]],
}


def literal(value: int | float | str) -> Sort:
    return _BY_TYPE[type(value)]._replace(literal=value)


def list_of(items: Sequence[Sort]) -> Sort:
    weight = 1 + sum(item.weight for item in items)
    return LIST._replace(items=tuple(items), weight=weight) if weight <= _MOST_TRACKED else LIST


def misfit(kind: Kind, sort: Sort) -> str | None:
    """Why no value of this sort is of that kind, as in "is a handle". None if one may be."""
    if sort == ANY:
        return None
    if not kind.ops:
        if sort.constant is not None:
            return None if takes(kind, sort.constant) else "is not"
        # A kind that comes from a plugin may want just such values as no sample is.
        return f"is {sort.noun}" if _nouns_taken(kind) and sort.noun not in _nouns_taken(kind) else _mixed(kind, sort)
    for part in sort.items or [sort]:
        if part.noun not in (ANY.noun, HANDLE.noun) and not (part is sort and sort.noun == LIST.noun):
            return f"{'is' if part is sort else 'has in it'} {part.noun}"
        # Only a name is known of each op, which is all that the test for a loop looks at.
        wants_loops = kind.holds is typing.get_args(Loop)[1].holds
        if wants_loops and part.op_names and not any(kind.holds(Operation(name)) for name in part.op_names):
            return f"holds `{part.op_names[0]}`"
    return None


def could_take(kind: Kind, value: int | float | str | list[Any]) -> bool:
    """Whether some other value of this one's type might be of the kind."""
    return misfit(kind, LIST if isinstance(value, list) else _BY_TYPE.get(type(value), ANY)) is None


def _nouns_taken(kind: Kind) -> set[str]:
    nouns = {noun for noun, samples in _SAMPLES.items() if any(takes(kind, sample) for sample in samples)}
    return nouns | ({STRING.noun} if kind.is_text or takes(kind, "a") else set())


def _mixed(kind: Kind, sort: Sort) -> str | None:
    """For a list of integers in which some are unknown, whether the others fit."""
    if sort.items is None or not takes(kind, [1]) or not takes(kind, [1, 1]):
        return None
    for item in sort.items:
        samples = _SAMPLES.get(item.noun, []) if item.constant is None else [item.constant]
        if samples and not any(takes(kind, [sample]) for sample in samples):
            return f"has in it {item.noun if item.constant is None else repr(item.constant)}"
    return None


def takes(kind: Kind, value: object) -> bool:
    try:
        return kind.holds(value)
    except (TypeError, AttributeError):  # a plugin's test may assume a type
        return False
