"""A loop's trips, run side by side in the lanes of vectors. The loops inside it stay loops, over whole vectors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.combiners import neutral
from payload_ir.analysis.loop_dependences import Dependences, Time
from payload_ir.analysis.reductions import carried_reduction
from payload_ir.builders.loops import build_for, carry_over_marks
from payload_ir.builders.vectors import broadcast, extract_lane
from payload_ir.core.attributes import DenseArrayAttr, DialectAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import F32, INDEX, VectorType, is_tensor
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, Range, is_serial_loop
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.lower_affine import lowered
from payload_ir.rewrites.loops.ranges import varies_in
from payload_ir.rewrites.loops.scalar_replacement import carry_elements
from payload_ir.rewrites.vectorize.trips.body import Widener
from payload_ir.rewrites.vectorize.trips.varying import Varying, cannot_vectorize
from payload_ir.support import trampoline
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import emit, linear, maximum
from payload_ir.target import Target

MAX_LANES = 1 << 10
_CHAINS = 8  # running values in flight that hide the latency of a multiply-add on both of a core's ports
_SPARE_REGISTERS = 4
_SHORT_BODY = 16  # ops, of which two copies still hide nothing but the loop's own instructions


def vectorize_trips(rewriter: Rewriter, loop: Loop, target: Target, lanes: int | None = None) -> None:
    """The loop's handles, and those of the loops inside it, go to the part that runs whole blocks."""
    if loop.is_parallel:
        raise cannot_vectorize(loop.op, "its trips run on threads", "`forall_to_for` makes it serial")
    if lanes is not None and not 1 < lanes <= MAX_LANES:
        raise cannot_vectorize(loop.op, f"a block has 2 to {MAX_LANES} lanes, not {lanes}", "give another size")
    for op in loop.op.walk_post_order():
        if is_serial_loop(op):
            carry_elements(rewriter, loop := count_in_index(rewriter, Loop(op)))
        elif guard_of(op) is not None:
            lowered(rewriter, op)
    _check_loop(loop)
    varying = Varying(loop)
    register = max(2, min(map(target.lanes, varying.element_types - {INDEX} or {F32})))
    width = _legal_width(rewriter, loop, lanes or register * _registers(loop, varying, target), lanes is not None)
    stages: list[dict[Operation, Operation]] = []
    values: Sequence[Value] = loop.inits
    with rewriter.before(loop.op):
        *blocks, (_, start, end) = _blocks(rewriter, loop, width, register)
        if not blocks:
            raise cannot_vectorize(loop.op, "it never has enough trips for one block", "give fewer lanes with `sizes`")
        for size, first, last in blocks:
            stage, values = _build_stage(rewriter, loop, varying, Range(first, last), size, values)
            stages.append(stage)
        loop.set_ranges(rewriter, [Range(start, end, loop.span.step)])
    loop.set_inits(rewriter, values)
    for old, new in stages[0].items():
        rewriter.succeed(old, [new])
    if (left := loop.span.trips.as_constant) is not None and left <= 0:
        rewriter.replace(loop.op, values)


def _check_loop(loop: Loop) -> None:
    if not isinstance(loop.span.step, int) or loop.span.step <= 0:
        raise cannot_vectorize(loop.op, "its step is not a positive constant", "count the trips instead")
    if (trips := loop.span.trips.as_constant) is not None and trips < 2:
        raise cannot_vectorize(loop.op, "it has fewer than two trips", "vectorize another loop of the nest")
    if any(is_tensor(value.type) for value in loop.carried):
        raise cannot_vectorize(loop.op, "it updates a tensor and holds no structured op", "`bufferize` first")


