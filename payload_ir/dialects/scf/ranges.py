"""Where each `scf` loop keeps its bounds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.looping import Looping
from payload_ir.core.rewriter import Rewriter
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import as_value, emit, merge_mixed, split_mixed

if TYPE_CHECKING:
    from payload_ir.core.looping import Bounds

BOUNDS = ("lowerBound", "upperBound", "step")
MIXED_BOUNDS = tuple((f"dynamic{part}", f"static{part}") for part in ("LowerBound", "UpperBound", "Step"))


def _of_one_counter(op: Operation) -> list[Bounds]:
    return [(op.operand("lowerBound"), op.operand("upperBound"), op.operand("step"))]


def _in_operands(op: Operation) -> list[Bounds]:
    lowers, uppers, steps = map(op.group, BOUNDS)
    return list(zip(lowers, uppers, steps, strict=True))


def _set_operands(rewriter: Rewriter, op: Operation, spans: Sequence[Bounds]) -> None:
    held = {integer_of(value): value for name in BOUNDS for value in op.group(name)}

    def value_of(bound: int | Value | Linear) -> Value:
        if not isinstance(bound, int):
            return as_value(rewriter, bound)
        old, type = held.get(bound), op.body.arguments[0].type
        return old if old is not None and old.type == type else constant(rewriter, bound, type)

    rewriter.set_operands(op, {name: [value_of(span[part]) for span in spans] for part, name in enumerate(BOUNDS)})


def _mixed(op: Operation) -> list[Bounds]:
    lowers, uppers, steps = (merge_mixed(op.integers(static), op.group(dynamic)) for dynamic, static in MIXED_BOUNDS)
    return list(zip(lowers, uppers, steps, strict=True))


def _set_mixed(rewriter: Rewriter, op: Operation, spans: Sequence[Bounds]) -> None:
    for part, (dynamic, static) in enumerate(MIXED_BOUNDS):
        numbers, values = split_mixed([emit(rewriter, span[part]) for span in spans])
        rewriter.set_operands(op, {dynamic: values})
        rewriter.set_attribute(op, static, numbers)


FOR = Looping(_of_one_counter, _set_operands, "initArgs", is_unsigned=lambda op: "unsignedCmp" in op.attributes)
FORALL = Looping(_mixed, _set_mixed, "outputs", is_parallel=True)
PARALLEL = Looping(_in_operands, _set_operands, is_parallel=True)
