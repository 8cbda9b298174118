"""Rules that make one movement of a vector's lanes out of two."""

from __future__ import annotations

from payload_ir.core.attributes import DenseArrayAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Replacement


def _scalar_in_every_lane(vector: Value) -> Value | None:
    op = vector.defined_by("vector.broadcast")
    return op.operand("source") if op and not isinstance(op.operand("source").type, VectorType) else None


@rule("vector.extract", "vector.extract_strided_slice", "vector.transpose", "vector.shape_cast")
def move_no_lanes_that_are_all_equal(rewriter: Rewriter, op: Operation) -> Replacement:
    scalar = _scalar_in_every_lane(op.operand("vector" if op.name == "vector.transpose" else "source"))
    if scalar is None or scalar.type == op.result.type:
        return scalar
    return rewriter.value("vector.broadcast", [scalar], op.result.type)


@rule("vector.shape_cast", "vector.broadcast")
def go_straight_to_the_last_shape(rewriter: Rewriter, op: Operation) -> None:
    if inner := op.operand("source").defined_by(op.name):
        rewriter.set_operands(op, inner.operands)


@rule("vector.transpose")
def transpose_a_vector_once(rewriter: Rewriter, op: Operation) -> None:
    if inner := op.operand("vector").defined_by(op.name):
        first = inner.integers("permutation")
        rewriter.set_operands(op, inner.operands)
        rewriter.set_attribute(op, "permutation", DenseArrayAttr(tuple(first[d] for d in op.integers("permutation"))))


@rule("vector.extract")
def extract_once(rewriter: Rewriter, op: Operation) -> None:
    if inner := op.operand("source").defined_by(op.name):
        position = inner.integers("static_position") + op.integers("static_position")
        rewriter.set_operands(op, [*inner.operands, *op.group("dynamic_position")])
        rewriter.set_attribute(op, "static_position", DenseArrayAttr(position))
