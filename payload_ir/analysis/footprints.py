"""What the trips of a loop touch together, given the box that one trip touches."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence

from attrs import evolve

from payload_ir.analysis.bounds import PayloadProver, between, is_nonnegative, known_multiple, upper_bound
from payload_ir.analysis.effects import is_speculatable
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear, Nonlinear
from payload_ir.interfaces.boxes import ONE, ZERO, Box, Span, form_of, values_in
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.symbolic.prover import Facts

_UNKNOWN_SIZE = 1024  # stands for a size without a bound when volumes are compared


def needed_before(
    values: Iterable[Value], anchor: Operation, can_move: Callable[[Operation], bool] = is_speculatable
) -> list[Operation] | None:
    """The ops to move before `anchor`, in order, for these later values to exist there. None if that cannot be."""
    moved: dict[Operation, None] = {}
    pending: list[Value | Operation] = list(values)
    while pending:
        item = pending.pop()
        if isinstance(item, Operation):
            moved[item] = None
        elif item.op not in moved and not dominates(item, anchor):
            op = item.op
            if op is None or op is anchor or not can_move(op):
                return None
            pending += [op, *op.operands, *(op.captured() if op.regions else ())]
    return list(moved)


def is_fixed_before(forms: Iterable[Linear | Span], anchor: Operation) -> bool:
    """Whether these sums or spans could be computed just before `anchor`."""
    return needed_before(values_in(forms), anchor) is not None


def minimum_of(form: Linear) -> list[Linear]:
    """Sums whose least is `form`."""
    atom = form.as_atom
    if isinstance(atom, Nonlinear) and atom.kind == "ceildiv" and (atom.right.as_constant or 0) > 0:
        return [choice.ceildiv(atom.right) for choice in minimum_of(atom.left)]
    known = PayloadProver().facts(atom)
    return [form_of(case) for case in known.cases] if known.cases and known.ceilings else [form]


def divides(divisor: Linear, form: Linear) -> bool:
    number = divisor.as_constant
    return divisor == form or (number is not None and number != 0 and known_multiple(form) % number == 0)


def times_block(count: Linear, block: Linear | int) -> Linear:
    """The product, with the divisions undone that are known to leave no remainder."""
    total = count * block
    for atom, weight in total.terms.items():
        if isinstance(atom, Nonlinear) and atom.kind in ("floordiv", "ceildiv") and divides(atom.right, atom.left):
            divisor = atom.right.as_constant
            if divisor and weight % divisor == 0:
                total += atom.left * (weight // divisor) - Linear.atom(atom) * weight
    return total


def _length(span: Range) -> Linear:
    return form_of(span.upper) - form_of(span.lower)


def trips_of(span: Range) -> Linear:
    return _length(span).ceildiv(form_of(span.step))


def _reach(span: Range) -> Linear:
    """The step times the number of trips."""
    step = form_of(span.step)
    return _length(span) if divides(step, _length(span)) else trips_of(span) * step


def always_runs(loop: Loop) -> bool:
    if loop.is_unsigned and not is_nonnegative(loop.ranges[0].lower):
        return False  # bounds are proved of signed numbers, and a negative one is huge here
    return all(is_nonnegative(_length(span) - 1) for span in loop.ranges)


def _weight_of(counter: Value, form: Linear) -> Linear | None:
    """The factor of `counter` in `form`; None if the form is not linear in it."""
    total, alone = ZERO, Linear.atom(counter)
    for atom, weight in form.terms.items():
        if atom is counter:
            total += weight
        elif isinstance(atom, Nonlinear) and counter in Linear.atom(atom).leaves():
            factor = atom.right if atom.left == alone else atom.left
            if atom.kind != "*" or alone not in (atom.left, atom.right) or counter in factor.leaves():
                return None
            total += factor * weight
    return total


def _at(form: Linear, counter: Value, value: Linear) -> Linear:
    return form.substitute(lambda leaf: value if leaf is counter else Linear.atom(leaf))


class _Trips(PayloadProver):
    """Bounds what a loop varies by its first and its last trip, in the sums that boxes count in."""

    def __init__(self, loop: Loop) -> None:
        super().__init__()
        self._loop = loop

    def varies(self, atom: Hashable) -> bool:
        return not is_fixed_before([Linear.atom(atom)], self._loop.op)

    def find_facts(self, atom: Hashable) -> Facts:
        form = Linear.atom(atom)
        for counter, span in zip(self._loop.counters, self._loop.ranges, strict=True):
            if counter in form.leaves() and (weight := _weight_of(counter, form)) is not None:
                first = form_of(span.lower)
                ends = [_at(form, counter, trip) for trip in (first, first + _reach(span) - form_of(span.step))]
                for sign, (least, most) in ((1, ends), (-1, ends[::-1])):
                    if is_nonnegative(weight * sign):
                        return between(atom, [least], [most])
        known = super().find_facts(atom)
        return Facts([form_of(fact) for fact in known.floors], [form_of(fact) for fact in known.ceilings])

    def greatest(self, form: Linear) -> Linear | None:
        """A sum, fixed before the loop, that `form` exceeds on no trip."""
        found = [-floor for floor in self.floors_without(-form, self.varies)]
        return next((bound for bound in found if all(((bound - b).as_constant or 0) <= 0 for b in found)), None)


def densified(span: Span, whole: Span) -> Span:
    """The dense span around a strided one."""
    if span.stride == 1 or span.size == 1:
        return Span(span.offset, span.size)
    return (
        Span.between(span.offset, span.end) if is_nonnegative(span.stride) and is_nonnegative(span.size - 1) else whole
    )


def swept(box: Box, loops: Iterable[Loop], whole: Box) -> Box:
    """A box around all that `box` is during these loops, innermost first. It may stick out of `whole`."""
    spans = list(box)
    for loop in loops:
        trips = _Trips(loop)
        for position, span in enumerate(spans):
            if not is_fixed_before([span], loop.op):
                span = densified(span, whole[position])
                start, end = trips.greatest(-span.offset), trips.greatest(span.end)
                spans[position] = whole[position] if start is None or end is None else Span.between(-start, end)
    return tuple(spans)


def revisits(loop: Loop, box: Box) -> bool:
    """Whether several trips may touch the very same box."""
    leaves = values_in(box)
    return any(
        counter not in leaves and trips_of(span) != 1 for counter, span in zip(loop.counters, loop.ranges, strict=True)
    )


def tiled_by(loop: Loop, box: Box) -> Box | None:
    """The box that the trips' boxes fill with neither gap nor overlap, if there provably is one."""
    spans = list(box)
    for counter, counted in reversed(list(zip(loop.counters, loop.ranges, strict=True))):
        moving = [position for position, span in enumerate(spans) if counter in span.offset.leaves()]
        if len(moving) == 1 and (row := _row_of_tiles(spans[moving[0]], counter, counted, loop)):
            spans[moving[0]] = row
        elif trips_of(counted) == 1:
            spans = [Span(*(_at(form, counter, form_of(counted.lower)) for form in span.forms)) for span in spans]
        else:
            return None
    return tuple(spans) if is_fixed_before(spans, loop.op) else None


