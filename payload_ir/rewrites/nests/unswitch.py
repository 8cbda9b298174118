"""Cutting a loop's range where a guard, an inner bound or an element that all trips read changes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.loops.count_in_index import count_in_index
from payload_ir.rewrites.loops.ranges import opened, rounded_up, tightest, varies_in
from payload_ir.rewrites.loops.settle import settle
from payload_ir.rewrites.loops.split_loop import copy_after, divisor_of, serial_loop
from payload_ir.rewrites.loops.unroll import check_size, inline_single_trip
from payload_ir.rewrites.nests.perfect import hoist_invariants, name_of
from payload_ir.support.errors import Refusal

MAX_PIECES = 16


def unswitch(rewriter: Rewriter, op: Operation) -> None:
    """The handles hold the pieces in order. A piece of one trip gives way to its body, and an empty one goes."""
    loop = count_in_index(rewriter, serial_loop(op, "unswitch"))
    hoist_invariants(rewriter, loop.op, loop)
    if not any(_cuts(loop)):
        raise Refusal(
            f"no guard or bound inside this loop changes at a known value of `%{name_of(loop)}`",
            loop.op.location,
            help="name the loop whose counter the condition compares with what is fixed outside it",
        )
    check_size(loop, MAX_PIECES)
    pieces, pending = list[Loop](), [(loop, frozenset[Linear]())]
    while pending:
        piece, tried = pending.pop()
        settle(rewriter, piece.op)
        cut = next((each for each in _cuts(piece) if each not in tried), None)
        if cut is None or len(pieces) + len(pending) + 1 >= MAX_PIECES:
            pieces.append(piece)
        else:
            pending += [(each, tried | {cut}) for each in (_cut_off(rewriter, piece, cut), piece)]
    for piece in pieces:
        if is_nonnegative(opened(piece.span.lower) - opened(piece.span.upper)) or _is_idle(piece):
            rewriter.replace(piece.op, piece.inits)
        else:
            inline_single_trip(rewriter, piece.op)


def _is_idle(loop: Loop) -> bool:
    return not loop.body.without_terminator() and loop.yielded == loop.carried


def _conditions(loop: Loop) -> Iterator[Linear]:
    """Sums whose sign decides something inside the loop."""
    for op in list(loop.op.walk())[1:]:
        if (guard := guard_of(op)) is not None:
            yield from (choice for fact in guard.facts for choice in opened(fact).choices("min"))
        elif is_serial_loop(op) and Loop(op).counts_in_index:
            for bound, kind in zip(Loop(op).span, ("max", "min"), strict=False):
                first, *others = opened(bound).choices(kind)
                yield from (other - first for other in others)
    for gap in _meetings(loop):
        yield from (gap, gap - 1)


def _meetings(loop: Loop) -> Iterator[Linear]:
    """Sums that are 0 on the trip whose store may reach an element that every trip loads."""
    accesses = [access for access in map(access_of, loop.body) if access is not None]
    fixed = [each for each in accesses if not any(varies_in(loop.op, form) for form in each.subscripts)]
    for store, load in product(accesses, fixed):
        if store.is_write and not load.is_write and store.array.value is load.array.value:
            yield from (written - read for written, read in zip(store.subscripts, load.subscripts, strict=True))


def _cuts(loop: Loop) -> Iterator[Linear]:
    """The values inside its range from which a condition is the other way."""
    lower, upper = opened(loop.span.lower), opened(loop.span.upper)
    for fact in _conditions(loop):
        weight = fact.terms.get(loop.counter, 0)
        rest = fact - Linear.atom(loop.counter) * weight
        if weight and not varies_in(loop.op, rest):
            cut = (-rest).ceildiv(weight) if weight > 0 else rest // -weight + 1
            if not is_nonnegative(lower - cut) and not is_nonnegative(cut - upper):
                yield cut


def _cut_off(rewriter: Rewriter, loop: Loop, cut: Linear) -> Loop:
    span, copies = loop.span, copy_after(rewriter, loop)
    lower, upper, second = opened(span.lower), opened(span.upper), Loop(copies[loop.op])
    with rewriter.before(loop.op):
        loop.set_ranges(rewriter, [span._replace(upper=tightest("min", [upper, cut]))])
        start = tightest("max", [lower, rounded_up(cut, lower, divisor_of(loop))])
        second.set_ranges(rewriter, [span._replace(lower=start)])
    for old, new in copies.items():
        rewriter.succeed(old, [old, new])
    return second
