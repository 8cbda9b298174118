"""Shifting a loop's range by an outer counter. The order of the trips stays; what another order would be does not."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.ranges import opened, redefine_counter
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.loops.split_loop import serial_loop
from payload_ir.rewrites.nests.perfect import name_of
from payload_ir.support.errors import Refusal

MAX_SKEW = 1 << 16


def skew(rewriter: Rewriter, op: Operation, by: Loop, factor: int) -> Operation:
    """Returns the loop that `by` then is."""
    loop = serial_loop(op, "skew")
    if not by.op.contains(op) or len(by.counters) != 1:
        message = f"the loop over `%{name_of(loop)}` is not inside a loop over `%{name_of(by)}` alone"
        raise Refusal(message, op.location, help="give the inner loop first, and one around it as `by`")
    if abs(factor) > MAX_SKEW:
        raise Refusal(f"the factor {factor} is past the limit of {MAX_SKEW}", op.location, help="give a smaller one")
    by = by if by.is_parallel else count_in_index(rewriter, by)
    loop = count_in_index(rewriter, loop)
    shift_range(rewriter, loop, Linear.atom(by.counter) * factor)
    settle(rewriter, loop.op)
    return by.op


def shift_range(rewriter: Rewriter, loop: Loop, distance: Linear) -> None:
    """Add to the counter a sum that is fixed throughout the loop, and take it off again in the body."""
    span = loop.span
    with rewriter.before(loop.op):
        loop.set_ranges(
            rewriter, [span._replace(lower=opened(span.lower) + distance, upper=opened(span.upper) + distance)]
        )
    redefine_counter(rewriter, loop, Linear.atom(loop.counter) - distance)