def covered_by(loop: Loop, box: Box) -> Box | None:
    """Like `tiled_by`, but each trip's box may reach into the next by a constant halo."""
    halos = [0] * len(box)
    for counter, counted in zip(loop.counters, loop.ranges, strict=True):
        for at, span in enumerate(box):
            pitch = (form_of(counted.step) * span.offset.terms.get(counter, 0)).as_constant
            if pitch and pitch > 0 and span.stride == 1 and (most := upper_bound(span.size)) is not None:
                halos[at] = max(0, most - pitch)
    if not any(halos):
        return tiled_by(loop, box)

    def grown(spans: Box, sign: int) -> Box:
        return tuple(evolve(span, size=span.size + sign * halo) for span, halo in zip(spans, halos, strict=True))

    region = tiled_by(loop, grown(box, -1)) if always_runs(loop) else None
    return region and grown(region, 1)


def _row_of_tiles(tile: Span, counter: Value, counted: Range, loop: Loop) -> Span | None:
    if tile.stride == -1:
        row = _row_of_tiles(Span(-tile.offset, tile.size), counter, counted, loop)
        return row and Span(1 - row.end, row.size)
    if blocked := _in_elements(tile, counter):
        elements, block = blocked
        row = _row_of_tiles(elements, counter, counted, loop)
        return row and Span(row.offset // block, row.size.ceildiv(block))
    weight = _weight_of(counter, tile.offset)
    if weight is None or (tile.stride != 1 and tile.size != 1) or not is_fixed_before([weight], loop.op):
        return None
    pitch, first = weight * form_of(counted.step), _at(tile.offset, counter, form_of(counted.lower))
    if tile.size == pitch:
        return Span(first, weight * _reach(counted))
    if tile.size == -pitch:
        return Span.between(first - pitch + weight * _reach(counted), first - pitch)
    choices = minimum_of(tile.size)
    if len(choices) != 2 or pitch not in choices:
        return None
    length = choices[1 - choices.index(pitch)] + tile.offset - first  # the last tile stops here
    reaches_end = (
        weight * _length(counted) == length
        or trips_of(counted) == length.ceildiv(pitch)
        or is_nonnegative(weight * _reach(counted) - length)
    )
    return Span(first, length) if reaches_end and counter not in length.leaves() else None


def _in_elements(tile: Span, counter: Value) -> tuple[Span, int] | None:
    """For a span that counts blocks, as a tile of a pack does: a span that fills just those, and a block's size."""
    quotients = [atom for atom in (*tile.size.terms, *tile.offset.terms) if isinstance(atom, Nonlinear)]
    moving = (atom for atom in quotients if atom is tile.size.as_atom or counter in atom.left.leaves())
    block = next((atom.right.as_constant for atom in moving if atom.kind in ("floordiv", "ceildiv")), None)
    if block is None or block < 2 or tile.stride != 1:
        return None

    count = tile.size.as_atom
    elements = Span(times_block(tile.offset, block), times_block(tile.size, block))
    if isinstance(count, Nonlinear) and count.kind == "ceildiv" and count.right == block:
        elements = Span(elements.offset, count.left)
    return None if elements == Span(tile.offset * block, tile.size * block) else (elements, block)


def contains(outer: Span, inner: Span, whole: Span) -> bool:
    """Whether `inner`, which lies in `whole`, is certain to lie in `outer`."""
    if outer in (inner, whole):
        return True
    inner = densified(inner, whole)
    return outer.stride == 1 and is_nonnegative(inner.offset - outer.offset) and is_nonnegative(outer.end - inner.end)


def hull(a: Box, b: Box, whole: Box) -> Box | None:
    """The least box around two whose bounds differ by constants, or of which one spans the whole dimension."""
    spans = []
    for first, second, full in zip(a, b, whole, strict=True):
        shift, growth = (second.offset - first.offset).as_constant, (second.end - first.end).as_constant
        if first == second or full in (first, second):
            spans.append(first if first == second else full)
        elif shift is None or growth is None or first.stride != 1 or second.stride != 1:
            return None
        else:
            spans.append(Span.between(first.offset + min(shift, 0), first.end + max(growth, 0)))
    return tuple(spans)


def volume(box: Sequence[Span]) -> int:
    """An estimate of the most elements that the box holds."""
    bounds = (upper_bound(span.size) for span in box)
    return math.prod(_UNKNOWN_SIZE if bound is None else bound for bound in bounds)


def is_inside(span: Span, whole: Span) -> bool:
    """Whether the span provably has no position outside `whole`, and a size that is not negative."""
    return span == whole or all(map(is_nonnegative, (span.offset, span.size, span.stride - ONE, whole.size - span.end)))
