"""Cutting an `scf.for` in two at a counter value, which peeling and unrolling both do."""

from __future__ import annotations

from payload_ir.analysis.bounds import lower_bound
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, IndexType, IntegerType
from payload_ir.interfaces.loops import Loop
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value, linear, maximum

_WIDEST_CAST = 32  # sums and products of two such integers fit in an `index`


def serial_range(rewriter: Rewriter, op: Operation, verb: str) -> tuple[Linear, Linear, Linear]:
    """The lower bound, upper bound and step of a loop, as indices, on which arithmetic cannot wrap."""
    if op.name != "scf.for":
        remedy = "tile again without `parallel`, or call `forall_to_for` first" if op.name == "scf.forall" else None
        raise Refusal(f"cannot {verb} `{op.name}`: it is not an `scf.for`", op.location, help=remedy)
    (span,) = Loop(op).ranges
    lower, upper, step = linear(span.lower), linear(span.upper), linear(span.step)
    if "unsignedCmp" in op.attributes and not all((lower_bound(b + 1) or 0) > 0 for b in (lower, upper, step)):
        raise Refusal(f"cannot {verb} an unsigned loop whose bounds may have their top bit set", op.location)
    type = op.operands[0].type
    if type == INDEX or not (lower.terms or upper.terms or step.terms):
        return lower, upper, step
    if not isinstance(type, IntegerType) or not 1 < type.width <= _WIDEST_CAST:
        message = f"cannot {verb} a loop over `{type}` whose bounds are not constant: they could wrap"
        raise Refusal(message, op.location, help="count in `index`")
    with rewriter.before(op):
        lower, upper, step = (
            linear(rewriter.value("arith.index_cast", [value], INDEX)) if bound.terms else bound
            for value, bound in zip(op.operands, (lower, upper, step), strict=False)
        )
    return lower, upper, step


def bound_value(rewriter: Rewriter, op: Operation, bound: Linear) -> Value:
    """A bound or step in the type of the loop's counter. The caller sees to it that one that is not constant fits."""
    type = op.operands[0].type
    assert isinstance(type, IntegerType | IndexType)
    if not bound.terms and not -(1 << type.width - 1) <= bound.constant < 1 << type.width - 1:
        raise Refusal(f"the loop would have to count to {bound.constant}, which `{type}` cannot hold", op.location)
    if not bound.terms:
        return constant(rewriter, bound.constant, type)
    value = as_value(rewriter, bound)
    return value if type == INDEX else rewriter.value("arith.index_cast", [value], type)


def at_least_zero(rewriter: Rewriter, amount: Linear) -> Linear:
    bound = lower_bound(amount)
    return amount if bound is not None and bound >= 0 else linear(maximum(rewriter, amount, 0))


def split_off(rewriter: Rewriter, op: Operation, middle: Linear, front: bool = False) -> dict[Operation, Operation]:
    """Give the trips from `middle` on, or those before it, to a copy of the loop. Returns each op's copy."""
    with rewriter.before(op):
        cut = bound_value(rewriter, op, middle)
    copies: dict[Operation, Operation] = {}
    with rewriter.before(op) if front else rewriter.after(op):
        copy = rewriter.clone(op, ops=copies)
    first, second = (copy, op) if front else (op, copy)
    if not front:
        for old, new in zip(op.results, copy.results, strict=True):
            rewriter.replace_uses(old, new)
    rewriter.set_operand(first, 1, cut)
    rewriter.set_operands(second, [cut, *second.operands[1:3], *first.results])
    return copies
