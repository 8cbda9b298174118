"""Cutting a serial loop in two at a counter value, which peeling and unrolling both do."""

from __future__ import annotations

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import linear


def serial_loop(op: Operation, verb: str) -> Loop:
    if not is_serial_loop(op):
        remedy = "do this before making it parallel, or call `forall_to_for` first" if is_loop(op) else None
        raise Refusal(f"cannot {verb} `{op.name}`: it is not a serial loop", op.location, help=remedy)
    return Loop(op)


def divisor_of(loop: Loop) -> Linear:
    """The step, safe to divide by. If it is not positive, that is the loop's own error, and only if it runs."""
    step = linear(loop.span.step)
    return step if is_nonnegative(step - 1) else Linear.extreme("max", [step, Linear(1)])


def not_before(start: Linear, bound: Linear) -> Linear:
    return bound if is_nonnegative(bound - start) else Linear.extreme("max", [bound, start])


def split_off(rewriter: Rewriter, loop: Loop, middle: Linear, front: bool = False) -> dict[Operation, Operation]:
    """Give the trips from `middle` on, or those before it, to a copy of the loop. Returns each op's copy.

    `middle` may lie before the start if the loop does not run, or with `front` past the end.
    """
    op, span = loop.op, loop.span
    copies: dict[Operation, Operation] = {}
    with rewriter.before(op) if front else rewriter.after(op):
        copy = Loop(rewriter.clone(op, ops=copies))
    first, second = (copy, loop) if front else (loop, copy)
    if not front:
        for old, new in zip(loop.results, copy.results, strict=True):
            rewriter.replace_uses(old, new)
    end = -not_before(-linear(span.upper), -middle) if front else middle
    with rewriter.before(first.op):
        first.set_ranges(rewriter, [span._replace(upper=end)])
        start = middle if front else not_before(linear(span.lower), middle)
        second.set_ranges(rewriter, [span._replace(lower=first.span.upper if start == end else start)])
    second.set_inits(rewriter, first.results)
    return copies
