"""One loop from two siblings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from payload_ir.analysis.bounds import are_equal
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.rewrites.loops.count_in_index import assert_advances, count_in_index
from payload_ir.rewrites.loops.ranges import facts_of_range, guarded, move_all, opened, redefine_counter, tightest
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.loops.split_loop import divisor_of
from payload_ir.rewrites.loops.unroll import trips_of
from payload_ir.rewrites.nests.distribute import may_end_the_run
from payload_ir.rewrites.nests.perfect import dependences_of
from payload_ir.support.errors import Note, Refusal
from payload_ir.symbolic.indices import as_value, linear

if TYPE_CHECKING:
    from payload_ir.analysis.loop_dependences import Dependence, Dependences, Time

_CANNOT = "these loops cannot be fused"


def fuse_loops(rewriter: Rewriter, a: Operation, b: Operation, shift: int = 0) -> Operation:
    """`b` runs `shift` trips behind `a`, whichever comes first. The fused loop has the handles of both."""
    if a is b or a.block is not b.block:
        problem = "a loop cannot be fused with itself" if a is b else "these loops are not side by side in one block"
        remedy = "fuse the loops around them first; `unswitch` takes away the guards that this may leave"
        raise Refusal(problem, a.location, [] if a is b else [Note(b.location, "the other is here")], remedy)
    first, second, shift = (Loop(a), Loop(b), shift) if a.is_before(b) else (Loop(b), Loop(a), -shift)
    if first.is_parallel or second.is_parallel:
        _check_alike(first, second, shift)
    else:
        first, second = count_in_index(rewriter, first), count_in_index(rewriter, second)
    between = _between(first.op, second.op)
    dependences = dependences_of([first.op, *between, second.op])
    found = dependences.all()
    later = _must_follow(first, between, second, found)
    across = [each for each in found if first.op.contains(each.source) and second.op.contains(each.sink)]
    if first.is_parallel:
        _check_same_trips(first, second, across)
        dependences.rely(rewriter)
    else:
        dependences.rely(rewriter, dependences.kept_by(_checked_order(dependences, first, second, shift, across)))
    with rewriter.before(second.op):
        move_all(rewriter, [first.op, *later])
    fused = _join_parallel(rewriter, first, second) if first.is_parallel else _join(rewriter, first, second, shift)
    settle(rewriter, fused)
    return fused


def _between(first: Operation, last: Operation) -> list[Operation]:
    ops = [first]
    while ops[-1].next is not last and ops[-1].next is not None:
        ops.append(ops[-1].next)
    return ops[1:]


def _must_follow(
    first: Loop, between: Sequence[Operation], second: Loop, found: Sequence[Dependence]
) -> list[Operation]:
    """The ops between the loops that need the first. They go after the fused loop, and the others before it."""
    block = first.op.block
    assert block is not None
    causes = {(each.source.ancestor_in(block), each.sink.ancestor_in(block)): each for each in found}
    later: list[Operation] = []
    for op in [*between, second.op]:
        used = {value.op for value in (*op.operands, *op.captured())}
        needed = [other for other in later if other in used or (other, op) in causes or may_end_the_run(other)]
        if first.op in used or (op is not second.op and ((first.op, op) in causes or _is_guarded_by(first.op, op))):
            needed.append(first.op)
        if needed and op is second.op:
            raise _in_the_way(needed[0], first, second, causes.get((needed[0], op)))
        later += [op] if needed else []
    return later


def _is_guarded_by(guard: Operation, op: Operation) -> bool:
    return op.definition.may_trap(op) and may_end_the_run(guard)


def _in_the_way(op: Operation, first: Loop, second: Loop, cause: Dependence | None) -> Refusal:
    if op is first.op:
        remedy = (
            "`fuse_producer` computes a tensor where it is read; any other result is known only after the last trip"
        )
        return Refusal(f"{_CANNOT}: the second uses a result of the first", second.op.location, help=remedy)
    message = f"{_CANNOT}: this `{op.name}` must run after the first and before the second"
    notes = (
        [Note(cause.source.location, "because this"), Note(cause.sink.location, "must come before this")]
        if cause
        else []
    )
    return Refusal(message, op.location, notes, "fuse it too, if it is a loop")


def _check_alike(first: Loop, second: Loop, shift: int) -> None:
    pairs = [pair for spans in zip(first.ranges, second.ranges, strict=False) for pair in zip(*spans, strict=True)]
    is_alike = first.is_parallel == second.is_parallel and len(first.counters) == len(second.counters)
    is_alike &= first.op.attributes.get("mapping") == second.op.attributes.get("mapping")
    is_alike &= first.op.name == second.op.name or not second.carried
    if shift or not is_alike or first.reduces or second.reduces or not all(are_equal(*pair) for pair in pairs):
        raise Refusal(
            "a parallel loop is fused only with another of the same ranges, with no shift and no reduction",
            first.op.location,
            [Note(second.op.location, "the other is here")],
            "fuse them before making them parallel, or call `forall_to_for` first",
        )


def _check_same_trips(first: Loop, second: Loop, across: Sequence[Dependence]) -> None:
    for found in across:
        if any(
            found.gap(*map(Linear.atom, pair)) != (0, 0) for pair in zip(first.counters, second.counters, strict=True)
        ):
            raise found.refusal(_CANNOT, "each trip may need only what the same trip of the first loop does")


def _trip_number(loop: Loop) -> Linear:
    return (Linear.atom(loop.counter) - opened(loop.span.lower)) // divisor_of(loop)


def _checked_order(
    dependences: Dependences, first: Loop, second: Loop, shift: int, across: Sequence[Dependence]
) -> Time:
    early, late, scale = _trip_number(first), _trip_number(second), Linear(1)
    if not (early.is_linear and late.is_linear) and are_equal(first.span.step, second.span.step):  # needs no division
        early, late = (Linear.atom(loop.counter) - opened(loop.span.lower) for loop in (first, second))
        scale = linear(first.span.step)

    def time(op: Operation) -> list[Linear]:
        return [early] if first.op.contains(op) else [late + scale * shift] if second.op.contains(op) else []

    if found := dependences.violated_by(time):
        gaps = [each.gap(_trip_number(first), _trip_number(second))[0] for each in across if not each.is_reduction]
        bounded = [gap for gap in gaps if gap is not None]
        remedy = "the second loop needs what the first does any number of trips later"
        if bounded and len(bounded) == len(gaps):
            remedy = f"with the earlier loop given first, `shift={-min(bounded)}` keeps the other far enough behind"
        raise found.refusal(_CANNOT, remedy)
    return time


def _take_carried(rewriter: Rewriter, first: Loop, second: Loop) -> list[Value]:
    """Have the first loop carry what the second does. Returns the new block arguments."""
    arguments = []
    for init, carried, result in zip(second.inits, second.carried, second.results, strict=True):
        argument, new = first.carry(rewriter, init)
        rewriter.replace_uses(carried, argument)
        rewriter.replace_uses(result, new)
        arguments.append(argument)
    return arguments


def _join_parallel(rewriter: Rewriter, first: Loop, second: Loop) -> Operation:
    inserts = list(second.parallel_inserts) if second.carried else []
    _take_carried(rewriter, first, second)
    for old, new in zip(second.counters, first.counters, strict=True):
        rewriter.replace_uses(old, new)
    with rewriter.before(first.body.terminator):
        move_all(rewriter, second.body.without_terminator())
    for insert in inserts:
        with rewriter.at_end(first.parallel_inserts):
            rewriter.move(insert)
    rewriter.succeed(second.op, [first.op])
    rewriter.erase(second.op)
    return first.op


def _join(rewriter: Rewriter, first: Loop, second: Loop, shift: int) -> Operation:
    """Each body goes under a guard, unless it runs on every trip of the fused loop."""
    ends = [(opened(loop.span.lower), opened(loop.span.upper)) for loop in (first, second)]
    (lower, upper), (other_lower, other_upper) = ends
    counter = Linear.atom(first.counter)
    if are_equal(first.span.step, second.span.step):
        lag = lower - other_lower + linear(first.span.step) * shift
        span = Range(
            tightest("min", [lower, other_lower + lag]), tightest("max", [upper, other_upper + lag]), first.span.step
        )
        meanings = [counter, counter - lag]
    else:
        with rewriter.before(first.op):
            assert_advances(rewriter, first)
            assert_advances(rewriter, second)
        span = Range(min(shift, 0), tightest("max", [trips_of(first), trips_of(second) + shift]))
        meanings = [
            lower + counter * linear(first.span.step),
            other_lower + (counter - shift) * linear(second.span.step),
        ]
    statements, own = first.body.without_terminator(), first.carried
    with rewriter.before(first.op):
        first.set_ranges(rewriter, [span])
    redefine_counter(rewriter, first, meanings[0])
    with rewriter.before(first.body.terminator):
        facts = facts_of_range(meanings[0], *ends[0])
        yielded = guarded(rewriter, first, facts, partial(move_all, rewriter, statements, first.yielded), own)
        added = _take_carried(rewriter, first, second)
        rewriter.replace_uses(second.counter, as_value(rewriter, meanings[1]))
        build = partial(move_all, rewriter, second.body.without_terminator(), second.yielded)
        first.set_yielded(
            rewriter, [*yielded, *guarded(rewriter, first, facts_of_range(meanings[1], *ends[1]), build, added)]
        )
    rewriter.succeed(second.op, [first.op])
    rewriter.erase(second.op)
    return first.op
