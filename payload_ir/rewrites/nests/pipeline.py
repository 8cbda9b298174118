"""Software pipelining: loading in one trip what a later trip uses."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.effects import is_pinned, is_speculatable
from payload_ir.analysis.failures import can_fail
from payload_ir.analysis.footprints import always_runs
from payload_ir.builders.loops import skip_if_empty
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.cleanup.dce import dce
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.split_loop import divisor_of, not_before, serial_loop, split_off
from payload_ir.rewrites.loops.unroll import check_size, trips_of, unroll
from payload_ir.rewrites.nests.distribute import may_end_the_run
from payload_ir.rewrites.nests.perfect import dependences_of, name_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear


def pipeline(rewriter: Rewriter, op: Operation, distance: int) -> None:
    """The values wait in a queue that the loop carries. The last `distance` trips load nothing, and follow the loop."""
    loop = count_in_index(rewriter, serial_loop(op, "pipeline"))
    known = trips_of(loop).as_constant
    distance = distance if known is None else max(1, min(distance, known))
    check_size(loop, distance)
    loads = _loads_to_advance(rewriter, loop, distance)
    early = sorted({op for load in loads for op in _needed_by(loop, load) or ()}, key=lambda op: op.order)
    if not always_runs(loop):
        skip_if_empty(rewriter, loop)
    lower, step, trips = linear(loop.span.lower), divisor_of(loop), trips_of(loop)

    def load_for(counter: Linear) -> list[Value]:
        values = {loop.counter: as_value(rewriter, counter)}
        for each in early:
            rewriter.clone(each, values)
        return [values[load.result] for load in loads]

    with rewriter.before(loop.op):  # a loop of fewer trips loads its last values again
        first = [load_for(lower - not_before(1 - trips, Linear(-trip)) * step) for trip in range(distance)]
    queue = [[loop.carry(rewriter, value)[0] for value in values] for values in first]
    for load, waiting in zip(loads, queue[0], strict=True):
        rewriter.replace_uses(load.result, waiting)
    kept = loop.yielded[: -distance * len(loads)]
    shifted = [*kept, *(value for values in queue[1:] for value in values)]
    loop.set_yielded(rewriter, [*shifted, *queue[-1]])
    rest = split_off(rewriter, loop, lower + not_before(Linear(0), trips - distance) * step)
    with rewriter.at_start(loop.body):
        loop.set_yielded(rewriter, [*shifted, *load_for(Linear.atom(loop.counter) + step * distance)])
    for load in loads:
        rewriter.erase(load)
        rewriter.erase(rest[load])
    for each in (loop.op, rest[loop.op]):
        dce(rewriter, each)
    if known is not None:
        unroll(rewriter, rest[loop.op], distance)


def _needed_by(loop: Loop, load: Operation) -> list[Operation] | None:
    """The load and the harmless ops of the body that lead to it from the counter. None if it needs more."""
    needed = [load]
    for op in needed:
        for value in filter(loop.op.contains, op.operands):
            if value.op is None and value is not loop.counter:
                return None
            if value.op is not None and value.op not in needed:
                if value.op.regions or not is_speculatable(value.op):
                    return None
                needed.append(value.op)
    return needed


def _loads_to_advance(rewriter: Rewriter, loop: Loop, distance: int) -> Sequence[Operation]:
    is_guarded = any(map(may_end_the_run, loop.body))
    loads = [
        access.op
        for access in filter(None, map(access_of, loop.body))
        if not access.is_write and not is_pinned(access.op) and _needed_by(loop, access.op)
        if not (is_guarded and can_fail(access.op))
    ]
    dependences, step = dependences_of(loop.op), loop.span.step
    blocked = {}
    for found in dependences.all():
        least = found.distance[0][0]
        if found.sink in loads and (least is None or not isinstance(step, int) or least <= distance * step):
            blocked[found.sink] = found
    problem = f"no load of the loop over `%{name_of(loop)}` can run {distance} trips early"
    if not loads:
        remedy = "its subscripts must follow from the counter, and no assertion or call may guard it"
        raise Refusal(problem, loop.op.location, help=remedy)
    if len(blocked) == len(loads):
        raise blocked[loads[0]].refusal(problem, "give a smaller `distance`")
    dependences.rely(rewriter)
    return [load for load in loads if load not in blocked]
