"""Repeating a loop's body, and replacing a loop of one trip by its body."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.builders.loops import bound_value
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.split_loop import divisor_of, serial_loop, split_off, with_plain_start
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import as_value, emit, linear

MAX_UNROLLED_OPS = 200_000


def unroll(rewriter: Rewriter, op: Operation, factor: int) -> None:
    """A loop of at most `factor` trips goes altogether. Otherwise a copy runs the trips that are left over."""
    loop = serial_loop(op, "unroll")
    if (known := loop.known_values) is not None and not known[factor:]:
        check_size(loop, len(known))
        with rewriter.before(op):
            _replace_by_trips(rewriter, loop, [constant(rewriter, number, loop.counter.type) for number in known])
        return
    if (trips := trips_of(loop).as_constant) is not None and trips <= factor and loop.counts_in_index:
        check_size(loop, trips)
        first, step = linear(loop.span.lower), linear(loop.span.step)
        with rewriter.before(op):
            _replace_by_trips(rewriter, loop, [as_value(rewriter, first + step * trip) for trip in range(trips)])
        return
    check_size(loop, factor)
    if factor == 1:
        return
    loop = count_in_index(rewriter, loop)
    body, step = _Body(rewriter, loop), linear(loop.span.step)
    rest = take_steps_of(rewriter, loop, factor)
    carried: Sequence[Value] = loop.yielded
    with rewriter.before(loop.body.terminator):
        for trip in range(1, factor):
            carried = body.repeat(as_value(rewriter, Linear.atom(loop.counter) + step * trip), carried)
    loop.set_yielded(rewriter, carried)
    for op, copies in body.copies.items():
        rewriter.succeed(op, [op, *copies, *([rest[op]] if rest else [])])
    if rest:
        inline_single_trip(rewriter, rest[loop.op])


def trips_of(loop: Loop) -> Linear:
    """A loop that does not run may give less than 0."""
    return (linear(loop.span.upper) - linear(loop.span.lower)).ceildiv(divisor_of(loop))


def check_size(loop: Loop, factor: int) -> None:
    size = sum(1 for op in loop.body.without_terminator() for _ in op.walk())
    if max(1, size) * factor > MAX_UNROLLED_OPS:
        message = f"unrolling {size} ops {factor} times would pass the limit of {MAX_UNROLLED_OPS} ops"
        raise Refusal(message, loop.op.location, help="give a smaller factor")


def take_steps_of(rewriter: Rewriter, loop: Loop, factor: int) -> dict[Operation, Operation]:
    """Multiply the step, and leave the trips that fill no such step to a copy. Returns each op's copy, if any."""
    rest: dict[Operation, Operation] = {}
    if trips_of(loop) % factor != 0:
        (lower, upper), divisor = with_plain_start(rewriter, loop), divisor_of(loop)
        rest = split_off(rewriter, loop, lower + (upper - lower).ceildiv(divisor) // factor * factor * divisor)
    with rewriter.before(loop.op):
        step = emit(rewriter, linear(loop.span.step) * factor)
        loop.set_ranges(rewriter, [loop.span._replace(step=step)])
    return rest


class _Body:
    """A loop's body as it was, to be copied."""

    def __init__(self, rewriter: Rewriter, loop: Loop) -> None:
        self._rewriter, self._arguments, self._yielded = rewriter, loop.body.arguments, loop.yielded
        self._ops = loop.body.without_terminator()
        self.copies: dict[Operation, list[Operation]] = {inner: [] for op in self._ops for inner in op.walk()}

    def repeat(self, counter: Value, carried: Sequence[Value]) -> Sequence[Value]:
        values = dict(zip(self._arguments, [counter, *carried], strict=True))
        made: dict[Operation, Operation] = {}
        for op in self._ops:
            self._rewriter.clone(op, values, made)
        for op, copy in made.items():
            self.copies[op].append(copy)
        return [values.get(value, value) for value in self._yielded]


def _replace_by_trips(rewriter: Rewriter, loop: Loop, counters: Sequence[Value]) -> None:
    body = _Body(rewriter, loop)
    carried: Sequence[Value] = loop.inits
    for counter in counters:
        carried = body.repeat(counter, carried)
    for op, copies in body.copies.items():
        rewriter.succeed(op, copies)
    rewriter.replace(loop.op, carried)


def runs_once(loop: Loop) -> bool:
    if not loop.counts_in_index:
        return (known := loop.known_values) is not None and len(known[:2]) == 1
    lengths = [(linear(span.upper) - linear(span.lower), linear(span.step)) for span in loop.ranges]
    return all(is_nonnegative(length - 1) and is_nonnegative(step - length) for length, step in lengths)


def inline_single_trip(rewriter: Rewriter, op: Operation) -> None:
    """Replace a serial loop by its body if it is known to run exactly once."""
    loop = Loop(op)
    if runs_once(loop):
        with rewriter.before(op):
            results = rewriter.inline_block(loop.body, [bound_value(rewriter, loop, loop.span.lower), *loop.inits])
        rewriter.replace(op, results)
