"""Making a nest perfect, by running the statements beside an inner loop in extra trips of it."""

from __future__ import annotations

from functools import partial

from payload_ir.analysis.effects import is_speculatable
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, Range, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.ranges import facts_of_range, guarded, move_all, opened, tightest
from payload_ir.rewrites.loops.split_loop import serial_loop
from payload_ir.rewrites.nests.perfect import name_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import linear


def sink(rewriter: Rewriter, op: Operation) -> None:
    """What comes before the inner loop gets a trip before its first, and what comes after one past its last."""
    outer = serial_loop(op, "sink the statements of")
    inside = [each for each in outer.body if is_serial_loop(each)]
    if len(inside) > 1:  # beside a nest, a single loop is a statement, such as a stencil's border
        inside = [each for each in inside if sum(map(is_serial_loop, each.walk())) > 1] or inside
    if len(inside) != 1:
        remedy = "`fuse_loops` or `distribute` them first" if inside else "name the loop around it"
        message = f"the loop over `%{name_of(outer)}` has {len(inside)} serial loops directly inside it, not one"
        raise Refusal(message, op.location, help=remedy)
    inner = count_in_index(rewriter, Loop(inside[0]))
    before, after = _statements(rewriter, outer, inner)
    counter, lower, upper = Linear.atom(inner.counter), opened(inner.span.lower), opened(inner.span.upper)
    step, end, own = linear(inner.span.step), tightest("max", [upper, lower]), inner.body.without_terminator()
    with rewriter.before(inner.op):
        span = Range(lower - step if before else lower, end + step if after else end, inner.span.step)
        inner.set_ranges(rewriter, [span])
    with rewriter.before(inner.body.terminator):
        if before:
            guarded(rewriter, inner, [lower - 1 - counter], partial(move_all, rewriter, before))
        build = partial(move_all, rewriter, own, inner.yielded)
        inner.set_yielded(
            rewriter, guarded(rewriter, inner, facts_of_range(counter, lower, upper), build, inner.carried)
        )
        if after:
            guarded(rewriter, inner, (counter - end).choices("min"), partial(move_all, rewriter, after))


def _statements(rewriter: Rewriter, outer: Loop, inner: Loop) -> tuple[list[Operation], list[Operation]]:
    """The ops before the inner loop and after it, less the index arithmetic and constants, which all go before it."""
    statements: dict[Operation, None] = {}
    for op in outer.body.without_terminator():
        needs_one = any(value.op in statements or value.op is inner.op for value in op.operands)
        if op is not inner.op and (op.regions or needs_one or not is_speculatable(op)):
            statements[op] = None
        elif op is not inner.op and inner.op.is_before(op):
            with rewriter.before(inner.op):
                rewriter.move(op)
    before, after = ([op for op in statements if op.is_before(inner.op) == is_early] for is_early in (True, False))
    if not statements:
        message = f"no statement stands beside the loop over `%{name_of(inner)}`"
        raise Refusal(message, inner.op.location, help="the nest is perfect already: leave this step out")
    for ops, users in ((before, set(before)), (after, set(after)), ([inner.op], {outer.body.terminator})):
        for value in (value for op in ops for value in op.results):
            if any(user.ancestor_in(outer.body) not in users for user in value.users):
                raise Refusal(
                    f"`%{value.name or '?'}` would have to pass from one trip of `%{name_of(inner)}` to another",
                    (value.op or inner.op).location,
                    help="only statements that pass their values through buffers can be sunk",
                )
    return before, after
