"""Replaces an op by values whose types may be more or less static than its results'."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.tensors import cast
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter


def replace_with_cast(
    rewriter: Rewriter, op: Operation, values: Sequence[Value], successors: Sequence[Operation] | None = None
) -> None:
    """The op's handles go to `successors`, or else to the ops that define the values."""
    if successors is None:
        successors = list(dict.fromkeys(value.op for value in values if value.op))
    with rewriter.before(op):
        results = [cast(rewriter, value, result.type) for value, result in zip(values, op.results, strict=True)]
    rewriter.succeed(op, successors)
    rewriter.replace(op, results)
