"""Cutting a serial loop in two at a counter value, which peeling and unrolling both do."""

from __future__ import annotations

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import linear, without_extremes


def serial_loop(op: Operation, verb: str) -> Loop:
    if not is_serial_loop(op):
        remedy = "do this before making it parallel, or call `forall_to_for` first" if is_loop(op) else None
        raise Refusal(f"cannot {verb} `{op.name}`: it is not a serial loop", op.location, help=remedy)
    return Loop(op)


def divisor_of(loop: Loop) -> Linear:
    """The step, safe to divide by. If it is not positive, that is the loop's own error, and only if it runs."""
    step = linear(loop.span.step)
    return step if is_nonnegative(step - 1) else Linear.extreme("max", [step, Linear(1)])


def with_plain_start(rewriter: Rewriter, loop: Loop) -> tuple[Linear, Linear]:
    """The bounds to measure a loop's length by. If it starts at a maximum they are values, which keeps sums short."""
    lower, upper = linear(loop.span.lower), linear(loop.span.upper)
    if len(lower.choices("max")) == 1:
        return lower, upper
    with rewriter.before(loop.op):
        return without_extremes(rewriter, lower), without_extremes(rewriter, upper)


def not_before(start: Linear, bound: Linear) -> Linear:
    return bound if is_nonnegative(bound - start) else Linear.extreme("max", [bound, start])


def copy_after(rewriter: Rewriter, loop: Loop) -> dict[Operation, Operation]:
    """Follow a loop with a copy that goes on from its results. Returns each op's copy."""
    copies: dict[Operation, Operation] = {}
    with rewriter.after(loop.op):
        copy = Loop(rewriter.clone(loop.op, ops=copies))
    for old, new in zip(loop.results, copy.results, strict=True):
        rewriter.replace_uses(old, new)
    copy.set_inits(rewriter, loop.results)
    return copies


def split_off(rewriter: Rewriter, loop: Loop, middle: Linear) -> dict[Operation, Operation]:
    """Give the trips from `middle` on to a copy. If the loop does not run, `middle` may lie before its start."""
    span, copies = loop.span, copy_after(rewriter, loop)
    start = not_before(linear(span.lower), middle)
    with rewriter.before(loop.op):
        loop.set_ranges(rewriter, [span._replace(upper=middle)])
        Loop(copies[loop.op]).set_ranges(rewriter, [span._replace(lower=loop.span.upper if start == middle else start)])
    return copies


def split_off_first(rewriter: Rewriter, loop: Loop) -> Operation:
    """Give the first trip, if there is one, to a copy before the loop."""
    span = loop.span
    second = linear(span.lower) + divisor_of(loop)
    with rewriter.before(loop.op):
        first = Loop(rewriter.clone(loop.op))
    with rewriter.before(first.op):
        first.set_ranges(rewriter, [span._replace(upper=-not_before(-linear(span.upper), -second))])
        loop.set_ranges(rewriter, [span._replace(lower=second)])
    loop.set_inits(rewriter, first.results)
    return first.op
