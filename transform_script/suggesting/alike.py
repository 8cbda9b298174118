"""Sorting the groups of a payload into those that are alike, and so share one part of the schedule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from payload_ir.analysis.equivalence import fingerprint
from payload_ir.core.ir import Operation, Value
from payload_ir.interfaces.structured import is_structured
from payload_ir.target import Target
from transform_script.steps.chains import largest_of
from transform_script.steps.filters import elements_of, sizes_of
from transform_script.suggesting.locating import Locator
from transform_script.suggesting.recipe import Recipe
from transform_script.suggesting.section import Section

_CONTEXT_DEPTH = 4  # producers that a step may look through


class Alike(NamedTuple):
    """Groups that one pattern finds, and for which their recipe writes the same. `section` is the first one's."""

    section: Section
    groups: list[Sequence[Operation]]


def sort_groups(groups: Iterable[Recipe], locator: Locator, target: Target) -> list[Alike]:
    """In the order in which they first occur, and without those that need no steps."""
    by_key: dict[Hashable, list[Recipe]] = {}
    for group in groups:
        section = _written(group, group.noun, target)
        if section.steps:
            largest = largest_of(group.ops)
            where = locator.pattern(group.ops), largest.name if not is_structured(largest) else None
            what = section.bindings(), section.preamble, section.steps
            by_key.setdefault((where, tuple(sizes_of(largest)), tuple(elements_of(largest)), what), []).append(group)
    totals, seen = Counter(alike[0].noun for alike in by_key.values()), Counter[str]()
    found = []
    for alike in by_key.values():
        noun = alike[0].noun
        seen[noun] += 1
        name = f"{noun}{seen[noun]}" if totals[noun] > 1 else noun
        found.append(Alike(_written(alike[0], name, target), [group.ops for group in alike]))
    return found


def _written(group: Recipe, name: str, target: Target) -> Section:
    section = Section(name, group.ops, target)
    group.write(section)
    return section


def detail_of(group: Sequence[Operation]) -> Hashable:
    """All that could make a step take one of two groups that are alike, and refuse the other."""

    def origin(value: Value) -> Iterator[Hashable]:
        for _ in range(_CONTEXT_DEPTH):
            op = value.op
            yield value.type, op and op.name, group.index(op) if op and op in group else None
            if op is None or op in group or not op.operands:
                return
            value = op.operands[0]

    def detail(op: Operation) -> Hashable:
        users = tuple(frozenset(user in group for user in result.users) for result in op.results)
        origins = tuple(tuple(origin(value)) for value in op.operands)
        return op.name, frozenset(op.attributes.items()), fingerprint(op), origins, users, op.parent

    return tuple(map(detail, group))
