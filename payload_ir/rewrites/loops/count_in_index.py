"""Making any loop count in signed indices far from their limits, so that sums of its bounds cannot wrap."""

from __future__ import annotations

from payload_ir.analysis.bounds import lower_bound, upper_bound
from payload_ir.builders.loops import bound_value, build_for, carry_over_marks, compare, has_trips
from payload_ir.core.attributes import StringAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, IndexType, IntegerType, Type
from payload_ir.interfaces.loops import Bound, Loop, Range
from payload_ir.rewrites.loops.ranges import opened
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, as_value, linear

_ROOMY_BITS = 44  # a bound or step this wide, times any factor of unrolling, still fits in an `index`
_MOST_TRIPS = 1 << 61  # no run gets this far


def count_in_index(rewriter: Rewriter, loop: Loop) -> Loop:
    """The serial loop, or one with the same trips that takes its place and its handles."""
    if loop.counts_in_index and has_room(loop):
        return loop
    with rewriter.before(loop.op):
        if is_roomy := has_room(loop):
            span, start = Range(*(_widened(rewriter, loop, bound) for bound in loop.span)), linear(0)
        else:
            span = Range(0, _trips(rewriter, loop))
            start = linear(_widened(rewriter, loop, loop.span.lower)) if _index_casts(loop) else linear(0)
        new = build_for(rewriter, span, loop.inits)
    new.counter.name = loop.counter.name
    with rewriter.before(new.body.terminator):
        for cast in _index_casts(loop) if is_roomy or loop.span.step == 1 else ():
            rewriter.replace(cast, [as_value(rewriter, start + Linear.atom(new.counter))])
        counter = new.counter
        if loop.counter.uses and is_roomy:
            counter = _cast(rewriter, "arith.index_cast", counter, loop.counter.type)
        elif loop.counter.uses:
            counter = _from_trip_number(rewriter, loop, counter)
        new.set_yielded(rewriter, rewriter.inline_block(loop.body, [counter, *new.carried]))
    carry_over_marks(rewriter, loop.op, new.op)
    rewriter.replace(loop.op, new.op)
    return new


def _width(type: Type) -> int:
    assert isinstance(type, IntegerType | IndexType)
    return type.width


def has_room(loop: Loop) -> bool:
    """Whether the counter's own values will do as indices. If not, `count_in_index` counts the trips."""
    if loop.counts_in_index:  # such bounds are taken not to wrap, unless a constant shows that they might
        return not any(isinstance(bound, int) and bound.bit_length() > _ROOMY_BITS for bound in loop.span)
    room = range(0 if loop.is_unsigned else -1 << _ROOMY_BITS, 1 << _ROOMY_BITS)
    limits = (limit(bound) for bound in loop.span for limit in (lower_bound, upper_bound))
    return _width(loop.counter.type) <= _ROOMY_BITS or all(limit is not None and limit in room for limit in limits)


def _cast_name(loop: Loop) -> str:
    return "arith.index_castui" if loop.is_unsigned else "arith.index_cast"


def _cast(rewriter: Rewriter, name: str, value: Value, type: Type) -> Value:
    return value if value.type == type else rewriter.value(name, [value], type)


def _widened(rewriter: Rewriter, loop: Loop, bound: Bound) -> Index:
    if not isinstance(bound, int):
        return _cast(rewriter, _cast_name(loop), as_value(rewriter, bound), INDEX)
    size = 1 << _width(loop.counter.type)
    return bound % size if loop.is_unsigned else (bound + size // 2) % size - size // 2


def _index_casts(loop: Loop) -> list[Operation]:
    """The ops that give the counter's own number as an `index`. Subscripts stay affine if they get it directly."""
    return [op for op in loop.counter.users if op.name == _cast_name(loop) and op.result.type == INDEX]


def _from_trip_number(rewriter: Rewriter, loop: Loop, trip: Value) -> Value:
    """`lower + trip * step`, whose parts may wrap though the whole does not."""
    type = loop.counter.type
    lower, _, step = (bound_value(rewriter, loop, bound) for bound in loop.span)
    distance = rewriter.value("arith.muli", [_cast(rewriter, "arith.index_castui", trip, type), step], type)
    return rewriter.value("arith.addi", [lower, distance], type)


def _trips(rewriter: Rewriter, loop: Loop) -> Index:
    if (known := loop.known_values) is not None:
        return len(known[:_MOST_TRIPS])
    assert_advances(rewriter, loop)
    return _steps_across(rewriter, loop, round_up=True)


def assert_advances(rewriter: Rewriter, loop: Loop, trips: Linear | None = None) -> None:
    """For a loop that gives way to one with another step: it was an error to run with a step that is not positive.

    Outside the loop's own block, where its bounds may not be known, `trips` is positive if it runs.
    """
    if not isinstance(loop.span.step, int) or loop.span.step <= 0:
        step = bound_value(rewriter, loop, loop.span.step if trips is None else opened(loop.span.step))
        runs = has_trips(rewriter, loop) if trips is None else compare(rewriter, "sgt", trips, 0)
        one = constant(rewriter, 1, loop.counter.type)
        taken = rewriter.value("arith.select", [runs, step, one], step.type)
        advances = compare(rewriter, "uge" if loop.is_unsigned else "sge", taken, one)
        rewriter.create("cf.assert", [advances], (), {"msg": StringAttr("the loop's step is not positive")})


def whole_steps(rewriter: Rewriter, loop: Loop) -> Value:
    """How many trips have a whole step left before the upper bound, as an `index`."""
    return _steps_across(rewriter, loop, round_up=False)


def _steps_across(rewriter: Rewriter, loop: Loop, round_up: bool) -> Value:
    """Read as unsigned, `upper - lower` is exact whenever the loop runs."""
    type = loop.counter.type

    def arith(name: str, *operands: Value) -> Value:
        return rewriter.value(f"arith.{name}", operands, type)

    lower, upper, step = (bound_value(rewriter, loop, bound) for bound in loop.span)
    length, one = arith("subi", upper, lower), constant(rewriter, 1, type)
    step = step if isinstance(loop.span.step, int) and loop.span.step else arith("maxui", step, one)
    count = arith("divui", arith("subi", length, one) if round_up else length, step)
    count = arith("addi", count, one) if round_up else count
    if _width(type) > _MOST_TRIPS.bit_length():
        count = arith("minui", count, constant(rewriter, _MOST_TRIPS, type))
    count = arith("select", has_trips(rewriter, loop), count, constant(rewriter, 0, type))
    return _cast(rewriter, "arith.index_castui", count, INDEX)
