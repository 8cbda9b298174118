"""Unrolling a loop, and running the copies of each loop inside it as one.

Where the inner range moves with the outer counter, the jammed loop runs what all copies have in common. The rest of
each copy's range runs before it and after it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.builders.loops import build_like, carry_over_marks
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, Range, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.ranges import opened, rounded_up, tightest, varies_in
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.loops.split_loop import divisor_of, serial_loop
from payload_ir.rewrites.loops.unroll import check_size, inline_single_trip, take_steps_of, trips_of, unroll
from payload_ir.rewrites.nests.perfect import dependences_of, hands_down, hoist_invariants, name_of
from payload_ir.rewrites.nests.skew import shift_range
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import as_value, linear

Owner = TypeVar("Owner")
Copy = dict[Value, Value]
"""What each value of the original body is in one of its copies."""


def unroll_and_jam(rewriter: Rewriter, op: Operation, factor: int) -> None:
    """The handles of an inner loop hold the jammed one first, and then those that run what is left over."""
    if not any(map(is_serial_loop, serial_loop(op, "unroll and jam").body)):
        return unroll(rewriter, op, factor)
    loop = count_in_index(rewriter, Loop(op))
    trips = trips_of(loop).as_constant
    factor = factor if trips is None else min(factor, trips)
    if factor <= 1:
        return None
    jammed = _prepare_inner_loops(rewriter, loop)
    check_size(loop, factor * (1 + 2 * len(jammed)))
    _check_order(rewriter, loop, jammed, factor)
    step, originals = linear(loop.span.step), loop.body.without_terminator()
    rest = take_steps_of(rewriter, loop, factor)
    jam = _Jam(rewriter, jammed)
    with rewriter.before(loop.body.terminator):
        copies = [{loop.counter: as_value(rewriter, Linear.atom(loop.counter) + step * n)} for n in range(factor)]
    copies[0].update({carried: carried for carried in loop.carried})
    jam.run(_Level(loop, originals, loop.yielded, loop, copies, range(len(loop.carried))))
    for old in (inner for original in originals for inner in original.walk()):
        rewriter.succeed(old, [*jam.main.get(old, ()), *jam.edges.get(old, ()), *([rest[old]] if rest else [])])
    for original in reversed(originals):
        rewriter.erase(original)
    for each in [loop.op, *([rest[loop.op]] if rest else [])]:
        settle(rewriter, each)
        inline_single_trip(rewriter, each)
    return None


def _prepare_inner_loops(rewriter: Rewriter, root: Loop) -> set[Operation]:
    """The loops to jam. The copies of each will count through the same values, where their ranges meet."""
    loops = [root]
    for outer in loops:
        inside = [count_in_index(rewriter, Loop(op)) for op in outer.body.without_terminator() if is_serial_loop(op)]
        hoist_invariants(rewriter, root.op, outer)
        for inner in inside:
            lower, shared = opened(inner.span.lower), {loop.counter for loop in loops[1:]}
            if not varies_in(root.op, linear(inner.span.step)):
                differs = any(varies_in(root.op, Linear.atom(leaf)) for leaf in lower.leaves() if leaf not in shared)
                if differs and inner.span.step != 1:
                    shift_range(rewriter, inner, -lower)
                    hoist_invariants(rewriter, root.op, outer)
                loops.append(inner)
    return {loop.op for loop in loops[1:]}


def _runs_of(ops: Iterable[Operation], jammed: set[Operation]) -> list[list[Operation]]:
    """Each loop to jam alone, and the runs of other ops between them."""
    return [list(run) for _, run in itertools.groupby(ops, lambda op: op if op in jammed else None)]


def _check_order(rewriter: Rewriter, loop: Loop, jammed: set[Operation], factor: int) -> None:
    """The ends of a range keep their old order, so it is enough that they too could be jammed."""
    extent = linear(loop.span.step) * factor
    block = [] if extent.terms else [(Linear.atom(loop.counter) - opened(loop.span.lower)) // extent]
    place = {
        op: number
        for holder in (loop.op, *jammed)
        for number, run in enumerate(_runs_of(holder.body, jammed))
        for op in run
    }

    def time(op: Operation) -> list[Linear]:
        path = [outer for outer in (op, *op.ancestors()) if outer in place][::-1]
        steps = ([Linear(place[each]), *([Linear.atom(Loop(each).counter)] if each in jammed else [])] for each in path)
        return [*block, *itertools.chain.from_iterable(steps)]

    dependences = dependences_of(loop.op)
    if found := dependences.violated_by(time):
        remedy = found.skew_advice() or "`unroll` alone keeps the order"
        raise found.refusal(f"the trips of `%{name_of(loop)}` cannot be jammed", remedy)
    dependences.rely(rewriter, dependences.kept_by(time))


class _Level(NamedTuple):
    """The body of one loop, to be built from all its copies."""

    old: Loop
    ops: Sequence[Operation]
    yielded: Sequence[Value]
    new: Loop
    copies: Sequence[Copy]
    chained: Sequence[int]
    """The carried values that each copy takes over from the one before. Of the others, each has its own."""


class _Jam:
    def __init__(self, rewriter: Rewriter, jammed: set[Operation]) -> None:
        self.rewriter, self.jammed = rewriter, jammed
        self.main: dict[Operation, list[Operation]] = {}
        self.edges: dict[Operation, list[Operation]] = {}

    def run(self, outermost: _Level) -> None:
        levels = [outermost]
        for level in levels:
            with self.rewriter.before(level.new.body.terminator):
                for run in _runs_of(level.ops, self.jammed):
                    if run[0] in self.jammed:
                        levels.append(self._jam(level, Loop(run[0])))
                        continue
                    for number, copy in enumerate(level.copies):
                        _take_over(level, number, [value for op in run for value in (*op.operands, *op.captured())])
                        for op in run:
                            self._clone(op, copy, self.main)
            for number in range(len(level.copies)):
                _take_over(level, number, level.yielded)
            slots = _slots(level.old, level.copies, level.chained, level.copies[-1])
            level.new.set_yielded(self.rewriter, [copy.get(level.yielded[at], level.yielded[at]) for copy, at in slots])

    def _clone(self, op: Operation, copy: Copy, kept: dict[Operation, list[Operation]]) -> Operation:
        made: dict[Operation, Operation] = {}
        self.rewriter.clone(op, copy, made)
        for old, new in made.items():
            kept.setdefault(old, []).append(new)
        return made[op]

    def _jam(self, level: _Level, inner: Loop) -> _Level:
        """Build the loop that all copies share, and around it what each has beyond that. Its body is left to do."""
        copies, handed = level.copies, (hands_down(level.old, position, inner) for position in level.chained)
        chained = [position for position in handed if position is not None]
        own = [init for position, init in enumerate(inner.inits) if position not in chained]
        for number in range(len(copies)):
            _take_over(level, number, [*own, *inner.span.values, *inner.op.captured()])
        states = [[copy.get(init, init) for init in inner.inits] for copy in copies]
        spans = [inner.span.renamed(copy) for copy in copies]
        lowers, uppers = [opened(span.lower) for span in spans], [opened(span.upper) for span in spans]
        start, end = tightest("max", lowers), tightest("min", uppers)
        shared = states[0]

        def edge(number: int, lower: Linear, upper: Linear) -> None:
            nonlocal shared
            piece = Loop(self._clone(inner.op, dict(copies[number]), self.edges))
            piece.set_inits(
                self.rewriter, [(shared if at in chained else states[number])[at] for at in range(len(shared))]
            )
            with self.rewriter.before(piece.op):
                piece.set_ranges(self.rewriter, [Range(lower, upper, inner.span.step)])
            states[number] = shared = list(piece.results)

        for number, (lower, upper) in enumerate(zip(lowers, uppers, strict=True)):
            if lower != start and not is_nonnegative(lower - start):
                edge(number, lower, tightest("min", [upper, start]))
        slots = _slots(inner, range(len(copies)), chained, None)
        inits = [(shared if owner is None else states[owner])[at] for owner, at in slots]
        new = build_like(self.rewriter, inner, Range(start, end, inner.span.step), inits)
        new.counter.name, self.main[inner.op], shared = inner.counter.name, [new.op], list(shared)
        carry_over_marks(self.rewriter, inner.op, new.op)
        for (owner, at), carried, result in zip(slots, new.carried, new.results, strict=True):
            copies[owner or 0][inner.carried[at]] = carried
            (shared if owner is None else states[owner])[at] = result
        for number, upper in enumerate(uppers):
            if upper != end and not is_nonnegative(end - upper):
                edge(number, tightest("max", [start, rounded_up(end, start, divisor_of(inner))]), upper)
        for copy, state in zip(copies, states, strict=True):
            copy[inner.counter] = new.counter
            copy.update({result: (shared if at in chained else state)[at] for at, result in enumerate(inner.results)})
        return _Level(inner, inner.body.without_terminator(), inner.yielded, new, copies, chained)


def _slots(loop: Loop, owners: Sequence[Owner], chained: Sequence[int], common: Owner) -> list[tuple[Owner, int]]:
    """What a jammed loop carries: whose each value is, and its number in the original."""
    return [(owner, at) for at in range(len(loop.carried)) for owner in ([common] if at in chained else owners)]


def _take_over(level: _Level, number: int, needed: Iterable[Value]) -> None:
    """Give a copy what the copy before it has finished of the chained values, and refuse if it needs more."""
    old, copy, needed = level.old, level.copies[number], set(needed)
    for at in level.chained if number else ():
        value, before = level.yielded[at], level.copies[number - 1]
        if value in before or value.block is not old.body:
            copy[old.carried[at]] = before.get(value, value)
        elif old.carried[at] in needed:
            raise Refusal(
                f"the trips of `%{name_of(old)}` cannot be jammed: each needs a value that the last has yet to finish",
                old.op.location,
                help="`unroll` alone keeps the order",
            )
