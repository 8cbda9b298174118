"""How a schedule finds each kind of group: by structure, then by source, and by position only if nothing else tells."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from payload_ir.core.ir import Operation
from transform_script.language import tree as t
from transform_script.steps.chains import apart, chains_of, largest_of, leading_to
from transform_script.steps.filters import OTHER, elements_of, sizes_of, tests_for, work_of
from transform_script.suggesting.nodes import call, items, joined

Group = Sequence[Operation]
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def layers_of(groups: Sequence[Group]) -> list[str]:
    return list(filter(None, dict.fromkeys(largest_of(group).location.layer for group in groups)))


def globs_of(groups: Sequence[Group]) -> list[str]:
    """The layers that they came from, with `*` for the numbers that tell equal layers apart."""
    return list(dict.fromkeys(_NUMBER.sub("*", layer) for layer in layers_of(groups)))


class Locator:
    """Writes what finds groups in a payload, which must be as the schedule will see it then."""

    def __init__(self, module: Operation) -> None:
        self._ops = [op for op in module.walk() if op.regions]
        self._work = cache(work_of)
        self._bound: dict[str, set[Operation]] = {}

    def pattern(self, group: Group) -> tuple[str, ...]:
        """For `match_chains`. It is empty if the group ends in an op that is not structured."""
        between = itertools.takewhile(lambda op: op.order >= group[0].order, leading_to(group[-1], self._work))
        kinds = [self._work(op) or "" if op in group else OTHER for op in between]
        return tuple(reversed(kinds)) if all(kinds) else ()

    def bind(self, name: str, groups: Sequence[Group], is_alone: bool) -> t.Block:
        """Statements that name just these groups, which have one pattern and equal sizes. Bind longer ones first."""
        search = self._search(groups, is_alone)
        self._bound[name] = {op for group in groups for op in group}
        if search is not None:
            return (t.Run(search, (name,)),)
        names = list(dict.fromkeys(op.name for group in groups for op in group))
        positions = {op: at for at, op in enumerate(op for op in self._ops if op.name in names)}
        every = t.Run(call("match", names if names[1:] else names[0]), (name,))
        if len(positions) == len(groups):
            return (every,)
        picks = (items(t.Variable(name), [positions[op] for op in group]) for group in groups)
        return every, t.Run(t.ListOf(tuple(picks)), (name,))

    def _search(self, groups: Sequence[Group], is_alone: bool) -> t.Expression | None:
        if not (pattern := self.pattern(groups[0])):
            return None
        every, wanted = list(chains_of(self._ops, pattern, self._work)), set(map(tuple, groups))
        for arguments in _narrowing(groups, is_alone):
            tests = [test for _, test, _ in tests_for(**arguments)]
            passed = [chain for chain in every if all(test(largest_of(chain)) for test in tests)]
            others = {op for chain in passed if tuple(chain) not in wanted for op in chain}
            skipped = [name for name, ops in self._bound.items() if not ops.isdisjoint(others)]
            if set(map(tuple, apart(passed, (op for name in skipped for op in self._bound[name])))) == wanted:
                skip = joined(map(t.Variable, skipped))
                # A model of another depth need not have every kind.
                return call("match_chains", pattern, **arguments, skip=skip, allow_empty=not is_alone)
        return None


def _narrowing(groups: Sequence[Group], is_alone: bool) -> Iterator[dict[str, Any]]:
    """Tests that all the groups pass, from the loosest."""
    largest = largest_of(groups[0])
    sizes = {"sizes": sizes_of(largest)}
    yield from [{}, sizes] if is_alone else [sizes]
    yield from (sizes | {"element": element} for element in elements_of(largest))
    for sources in (globs_of(groups), layers_of(groups)):
        if sources:
            yield sizes | {"source": sources if sources[1:] else sources[0]}
