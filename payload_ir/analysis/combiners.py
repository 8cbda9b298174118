"""Recognises the reductions whose terms may be regrouped: those with an associative, commutative combiner."""

from __future__ import annotations

import math

from attrs import frozen

from payload_ir.core.attributes import FloatAttr, IntegerAttr, scalar
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, IndexType, IntegerType, Type, element_of
from payload_ir.interfaces.flags import allows, drop_promises
from payload_ir.interfaces.structured import Structured

_ON_FLOATS = {
    "add": "arith.addf", "mul": "arith.mulf",
    "minimumf": "arith.minimumf", "maximumf": "arith.maximumf", "minnumf": "arith.minnumf", "maxnumf": "arith.maxnumf",
}  # fmt: skip
_ON_INTEGERS = {
    "add": "arith.addi", "mul": "arith.muli", "and": "arith.andi", "or": "arith.ori", "xor": "arith.xori",
    "minsi": "arith.minsi", "maxsi": "arith.maxsi", "minui": "arith.minui", "maxui": "arith.maxui",
}  # fmt: skip
KINDS = {name: kind for table in (_ON_FLOATS, _ON_INTEGERS) for kind, name in table.items()}
"""Each combining op's `vector.kind`."""

_FLOAT_NEUTRALS = {
    "add": -0.0, "mul": 1.0, "minimumf": math.inf, "maximumf": -math.inf, "minnumf": math.nan, "maxnumf": math.nan,
}  # fmt: skip


@frozen
class Combiner:
    """`op` combines the running value with `operand`, and nothing else sees either running value."""

    op: Operation
    kind: str
    operand: Value

    @property
    def neutral(self) -> IntegerAttr | FloatAttr:
        return neutral(self.kind, self.op.result.type)

    def combine(self, rewriter: Rewriter, left: Value, right: Value) -> Value:
        """The same operation without its promises, which need not hold of regrouped terms."""
        op = rewriter.create(self.op.name, [left, right], [left.type], self.op.attributes)
        drop_promises(rewriter, op)
        return op.result


def combining_op(kind: str, type: Type) -> str | None:
    """The name of the op of that kind on such elements, if there is one."""
    return (_ON_FLOATS if isinstance(element_of(type), FloatType) else _ON_INTEGERS).get(kind)


def may_regroup(op: Operation, kind: str) -> bool:
    """Whether the terms of a reduction may change their order. In fewer than 32 bits, a sum's order shows too much."""
    type = element_of(op.results[0].type)
    rounds = isinstance(type, FloatType) and type.width < 32 and kind in ("add", "mul")
    return not rounds or allows(op, "reassoc")


def neutral(kind: str, type: Type) -> IntegerAttr | FloatAttr:
    """The element that changes no bit of what it is combined with."""
    type = element_of(type)
    if isinstance(type, FloatType):
        return scalar(_FLOAT_NEUTRALS[kind], type)
    assert isinstance(type, IntegerType | IndexType), type
    sign_bit = (1 << type.width) // 2
    return scalar({"mul": 1, "and": -1, "minui": -1, "minsi": sign_bit - 1, "maxsi": sign_bit}.get(kind, 0), type)


def first_total(name: str, type: Type) -> IntegerAttr | FloatAttr:
    """What MLIR starts a reduction by this op from, if it has no initial value. A sum of no terms is +0.0."""
    return scalar(0, type) if KINDS[name] == "add" else neutral(KINDS[name], type)


def combiner_of(structured: Structured, init: int) -> Combiner | None:
    """How the op accumulates into its init of that number, if the terms may be regrouped."""
    found = accumulation_of(structured, init)
    return found if found and may_regroup(found.op, found.kind) else None


def accumulation_of(structured: Structured, init: int) -> Combiner | None:
    """As `combiner_of`, for those who keep the order of the terms."""
    running = structured.argument(len(structured.inputs) + init)
    updated = structured.yielded[init]
    op = updated.op
    if running is None or op is None or op.name not in KINDS or len(running.uses) != 1 or len(updated.uses) != 1:
        return None
    (use,) = running.uses
    return Combiner(op, KINDS[op.name], op.operands[1 - use.position]) if use.op is op else None