def _registers(loop: Loop, varying: Varying, target: Target) -> int:
    """How many of them a block spans: enough to keep the core busy while each running value waits for itself."""
    loops = [Loop(op) for op in loop.op.walk() if is_serial_loop(op)]
    running = max(sum(value in varying.values and bool(value.uses) for value in each.carried) for each in loops)
    if running:
        wanted = _CHAINS if len(loops) > 1 else _CHAINS // 2  # the loop's own are summed up at its end
        held = max((_unchanging_loads(inner, varying) for inner in loops[1:]), default=0)
        return max(1, min(wanted, (target.vector_registers - _SPARE_REGISTERS) // (running + held)))
    return 2 if sum(1 for _ in loop.op.walk()) <= _SHORT_BODY else 1


def _unchanging_loads(inner: Loop, varying: Varying) -> int:
    """The vectors that every trip of a loop inside it loads again, and that will stay in registers too."""
    loads = (access for access in map(access_of, inner.body) if access and access.op in varying.ops)
    return sum(not any(varies_in(inner.op, form) for form in each.subscripts) for each in loads if not each.is_write)


def _legal_width(rewriter: Rewriter, loop: Loop, width: int, is_given: bool) -> int:
    """This many lanes or, if that is left to us, as many as the dependences allow."""
    dependences = Dependences(loop.op)
    # Each lane gets a running value of its own, and of a value that no trip reads, only the last is seen.
    unread = {carried for carried in loop.carried if not carried.uses}
    dependences.touches = [
        touch for touch in dependences.touches if touch.place not in (loop.carried if touch.reduction else unread)
    ]
    step = linear(loop.span.step).constant

    def in_blocks(lanes: int) -> Time:
        block = (Linear.atom(loop.counter) - linear(loop.span.lower)) // (lanes * step)
        return lambda op: [block, *dependences.time_within(loop.op, op)]

    while (found := dependences.violated_by(in_blocks(width), reorder_reductions=False)) is not None:
        if is_given or width <= 2:
            nearest = (found.distance[0][0] or 0) // step
            shorter = f"`sizes=[{nearest}]` would keep those two in order" if nearest > 1 else None
            raise found.refusal("this loop cannot be vectorized", shorter)
        width = 1 << (width - 1).bit_length() - 1
    dependences.rely(rewriter, dependences.kept_by(in_blocks(width)))
    return width


def _blocks(rewriter: Rewriter, loop: Loop, width: int, register: int) -> Iterator[tuple[int, Linear, Linear]]:
    """The lanes of each stage, its start and its end; last, with one lane, what is left to the loop itself."""
    # As values, or each minimum and maximum in them would be multiplied out.
    lower, upper, step = (linear(emit(rewriter, bound)) for bound in loop.span)
    trips, start = (upper - lower).ceildiv(step), lower
    if trips.terms:
        stages = [(lanes, trips // lanes * lanes) for lanes in dict.fromkeys([width, math.gcd(width, register)])]
    else:
        stages = [(width, trips // width * width), (trips.constant % width, trips)]
    for lanes, done in stages:
        if lanes > 1 and done != 0:
            end = lower + done * step
            yield lanes, start, end
            start = end if is_nonnegative(trips) else linear(maximum(rewriter, lower, end))
    yield 1, start, upper


def _build_stage(
    rewriter: Rewriter, loop: Loop, varying: Varying, span: Range, lanes: int, scalars: Sequence[Value]
) -> tuple[dict[Operation, Operation], list[Value]]:
    """A loop over blocks. Returns the copy of each loop, and the carried values after it."""
    reductions = [carried_reduction(loop, position) for position in range(len(scalars))]
    inits = [
        constant(rewriter, neutral(reduction.kind, scalar.type), VectorType((lanes,), scalar.type))
        if reduction
        else scalar
        for reduction, scalar in zip(reductions, scalars, strict=True)
    ]
    for op in (op for reduction in reductions if reduction for op in reduction.ops):
        drop_promises(rewriter, op)
    stage = build_for(rewriter, span._replace(step=lanes * linear(loop.span.step).constant), inits)
    stage.counter.name = loop.counter.name
    carry_over_marks(rewriter, loop.op, stage.op)
    widener = Widener(rewriter, varying, stage.counter, lanes)
    with rewriter.before(stage.body.terminator):
        # One that is no reduction is read by the first trip at most, or the dependences would have forbidden this.
        widener.values.update(zip(loop.carried, (broadcast(rewriter, x, [lanes]) for x in stage.carried), strict=True))
        yielded = trampoline.run(widener.block(loop.body))
        pairs = zip(reductions, yielded, strict=True)
        stage.set_yielded(
            rewriter, [wide if kept else extract_lane(rewriter, wide, [lanes - 1]) for kept, wide in pairs]
        )
    dce(rewriter, stage.op)
    after = [
        _total(rewriter, reduction.kind, result, scalar) if reduction else result
        for reduction, result, scalar in zip(reductions, stage.results, scalars, strict=True)
    ]
    return {loop.op: stage.op, **widener.loops}, after


def _total(rewriter: Rewriter, kind: str, partial: Value, start: Value) -> Value:
    attributes = {"kind": DialectAttr("vector.kind", kind), "reduction_dims": DenseArrayAttr((0,))}
    return rewriter.value("vector.multi_reduction", [partial, start], start.type, **attributes)
