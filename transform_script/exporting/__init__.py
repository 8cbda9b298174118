"""The steps that a schedule takes on a payload, written as an upstream script.

The schedule is applied as usual. Beside it, `mirror` tracks what upstream's payload would look like, and `steps` says
what to write for each step.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.support.errors import Note
from transform_script.exporting import single_ops  # noqa: F401
from transform_script.exporting.mirror import Mirror
from transform_script.exporting.steps import EXPORTS
from transform_script.interpreter.apply import apply_schedule
from transform_script.interpreter.steps import Invocation
from transform_script.language.tree import Schedule


class Exported(NamedTuple):
    text: str
    """The unscheduled payload, with the script in it."""
    differences: list[Note]
    """The steps that were left out, or only came close."""


class _Exporter:
    def __init__(self, payload: Operation) -> None:
        self.payload = payload
        self.mirror: Mirror | None = None

    def __call__(self, invocation: Invocation) -> Any:
        if Rewriter not in invocation.step.supplied.values():
            return invocation.run()
        mirror = self.mirror = self.mirror or Mirror(self.payload, invocation.module, invocation.rewriter)
        edits, export = invocation.rewriter.edits, EXPORTS.get(invocation.step.name)
        writing = export(mirror, invocation.named_arguments()) if export else None
        if writing is not None:
            next(writing)
        result = invocation.run()
        mirror.step = Note(invocation.call.location, invocation.step.name)
        if writing is not None:
            with suppress(StopIteration):
                writing.send(result)
        elif invocation.rewriter.edits != edits:
            mirror.differs("is left out: upstream has no op that is sure to do the same")
        return result


def export(module: Operation, schedule: Schedule, params: Mapping[str, Any] | None, cpu: str | None) -> Exported:
    payload = apply_schedule(module, Schedule(()))
    exporter = _Exporter(payload)
    apply_schedule(module, schedule, params, cpu, around=exporter)
    mirror = exporter.mirror or Mirror(payload, payload, Rewriter())
    mirror.finish()
    comments = "".join(f"// line {note.location.line}: {note.message}\n" for note in mirror.differences)
    return Exported(comments + str(payload), list(mirror.differences))
