"""Handles, and how they follow their ops.

Edits are only logged. A handle works out what became of its ops when it is next used, so a step's cost does not
grow with the number of handles.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import frozen

from payload_ir.core.errors import UNKNOWN, Location
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Listener, Rewriter


@frozen(eq=False)
class Handle:
    """The ops as they were at `time`."""

    ops: tuple[Operation, ...]
    time: int
    definition: Location


class Cause(NamedTuple):
    """A step that is running, or that erased an op."""

    name: str
    location: Location


class Tracker(Listener):
    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.time = 0
        self.cause = Cause("", UNKNOWN)
        self.erased: dict[Operation, Cause] = {}
        self._successions: dict[Operation, list[tuple[int, Sequence[Operation]]]] = {}

    def succeeded(self, op: Operation, successors: Sequence[Operation]) -> None:
        self.time += 1
        events = self._successions.setdefault(op, [])
        events.append((self.time, tuple(successors) or (op,)))
        self.rewriter.on_undo(events.pop)

    def erasing(self, op: Operation) -> None:
        self.erased[op] = self.cause
        self.rewriter.on_undo(lambda: self.erased.pop(op, None))

    def handle(self, ops: Iterable[Operation], definition: Location) -> Handle:
        return Handle(tuple(dict.fromkeys(ops)), self.time, definition)

    def held(self, handle: Handle) -> list[Operation]:
        """What the handle holds now. Erased ops keep their places, so that the others keep their indices."""
        found: dict[Operation, None] = {}
        pending = [(op, handle.time) for op in reversed(handle.ops)]
        seen = set()
        while pending:
            op, time = state = pending.pop()
            events = self._successions.get(op, [])
            following = bisect.bisect(events, time, key=lambda event: event[0])
            if following == len(events):
                found[op] = None
            elif state not in seen:
                seen.add(state)
                later, successors = events[following]
                pending += [(successor, later) for successor in reversed(successors)]
        return list(found)

    def alive(self, handle: Handle) -> list[Operation]:
        return [op for op in self.held(handle) if op not in self.erased]
