"""All that the author of a step may rely on, besides `transform_script.step` and what `payload_ir` exports."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.target import Target
from transform_script.steps.declaration import (
    Count,
    Counts,
    Flag,
    Integer,
    Integers,
    Log,
    Loop,
    Loops,
    Name,
    Op,
    Ops,
    Positive,
    Positives,
    Scope,
    Steps,
    one_of,
)
from transform_script.steps.fragments import parse_attribute, parse_type

__all__ = [
    "Count",
    "Counts",
    "Flag",
    "Integer",
    "Integers",
    "Log",
    "Loop",
    "Loops",
    "Name",
    "Op",
    "Ops",
    "Positive",
    "Positives",
    "Rewriter",
    "Scope",
    "Steps",
    "Target",
    "iterator_types",
    "one_of",
    "parse_attribute",
    "parse_type",
]


def iterator_types(op: Operation) -> list[str]:
    """For each loop of a structured op, "parallel" or "reduction". Any other op has none."""
    reductions = Structured(op).reductions if is_structured(op) else ()
    return ["reduction" if is_reduction else "parallel" for is_reduction in reductions]
