"""Moving a loop's short last trip, or its first, into a loop of its own."""

from __future__ import annotations

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.split_loop import at_least_zero, serial_range, split_off
from payload_ir.symbolic.indices import as_value, linear, minimum


def peel(rewriter: Rewriter, op: Operation, front: bool = False) -> Operation | None:
    """Returns the peeled loop; None if the step divides the range, so that there is nothing to peel."""
    lower, upper, step = serial_range(rewriter, op, "peel")
    with rewriter.before(op):
        length = at_least_zero(rewriter, upper - lower)
        if front:
            middle = lower + linear(minimum(rewriter, step, length))
            return None if length == 0 else split_off(rewriter, op, middle, front=True)[op]
    if length % step == 0:
        return None
    rest = split_off(rewriter, op, lower + length - length % step)[op]
    # At least a step is left on each trip of the main loop, and less than one on the other's.
    _settle_sizes(rewriter, op, upper - linear(Loop(op).counters[0]) - step)
    _settle_sizes(rewriter, rest, step - (upper - linear(Loop(rest).counters[0])))
    return rest


def _settle_sizes(rewriter: Rewriter, loop: Operation, slack: Linear) -> None:
    """Knowing that `slack >= 0`, drop the terms of each `affine.min` that cannot be the least."""
    for op in [op for op in loop.walk() if op.name == "affine.min"]:
        terms = op.attribute("map", AffineMapAttr).value.apply([linear(operand) for operand in op.operands])
        kept = [
            term
            for term in terms
            if not any(
                not (gap := term - other - slack).terms and gap.constant >= 0 for other in terms if other != term
            )
        ]
        if len(kept) < len(terms):
            with rewriter.before(op):
                size = as_value(rewriter, minimum(rewriter, *kept))
            rewriter.replace(op, [size])
