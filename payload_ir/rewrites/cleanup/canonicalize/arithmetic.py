"""Rules that make one integer or boolean op out of two. Floats are left alone: regrouping them is not exact."""

from __future__ import annotations

import operator

from payload_ir.core.attributes import IntegerAttr, scalar
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX, IntegerType, element_of
from payload_ir.interfaces.comparisons import PREDICATES, predicate_of
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Replacement
from payload_ir.symbolic.constants import constant, constant_of, splat_of

_OPPOSITES = {"eq": "ne", "slt": "sge", "sle": "sgt", "ult": "uge", "ule": "ugt"}
INVERSE_PREDICATES = _OPPOSITES | {second: first for first, second in _OPPOSITES.items()}
_ASSOCIATIVE = {
    "arith.muli": operator.mul,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
}


def _number(value: Value) -> int | None:
    splat = splat_of(value)
    return splat.value if isinstance(splat, IntegerAttr) else None


def _like(rewriter: Rewriter, number: int, op: Operation) -> Value:
    return constant(rewriter, scalar(number, element_of(op.result.type)), op.result.type)


def negated(value: Value) -> Value | None:
    """`x`, if this boolean is `not x`."""
    op = value.defined_by("arith.xori")
    return op.operand("lhs") if op and element_of(value.type) == I1 and _number(op.operand("rhs")) == 1 else None


@rule(lambda op: op.has(Trait.COMMUTATIVE))
def put_a_constant_last(rewriter: Rewriter, op: Operation) -> None:
    if [constant_of(operand) is not None for operand in op.operands] == [True, False]:
        rewriter.set_operands(op, op.operands[::-1])


def _signed_sum(value: Value) -> tuple[int, Value, int] | None:
    """The value as `sign * x + number`."""
    if op := value.defined_by("arith.addi", "arith.subi"):
        sign, (left, right) = 1 if op.name == "arith.addi" else -1, op.operands
        if (number := _number(right)) is not None:
            return 1, left, sign * number
        if (number := _number(left)) is not None:
            return sign, right, number
    return None


@rule("arith.addi", "arith.subi")
def add_constants_together(rewriter: Rewriter, op: Operation) -> Replacement:
    outer = _signed_sum(op.result)
    inner = outer and _signed_sum(outer[1])
    if not outer or not inner:
        return None
    total = _like(rewriter, outer[0] * inner[2] + outer[2], op)
    if outer[0] == inner[0]:
        return rewriter.value("arith.addi", [inner[1], total], op.result.type)
    return rewriter.value("arith.subi", [total, inner[1]], op.result.type)


@rule(*_ASSOCIATIVE)
def combine_constants(rewriter: Rewriter, op: Operation) -> Replacement:
    inner = op.operand("lhs").defined_by(op.name)
    first, second = _number(inner.operand("rhs")) if inner else None, _number(op.operand("rhs"))
    if inner is None or first is None or second is None:
        return None
    combined = _like(rewriter, _ASSOCIATIVE[op.name](first, second), op)
    return rewriter.value(op.name, [inner.operand("lhs"), combined], op.result.type)


@rule("arith.xori")
def invert_the_comparison(rewriter: Rewriter, op: Operation) -> Replacement:
    test = (value := negated(op.result)) and value.defined_by("arith.cmpi")
    if not test:
        return None
    predicate = IntegerAttr(PREDICATES.index(INVERSE_PREDICATES[predicate_of(test)]))
    return rewriter.value(test.name, test.operands, op.result.type, predicate=predicate)


@rule("arith.select")
def simplify_a_choice(rewriter: Rewriter, op: Operation) -> Replacement:
    condition, *choices = op.operands
    if (inverse := negated(condition)) is not None:
        rewriter.set_operands(op, [inverse, *choices[::-1]])
        return None
    for name in ("true_value", "false_value"):
        if (inner := op.operand(name).defined_by(op.name)) and inner.operand("condition") is condition:
            rewriter.set_operands(op, {name: inner.operand(name)})
    numbers, type = [_number(value) for value in map(op.operand, ("true_value", "false_value"))], op.result.type
    if condition.type == type and numbers == [0, 1]:
        return rewriter.value("arith.xori", [condition, _like(rewriter, 1, op)], type)
    if isinstance(type, IntegerType) and type.width > 1 and not type.sign and numbers == [1, 0]:
        return rewriter.value("arith.extui", [condition], type)
    return None


@rule("arith.index_cast", "arith.index_castui")
def cast_before_widening(rewriter: Rewriter, op: Operation) -> None:
    widened = op.operand("in").defined_by("arith.extsi" if op.name == "arith.index_cast" else "arith.extui")
    if widened and element_of(op.result.type) == INDEX:
        rewriter.set_operands(op, widened.operands)
