"""Running a schedule, and keeping what each step did."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

from attrs import Factory, define

from payload_ir.core.clone import clone
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.verify import verify
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.bufferize import Cause, bufferize
from payload_ir.support.errors import Error, Location
from transform_script.interpreter.handles import Handle
from transform_script.interpreter.statements import Applied, Interpreter
from transform_script.language import tree as t
from transform_script.report.nest import loop_text, structured_text
from transform_script.report.outline import Outline, Piece
from transform_script.report.places import line_of

_MOST_OPS_SHOWN = 12
_MOST_HANDLES_SHOWN = 24  # the newest, besides those that the step names


class Held(NamedTuple):
    """What a handle holds: how many ops, and the first few in words."""

    total: int
    ops: tuple[str, ...]


@define(eq=False)
class Record:
    call: t.Call
    callers: tuple[t.Call, ...]
    """The calls of `def`s that it is inside, outermost first."""
    changed: bool
    seconds: float
    before: list[Piece]
    after: list[Piece]
    handles: Mapping[str, Held]
    is_undone: bool = False
    """Whether a later step of its `first_of` branch was refused."""

    def edited(self) -> tuple[list[Piece], list[Piece]]:
        """The pieces that went, and those that came."""
        same = set(self.before).intersection(self.after)
        return [p for p in self.before if p not in same], [p for p in self.after if p not in same]


@define
class Trace:
    module: Operation
    start: list[Piece]
    records: list[Record] = Factory(list)
    causes: dict[Location, Cause] = Factory(dict)
    """Of the copies that the schedule's own `bufferize` made."""
    refusal: Error | None = None

    @property
    def end(self) -> list[Piece]:
        return next((record.after for record in reversed(self.records) if not record.is_undone), self.start)


def trace_of(module: Operation, schedule: t.Schedule, params: Mapping[str, Any], cpu: str | None) -> Trace:
    """Applies the schedule to `module` itself. If a step is refused, the trace ends there."""
    recorder = _Recorder(module, params, cpu)
    try:
        recorder.run(schedule.body)
        verify(module)
    except Error as error:
        recorder.trace.refusal = error
    return recorder.trace


class _Recorder(Interpreter):
    def __init__(self, module: Operation, params: Mapping[str, Any], cpu: str | None) -> None:
        super().__init__(module, params, cpu, lambda _, applied: self.record(applied))
        self.outline = Outline(module)
        self.rewriter.listeners.append(self.outline)
        self.trace = Trace(module, self.outline.pieces())
        self.callers: list[t.Call] = []
        self.unnamed: Record | None = None

    def run(self, block: t.Block) -> None:
        super().run(block)
        self.note_handles()

    def evaluate(self, expression: t.Expression) -> Any:
        if not isinstance(expression, t.Call):
            return super().evaluate(expression)
        self.note_handles()
        if expression.name not in self.definitions:
            if expression.name == "bufferize":
                self.note_causes()
            return super().evaluate(expression)
        self.callers.append(expression)
        try:
            return super().evaluate(expression)
        finally:
            self.callers.pop()

    def record(self, applied: Applied) -> None:
        before, restore = self.trace.end, self.outline.restorer()
        after = self.outline.pieces() if applied.changed else before
        record = Record(applied.call, tuple(self.callers), applied.changed, applied.seconds, before, after, {})
        self.trace.records.append(record)
        self.unnamed = record

        def undo() -> None:
            record.is_undone = True
            restore()

        self.rewriter.on_undo(undo)

    def note_handles(self) -> None:
        """Once the last step's result has its name, and before the next step runs."""
        if self.unnamed is not None:
            handles = {name: value for name, value in self.scope.items() if isinstance(value, Handle)}
            shown = set(heapq.nlargest(_MOST_HANDLES_SHOWN, handles, key=lambda name: handles[name].time))
            shown.update(part.name for part in t.parts_of(self.unnamed.call) if isinstance(part, t.Variable))
            held = {name: self.tracker.alive(handle) for name, handle in handles.items() if name in shown}
            self.unnamed.handles = {
                name: Held(len(ops), tuple(map(_brief, ops[:_MOST_OPS_SHOWN]))) for name, ops in held.items()
            }
            self.unnamed = None

    def note_causes(self) -> None:
        """The payload does not keep them, so bufferize a copy."""
        with contextlib.suppress(Error):  # the step itself will say why
            copies = bufferize(Rewriter(), clone(self.module), deallocate=False, allow_unknown_ops=True)
            self.trace.causes.update({copy.op.location: copy.cause for copy in copies})


def _brief(op: Operation) -> str:
    text = structured_text(op) if is_structured(op) else loop_text(op) if is_loop(op) else op.name
    return f"{text}  (line {line_of(op.location)})"
