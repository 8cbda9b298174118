"""The names by which a user knows the stages of a payload."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from payload_ir.analysis.kinds import Kind, kind_of
from payload_ir.core.ir import Operation
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.support.errors import Location
from transform_script.report.places import line_of

Stages = Mapping[Location, str]
"""Whatever a step makes of an op has its location, so this names the ops of a scheduled payload too."""


def stages_of(payload: Operation) -> Stages:
    """The layer of each structured op of the unscheduled payload, or its result's name, or its line. No fill is one."""
    names = {}
    for op in filter(is_structured, payload.walk()):
        written = next((f"%{value.name}" for value in op.results if value.name), None)
        name = op.location.layer or written or f"line {line_of(op.location)}"
        if kind_of(Structured(op)) is not Kind.FILL:
            names.update(dict.fromkeys((inner.location for inner in op.walk()), name))
    return names


def names_in(ops: Iterable[Operation], stages: Stages) -> list[str]:
    return list(dict.fromkeys(stages[op.location] for op in ops if op.location in stages))
