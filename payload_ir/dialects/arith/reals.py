"""What the float ops compute, and the identities that hold for every float, `-0.0` and NaN included.

A double has more than twice the bits of any narrower float, so one operation on doubles, rounded again, is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from payload_ir.core.attributes import FloatAttr, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import F64, Type
from payload_ir.dialects.arith.folding import Computation, Identity, is_foldable
from payload_ir.dialects.arith.integers import either_order
from payload_ir.symbolic.constants import splat_of

FLOAT_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip
_HOLDS_FOR = {"eq": "=", "gt": ">", "ge": ">=", "lt": "<", "le": "<=", "ne": "<>", "rd": "<=>", "no": ""}


def float_outcomes(op: Operation) -> str:
    """The outcomes for which a `cmpf` is true, among `<`, `=`, `>` and `?` (unordered)."""
    predicate = FLOAT_PREDICATES[op.attribute("predicate", IntegerAttr).value]
    if predicate in ("false", "true"):
        return "<=>?" if predicate == "true" else ""
    return _HOLDS_FOR[predicate[1:]] + ("?" if predicate.startswith("u") else "")


def real(function: Callable[..., float]) -> Computation:
    """Where Python raises, the op is left for the engines."""

    def compute(op: Operation, *operands: FloatAttr) -> float | None:
        try:
            return function(*(operand.value for operand in operands))
        except (ValueError, ArithmeticError):
            return None

    return compute


def divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def extreme(pick: Callable[..., float], propagates_nan: bool) -> Computation:
    def function(a: float, b: float) -> float:
        if math.isnan(a) or math.isnan(b):
            return a if math.isnan(a) == propagates_nan else b
        return pick(a, b, key=lambda x: (x, math.copysign(1, x)))

    return real(function)


def sign_bit(number: FloatAttr) -> int:
    return 1 << number.type.width - 1


def negate(op: Operation, number: FloatAttr) -> FloatAttr:
    return FloatAttr(number.bits ^ sign_bit(number), number.type)


def nearest_double(exact: Fraction, type: Type) -> float:
    """A double that rounds to `type` just as the exact number does."""
    near = float(exact)
    if type == F64 or near == exact or int(math.ldexp(math.frexp(near)[0], 53)) % 2:
        return near
    return math.nextafter(near, math.inf if exact > near else -math.inf)  # odd, so never mistaken for a tie


def comparison(op: Operation, left: FloatAttr, right: FloatAttr) -> bool:
    a, b = left.value, right.value
    return ("<" if a < b else ">" if a > b else "=" if a == b else "?") in float_outcomes(op)


def _is(value: Value, number: float) -> bool:
    splat = splat_of(value)
    return isinstance(splat, FloatAttr) and is_foldable(splat.type) and splat.value.hex() == number.hex()


def comparison_identity(op: Operation) -> bool | None:
    outcomes = float_outcomes(op)
    possible = "=?" if op.operand("lhs") is op.operand("rhs") else "<=>?"
    if any(_is(operand, math.nan) for operand in op.operands):
        possible = "?"
    answers = {outcome in outcomes for outcome in possible}
    return answers.pop() if len(answers) == 1 else None


def right_neutral(number: float) -> Identity:
    return lambda op: op.operand("lhs") if _is(op.operand("rhs"), number) else None


def neutral(number: float, idempotent: bool = False) -> Identity:
    return lambda op: next((a for a, b in either_order(op) if _is(b, number) or (idempotent and a is b)), None)


def negate_identity(op: Operation) -> Value | None:
    inner = op.operand("operand").defined_by("arith.negf")
    return inner.operand("operand") if inner else None
