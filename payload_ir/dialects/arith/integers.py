"""What the integer ops compute, and their identities."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator

from payload_ir.core.attributes import DenseElementsAttr, DialectAttr, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I1, element_of
from payload_ir.dialects.arith.folding import Computation, Identity, signed, unsigned, width_of
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.extensions import INTEGER_EXTENSIONS
from payload_ir.symbolic.constants import constant_of, splat_of

Reading = Callable[[IntegerAttr], int]


def binary(read: Reading, function: Callable[[int, int], int]) -> Computation:
    return lambda op, a, b: function(read(a), read(b))


def division(read: Reading, function: Callable[[int, int], int]) -> Computation:
    def compute(op: Operation, a: IntegerAttr, b: IntegerAttr) -> int | None:
        overflows = read(a) == -(1 << width_of(a.type) - 1) and read(b) == -1 and "div" in op.name
        return None if b.value == 0 or overflows else function(read(a), read(b))

    return compute


def shift(read: Reading, function: Callable[[int, int], int]) -> Computation:
    return lambda op, a, b: function(read(a), unsigned(b)) if unsigned(b) < width_of(a.type) else None


def truncated_quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def truncated_remainder(a: int, b: int) -> int:
    return a - b * truncated_quotient(a, b)


def ceiling_quotient(a: int, b: int) -> int:
    return -(-a // b)


def add_extended(op: Operation, a: IntegerAttr, b: IntegerAttr) -> tuple[int, int]:
    total = unsigned(a) + unsigned(b)
    return total, total >> width_of(a.type)


def multiply_extended(read: Reading) -> Computation:
    return lambda op, a, b: (read(a) * read(b), read(a) * read(b) >> width_of(a.type))


def comparison(op: Operation, a: IntegerAttr, b: IntegerAttr) -> bool:
    predicate = predicate_of(op)
    read = unsigned if predicate.startswith("u") else signed
    return bool(getattr(operator, predicate[-2:])(read(a), read(b)))


def division_may_trap(read: Reading) -> Callable[[Operation], bool]:
    """Unless every divisor is known to be neither 0 nor a -1 that could overflow."""

    def may_trap(op: Operation) -> bool:
        divisor = constant_of(op.operand("rhs"))
        if isinstance(divisor, DenseElementsAttr):
            divisors = [divisor.element(i) for i in range(1 if divisor.is_splat else divisor.type.count)]
            return any(not isinstance(each, IntegerAttr) or read(each) in (0, -1) for each in divisors)
        return not isinstance(divisor, IntegerAttr) or read(divisor) in (0, -1)

    return may_trap


def _is(value: Value, number: int) -> bool:
    """Whether every element has the bits of this number."""
    splat = splat_of(value)
    return isinstance(splat, IntegerAttr) and (splat.value - number) % (1 << width_of(splat.type)) == 0


def either_order(op: Operation | None) -> Iterator[tuple[Value, Value]]:
    if op is not None:
        a, b = op.operands
        yield a, b
        yield b, a


def _other_operand(value: Value, name: str, known: Value) -> Value | None:
    """`x`, if `value` is the commutative op `name` of `x` and `known`."""
    return next((x for x, y in either_order(value.defined_by(name)) if y is known), None)


def add_identity(op: Operation) -> Value | None:
    for a, b in either_order(op):
        if _is(b, 0):
            return a
        if (difference := a.defined_by("arith.subi")) and difference.operand("rhs") is b:
            return difference.operand("lhs")
    return None


def subtract_identity(op: Operation) -> Value | int | None:
    a, b = op.operands
    if a is b:
        return 0
    if _is(b, 0):
        return a
    if (difference := b.defined_by("arith.subi")) and difference.operand("lhs") is a:
        return difference.operand("rhs")
    return _other_operand(a, "arith.addi", b)


def multiply_identity(op: Operation) -> Value | None:
    return next((a for a, b in either_order(op) if _is(b, 1) or _is(a, 0)), None)


def divide_identity(op: Operation) -> Value | None:
    a, b = op.operands
    if _is(b, 1):
        return a
    product = a.defined_by("arith.muli")
    flags = product.find("overflowFlags", DialectAttr) if product else None
    if flags and ("nuw" if op.name.endswith("ui") else "nsw") in (flags.body or ""):
        return _other_operand(a, "arith.muli", b)
    return None


def remainder_identity(op: Operation) -> int | None:
    return 0 if _is(op.operand("rhs"), 1) else None


def shift_identity(op: Operation) -> Value | None:
    return op.operand("lhs") if _is(op.operand("rhs"), 0) else None


def lattice_identity(neutral: Callable[[int], int], dual: str) -> Identity:
    """For and, or, min and max. `neutral` takes the width; its complement absorbs everything."""

    def identity(op: Operation) -> Value | int | None:
        unit = neutral(width_of(op.result.type) or 1)
        for a, b in either_order(op):
            if a is b or _is(b, unit) or _is(a, ~unit) or _other_operand(a, op.name, b) or _other_operand(b, dual, a):
                return a
            if (
                op.name in ("arith.andi", "arith.ori")
                and (mask := _other_operand(a, "arith.xori", b))
                and _is(mask, -1)
            ):
                return ~unit
        return None

    return identity


def xor_identity(op: Operation) -> Value | int | None:
    for a, b in either_order(op):
        if a is b:
            return 0
        if _is(b, 0):
            return a
        for x, y in either_order(a.defined_by("arith.xori")):
            if y is b or (splat_of(y) is not None and splat_of(y) == splat_of(b)):
                return x
    return None


def add_extended_identity(op: Operation) -> tuple[Value, int] | None:
    return next(((a, 0) for a, b in either_order(op) if _is(b, 0)), None)


def multiply_extended_identity(op: Operation) -> tuple[Value, int] | None:
    is_unsigned = op.name == "arith.mului_extended"
    return next(((a, 0) for a, b in either_order(op) if _is(a, 0) or (is_unsigned and _is(b, 1))), None)


def comparison_identity(op: Operation) -> Value | bool | None:
    predicate = predicate_of(op)
    if op.operand("lhs") is op.operand("rhs"):
        return predicate[-2:] in ("eq", "le", "ge")
    for a, b in either_order(op):
        if element_of(a.type) == I1 and predicate in ("eq", "ne") and _is(b, predicate == "eq"):
            return a
        widened = a.defined_by(*INTEGER_EXTENSIONS)
        if widened and predicate == "ne" and _is(b, 0) and widened.operand("in").type == op.result.type:
            return widened.operand("in")
    return None


def select_identity(op: Operation) -> Value | None:
    condition, chosen, otherwise = op.operands
    if chosen is otherwise or _is(condition, 1) or otherwise.defined_by("ub.poison"):
        return chosen
    if _is(condition, 0) or chosen.defined_by("ub.poison"):
        return otherwise
    if condition.type == op.result.type and _is(chosen, 1) and _is(otherwise, 0):
        return condition
    test = condition.defined_by("arith.cmpi")
    if test and set(test.operands) == {chosen, otherwise}:
        return {"eq": otherwise, "ne": chosen}.get(predicate_of(test))
    return None
