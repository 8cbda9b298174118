"""Which runs of the statements of loop nests must keep their order, and whether a new order keeps it.

It is exact for affine subscripts, bounds and conditions. Where it cannot tell, or has run too long, there is a
dependence. Importing this module loads isl.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce

from attrs import define, evolve

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.polyhedra import GaveUp, Points, Polyhedra, Run
from payload_ir.analysis.touches import Touch, statements_in, touches_in
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.arguments import (
    are_marked_apart,
    function_taking,
)
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.support.errors import Note, Refusal

Time = Callable[[Operation], Sequence[Linear | int]]
"""When each run of an op would happen: sums of the counters around it, compared in order. Ties keep the old order."""
Interval = tuple[int | None, int | None]

_MAX_PAIRS = 4_000  # of touches that isl is asked about
_MAX_SKEW = 8


@define(eq=False, slots=False)
class Dependence:
    """Some runs of `source` touch what later runs of `sink` do, and one of the two writes it."""

    analysis: Dependences
    first: Touch
    second: Touch
    points: Points | None
    """None if the analysis gave up."""

    @property
    def source(self) -> Operation:
        return self.first.op

    @property
    def sink(self) -> Operation:
        return self.second.op

    @property
    def loops(self) -> list[Operation]:
        """Those of the nest that are around both, outermost first."""
        return self.analysis.common_loops(self.source, self.sink)

    @property
    def counters(self) -> list[Value]:
        return [counter for loop in self.loops for counter in Loop(loop).counters]

    @property
    def is_reduction(self) -> bool:
        """Whether both only add terms to one running value, so that their order shows in its rounding at most."""
        a, b = self.first, self.second
        return bool(a.reduction and b.reduction and a.reduction.kind == b.reduction.kind and a.place == b.place)

    @cached_property
    def distance(self) -> list[Interval]:
        """For each counter, the least and the most that it is further on at the sink. None is without limit."""
        return [self.gap(Linear.atom(counter), Linear.atom(counter)) for counter in self.counters]

    def gap(self, at_source: Linear, at_sink: Linear) -> Interval:
        """The least and the most that one sum at the sink exceeds another at the source."""
        sets = self.analysis.sets
        sets.start_question()
        try:
            if self.points is not None:
                points = self.points & sets.defined([at_source], Run.SOURCE) & sets.defined([at_sink], Run.SINK)
                return sets.extremes(sets.gap(at_source, at_sink), points)
        except GaveUp:
            pass
        return None, None

    def refusal(self, action: str, help: str | None = None) -> Refusal:
        """`action` is what cannot be done, as in "these loops cannot be interchanged"."""
        steps = zip(self.counters, self.distance, strict=True)
        distance = ", ".join(f"{_name(counter)}: {_spelled(interval)}" for counter, interval in steps)
        message = f"{action}: this {_described(self.first)} must come before a {_described(self.second)}"
        if self.points is None:
            message += ", or they are too many or too involved to tell"
        elif distance:
            message += f", at a distance of ({distance})"
        note = Note(self.sink.location, f"that {_described(self.second)} is here")
        return Refusal(message, self.source.location, [note], help or self._remedy())

    def skew_advice(self) -> str | None:
        """For a step that only needs it not to run backwards along an inner loop."""
        backward = [i for i, (least, _) in enumerate(self.distance) if least is not None and least < 0]
        forward = [i for i, (least, _) in enumerate(self.distance) if least is not None and least > 0]
        if not backward or not forward or forward[0] > backward[0]:
            return None
        outer, inner = self.counters[forward[0]], self.counters[backward[0]]
        factor = self.analysis.skew_factor(outer, inner)
        by, target = (_name(counter) for counter in (outer, inner))
        return f"`skew({target}, by={by}, factor={factor})` first would allow it" if factor else None

    def _remedy(self) -> str:
        if None in (self.first.place, self.second.place):
            return "nothing is known of what a call or an unknown op does: `inline` it, or use `declare_effects`"
        if self.first.place != self.second.place:
            return "they may be the same memory: give each its own buffer"
        if not self.first.is_in_memory:
            return "only sums, products, minima, maxima and bitwise reductions of 32 bits or more can be reordered"
        return "keep those two in order: `distribute` sets other statements apart, and another loop may be free"


def _name(value: Value) -> str:
    return value.name or "?"


def _spelled(interval: Interval) -> str:
    least, most = interval
    if least is None or most is None:
        return f"{least} or more" if least is not None else f"{most} or less" if most is not None else "any"
    return str(least) if least == most else f"{least} to {most}"


def _described(touch: Touch) -> str:
    if touch.array is None:
        return f"`{touch.op.name}`"
    return f"{'write' if touch.is_write else 'read'} of `%{_name(touch.array)}`"


class Dependences:
    """Of one loop, or of siblings in program order, within one trip of the loops around them.

    It is a snapshot: make a new one after an edit. Before acting on its word, call `rely`.
    """

    def __init__(self, roots: Operation | Sequence[Operation]) -> None:
        self.roots = [roots] if isinstance(roots, Operation) else list(roots)
        self.touches = touches_in(self.roots)
        self.sets = Polyhedra(self.roots)
        self._position = {op: position for position, op in enumerate(statements_in(self.roots))}
        self._aliasing = Aliasing()
        self._found: dict[tuple[Touch, Touch], Dependence | None] = {}
        self._apart: dict[tuple[Value, Value], bool] = {}
        self._twins: dict[frozenset[Value], list[tuple[Touch, Touch]]] = {}
        """The touches that were found apart only for being of two arguments, which a caller may want to be one."""
        self._questions = 0
        self._regrouped: dict[Operation, None] = {}

    def loops_around(self, op: Operation) -> list[Operation]:
        """Those of the nest, outermost first."""
        return [outer for outer in op.ancestors() if outer in self._position and is_loop(outer)][::-1]

    def common_loops(self, a: Operation, b: Operation) -> list[Operation]:
        return [loop for loop, other in zip(self.loops_around(a), self.loops_around(b), strict=False) if loop is other]

    def time_within(self, loop: Operation, op: Operation) -> list[Linear]:
        """When `op` runs now, within one trip of a loop around it."""
        path = [op, *op.ancestors()]
        time: list[Linear] = []
        for inner in reversed(path[: path.index(loop)]):
            time.append(Linear(self._position[inner]))
            time += map(Linear.atom, Loop(inner).counters if inner is not op and is_loop(inner) else ())
        return time

    def all(self) -> list[Dependence]:
        return list(self._among(self.touches))

    def between(self, first: Touch, second: Touch) -> Dependence | None:
        """From the runs of one touch to the later runs of another."""
        if (first, second) not in self._found:
            self._found[first, second] = self._find(first, second)
        return self._found[first, second]

    def violated_by(self, time: Time, reorder_reductions: bool = True) -> Dependence | None:
        """A dependence that this order would reverse. An op whose time is empty keeps its order with all others."""
        times = {op: [Linear() + part for part in time(op)] for op in dict.fromkeys(t.op for t in self.touches)}
        regrouped = []
        for dependence in self._among([touch for touch in self.touches if times[touch.op]]):
            violation = self._reversed(dependence, times[dependence.source], times[dependence.sink])
            if violation is not None and not (reorder_reductions and violation.is_reduction):
                return violation
            if violation is not None:
                reductions = filter(None, (dependence.first.reduction, dependence.second.reduction))
                regrouped += [op for reduction in reductions for op in reduction.ops]
        self._regrouped.update(dict.fromkeys(regrouped))
        return None

    def carried_by(self, loop: Operation, reorder_reductions: bool = False) -> Dependence | None:
        """A dependence from one trip of this loop to another. With none, the trips can run in any order."""
        outer = [Linear.atom(counter) for around in self.loops_around(loop) for counter in Loop(around).counters]
        backwards = [*outer, *(-Linear.atom(counter) for counter in Loop(loop).counters)]
        return self.violated_by(
            lambda op: backwards if op is not loop and loop.contains(op) else (), reorder_reductions
        )

    def skew_factor(self, outer: Value, inner: Value) -> int | None:
        """The least `f` for which no dependence that `outer` carries goes backwards along `inner + f * outer`."""
        loop, deepest = outer.block.op, inner.block.op
        assert loop is not None and deepest is not None
        fixed = [Linear.atom(counter) for around in self.loops_around(loop) for counter in Loop(around).counters]
        regrouped = dict(self._regrouped)

        def is_enough(factor: int) -> bool:
            time = [*fixed, Linear.atom(inner) + Linear.atom(outer) * factor]
            return self.violated_by(lambda op: time if deepest.contains(op) else ()) is None

        factor = next(filter(is_enough, range(_MAX_SKEW + 1)), None)
        self._regrouped = regrouped
        return factor

    def kept_by(self, *times: Time) -> Callable[[Dependence], bool]:
        """A test for `rely`: whether a dependence is certain to hold in each of these orders."""

        def is_kept(dependence: Dependence, time: Time) -> bool:
            before, after = ([Linear() + part for part in time(op)] for op in (dependence.source, dependence.sink))
            return bool(before and after) and self._reversed(dependence, before, after) is None

        return lambda dependence: all(is_kept(dependence, time) for time in times)

    def rely(self, rewriter: Rewriter, is_kept: Callable[[Dependence], bool] = lambda dependence: False) -> None:
        """Make true what the answers took for granted: that arguments are apart, and regrouped sums promise nothing.

        Two arguments may still be one array if each dependence that there would then be `is_kept` by the step.
        """
        self._aliasing.mark(rewriter)
        for (a, b), pairs in self._twins.items():
            may_be_same = all(map(is_kept, filter(None, (self._in_place(*pair) for pair in pairs))))
            self._aliasing.mark_in_step(rewriter, a, b, may_be_same)
        for op in self._regrouped:
            drop_promises(rewriter, op)

    def _among(self, touches: Sequence[Touch]) -> Iterator[Dependence]:
        writes = [touch for touch in touches if touch.is_write]
        for first in touches:
            yield from filter(None, (self.between(first, second) for second in (touches if first.is_write else writes)))

    def _find(self, first: Touch, second: Touch) -> Dependence | None:
        if not (first.is_write or second.is_write) or self._are_apart(first, second):
            return None
        return self._solved(first, second)

    def _in_place(self, first: Touch, second: Touch) -> Dependence | None:
        """Were their two arguments one array."""
        return self._solved(first, evolve(second, place=first.place, array=first.array, reduction=None))

    def _solved(self, first: Touch, second: Touch) -> Dependence | None:
        self._questions += 1
        if self._questions > _MAX_PAIRS:
            return Dependence(self, first, second, None)
        self.sets.start_question()
        try:
            points = self._meetings(first, second)
            return None if points.is_empty() else Dependence(self, first, second, points)
        except GaveUp:
            return Dependence(self, first, second, None)

    def _are_apart(self, first: Touch, second: Touch) -> bool:
        if first.place is None or second.place is None:  # an unknown op may also print, but sees no carried value
            return any(not touch.is_in_memory and touch.array is not None for touch in (first, second))
        if first.place == second.place:
            return any(self.sets.never_meet(ours, theirs) for ours, theirs in self._subscripts(first, second))
        if first.array is None or second.array is None or not (first.is_in_memory and second.is_in_memory):
            return True
        arrays = first.array, second.array
        if (pair := frozenset(arrays)) in self._twins or (arrays not in self._apart and self._are_twins(*arrays)):
            self._twins.setdefault(pair, []).append((first, second))
            return True
        if arrays not in self._apart:
            across = next((root for root in self.roots if any(map(root.contains, arrays))), self.roots[0])
            self._apart[arrays] = self._aliasing.assume_apart(*arrays, across=across)
        return self._apart[arrays]

    def _are_twins(self, a: Value, b: Value) -> bool:
        if function_taking(a) is None or function_taking(b) is None or are_marked_apart(a, b):
            return False
        return self._aliasing.arguments_in_step(a, b) is not None

    def _subscripts(self, first: Touch, second: Touch) -> list[tuple[Linear, Linear]]:
        """The pairs that must be equal for two touches to meet."""
        if first.place != second.place or not first.array or not first.subscripts:
            return []
        repeats = self._aliasing.may_repeat(first.array)
        return [] if repeats else list(zip(first.subscripts, second.subscripts, strict=False))

    def _meetings(self, first: Touch, second: Touch) -> Points:
        """The pairs of a run of `first` and a later one of `second` that touch one element."""
        sets, loops = self.sets, self.common_loops(first.op, second.op)
        points = sets.domain(first.op, Run.SOURCE, first.subscripts)
        points &= sets.domain(second.op, Run.SINK, second.subscripts)
        for ours, theirs in self._subscripts(first, second):
            points &= sets.gap(ours, theirs).zero_set()
        renewing = self.loops_around(first.renewed_by) if first.place == second.place and first.renewed_by else []
        later = []
        for loop in loops:
            for counter in map(Linear.atom, Loop(loop).counters):
                gap = sets.gap(counter, counter)
                later += [] if loop in renewing else [points & gap.pos_set()]
                points &= gap.zero_set()
        if self._position[first.op] < self._position[second.op]:
            later.append(points)
        return reduce(Points.union, (part for part in later if not part.is_empty()), sets.everything.complement())

    def _reversed(self, dependence: Dependence, before: Sequence[Linear], after: Sequence[Linear]) -> Dependence | None:
        """The part of a dependence whose sink would come first."""
        sets, points = self.sets, dependence.points
        if points is None:
            return dependence
        sets.start_question()
        try:
            for early, late in zip(before, after, strict=False):
                points &= sets.defined([early], Run.SOURCE) & sets.defined([late], Run.SINK)
                gap = sets.gap(early, late)
                if not (wrong := points & gap.neg().pos_set()).is_empty():
                    return Dependence(self, dependence.first, dependence.second, wrong)
                if (points := points & gap.zero_set()).is_empty():
                    break
        except GaveUp:
            return Dependence(self, dependence.first, dependence.second, None)
        return None
