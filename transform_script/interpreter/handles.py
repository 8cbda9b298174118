"""Handles, and how they follow their ops.

Edits are only logged. A handle works out what became of its ops when it is next used, so a step's cost does not
grow with the number of handles.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Listener, Rewriter
from payload_ir.support.errors import UNKNOWN, Location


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
        self._consumptions: dict[Operation, list[tuple[int, Cause]]] = {}
        self._successions: dict[Operation, list[tuple[int, Sequence[Operation]]]] = {}

    def succeeded(self, op: Operation, successors: Sequence[Operation]) -> None:
        self.time += 1
        events = self._successions.setdefault(op, [])
        events.append((self.time, tuple(successors) or (op,)))
        self.rewriter.on_undo(events.pop)

    def erasing(self, op: Operation) -> None:
        self.erased[op] = self.cause
        self.rewriter.on_undo(lambda: self.erased.pop(op, None))

    def consume(self, handle: Handle, cause: Cause) -> None:
        """Upstream's rule: every handle made so far to one of these ops, or to an op in them, is stale from now on."""
        self.time += 1
        for op in (op for root in self.alive(handle) for op in root.walk()):
            events = self._consumptions.setdefault(op, [])
            events.append((self.time, cause))
            self.rewriter.on_undo(events.pop)

    def consumer_of(self, handle: Handle) -> Cause | None:
        for op, time in self._history(handle)[0]:
            for consumed, cause in self._consumptions.get(op, ()):
                if consumed > time:
                    return cause
        return None

    def handle(self, ops: Iterable[Operation], definition: Location) -> Handle:
        return Handle(tuple(dict.fromkeys(ops)), self.time, definition)

    def held(self, handle: Handle) -> list[Operation]:
        """What the handle holds now. Erased ops keep their places, so that the others keep their indices."""
        return self._history(handle)[1]

    def _history(self, handle: Handle) -> tuple[list[tuple[Operation, int]], list[Operation]]:
        """Each op that the handle has held, with the time from which it did; and those that it holds now."""
        found: dict[Operation, None] = {}
        pending = [(op, handle.time) for op in reversed(handle.ops)]
        seen: dict[tuple[Operation, int], None] = {}
        while pending:
            op, time = state = pending.pop()
            events = self._successions.get(op, [])
            following = bisect.bisect(events, time, key=lambda event: event[0])
            if following == len(events):
                found[op] = None
            elif state not in seen:
                later, successors = events[following]
                pending += [(successor, later) for successor in reversed(successors)]
            seen[state] = None
        return list(seen), list(found)

    def without_erased(self, handle: Handle) -> Handle:
        return self.handle(self.alive(handle), handle.definition)

    def alive(self, handle: Handle) -> list[Operation]:
        return [op for op in self.held(handle) if op not in self.erased]
