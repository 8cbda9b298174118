"""Repeating a loop's body, and replacing a loop of one trip by its body."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.split_loop import at_least_zero, bound_value, serial_range, split_off
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear, minimum

MAX_UNROLLED_OPS = 200_000


def unroll(rewriter: Rewriter, op: Operation, factor: int) -> None:
    """A loop of at most `factor` trips goes altogether. Otherwise a copy runs the trips that are left over."""
    lower, upper, step = serial_range(rewriter, op, "unroll")
    loop = Loop(op)
    is_narrow = loop.counters[0].type != INDEX
    if is_narrow and step.terms:
        message = f"cannot unroll a loop over `{loop.counters[0].type}` whose step is not constant: it could wrap"
        raise Refusal(message, op.location, help="count in `index`")
    with rewriter.before(op):
        length = at_least_zero(rewriter, upper - lower)
    trips = length.ceildiv(step)
    whole = not trips.terms and trips.constant <= factor
    factor = trips.constant if whole else factor
    originals = loop.body.without_terminator()
    inner = [nested for original in originals for nested in original.walk()]
    if max(1, len(inner)) * factor > MAX_UNROLLED_OPS:
        message = f"unrolling {len(inner)} ops {factor} times would pass the limit of {MAX_UNROLLED_OPS} ops"
        raise Refusal(message, op.location, help="give a smaller factor")
    if factor == 1 and not whole:
        return
    copies: dict[Operation, list[Operation]] = {nested: [] for nested in inner}

    def repeat(counter: Value, carried: Sequence[Value]) -> Sequence[Value]:
        values = dict(zip(loop.body.arguments, [counter, *carried], strict=True))
        made: dict[Operation, Operation] = {}
        for original in originals:
            rewriter.clone(original, values, made)
        for nested, copy in made.items():
            copies[nested].append(copy)
        return [values.get(value, value) for value in yielded]

    yielded = loop.body.terminator.operands
    if whole:
        carried: Sequence[Value] = loop.inits
        with rewriter.before(op):
            for trip in range(factor):
                carried = repeat(bound_value(rewriter, op, lower + step * trip), carried)
        for nested, made in copies.items():
            rewriter.succeed(nested, made)
        rewriter.replace(op, carried)
        return
    covered = (trips - trips % factor) * step
    if is_narrow and covered.terms:  # a whole last step may end past what the counter's type holds
        with rewriter.before(op):
            covered = linear(minimum(rewriter, covered, length))
    rest = {} if trips % factor == 0 else split_off(rewriter, op, lower + covered)
    with rewriter.before(op):
        rewriter.set_operand(op, 2, bound_value(rewriter, op, step * factor))
    carried = yielded
    with rewriter.before(loop.body.terminator):
        for trip in range(1, factor):
            carried = repeat(_advanced(rewriter, loop, step * trip), carried)
    rewriter.set_operands(loop.body.terminator, carried)
    for nested, made in copies.items():
        rewriter.succeed(nested, [nested, *made, *([rest[nested]] if rest else [])])
    if rest:
        inline_single_trip(rewriter, rest[op])


def _advanced(rewriter: Rewriter, loop: Loop, distance: Linear) -> Value:
    (counter,) = loop.counters
    if counter.type == INDEX:
        return as_value(rewriter, linear(counter) + distance)
    return rewriter.value("arith.addi", [counter, bound_value(rewriter, loop.op, distance)], counter.type)


def inline_single_trip(rewriter: Rewriter, op: Operation) -> bool:
    """Replace an `scf.for` by its body if it is known to run exactly once."""
    (span,) = Loop(op).ranges
    if span.trips != 1 or ("unsignedCmp" in op.attributes and (linear(span.lower).as_constant or -1) < 0):
        return False
    with rewriter.before(op):
        results = rewriter.inline_block(op.body, [op.operands[0], *Loop(op).inits])
    rewriter.replace(op, results)
    return True
