"""While loops read one tile again and again, the next is fetched from memory, a little on each trip.

for j: for i: for k: read b[j, k]   ->   for j: for i: for k: prefetch b[j + 1, (i * K + k) / I]; read b[j, k]

A prefetch at a fixed distance would ask for the whole tile during the first pass, faster than memory can give it.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from payload_ir.analysis.bounds import upper_bound
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, I32, byte_size
from payload_ir.interfaces.boxes import ONE, Span, Subarray, form_of
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.transfers import Transfer
from payload_ir.rewrites.vectorize.hints import CACHE_LINE, PREFETCH_NEXT
from payload_ir.symbolic.indices import as_value

_LONGEST_TILE = 1 << 16  # a looser bound on trips comes from their type
_INTO_L2 = {"isWrite": IntegerAttr(0, I1), "localityHint": IntegerAttr(2, I32), "isDataCache": IntegerAttr(1, I1)}


def prefetch_next_tiles(rewriter: Rewriter, module: Operation) -> None:
    """The reads of one buffer in one block, as of an unrolled loop, share their prefetches."""
    groups: dict[object, list[Transfer]] = {}
    for op in module.walk():
        if PREFETCH_NEXT in op.attributes and op.results:
            groups.setdefault((op.block, Subarray.behind(Transfer(op).base).root), []).append(Transfer(op))
    for reads in groups.values():
        _prefetch_next(rewriter, reads[0], sum(read.vector.shaped.count for read in reads))


def _prefetch_next(rewriter: Rewriter, read: Transfer, elements: int) -> None:
    """`elements` are read on each trip. From the inside, loops sweep the tile, may repeat that, then move on."""
    corner = Subarray.behind(read.base).part(tuple(Span(offset, ONE) for offset in read.offsets))
    subscripts = [span.offset for span in corner.box]
    moving = {leaf for subscript in subscripts for leaf in subscript.leaves()}
    loops = [Loop(op) for op in read.op.ancestors() if is_loop(op)]
    serial = list(takewhile(lambda loop: not loop.is_parallel, loops))
    sweep = list(takewhile(lambda loop: loop.counter in moving, serial))
    repeats = list(takewhile(lambda loop: loop.counter not in moving, serial[len(sweep) :]))
    onward = [
        (counter, span)
        for loop in loops[len(sweep) + len(repeats) :]
        for counter, span in reversed(list(zip(loop.counters, loop.ranges, strict=True)))
        if counter in moving
    ]
    if not sweep or not onward:
        return
    for loop in sweep:
        subscripts = _with(subscripts, loop.counter, form_of(loop.span.lower))
    counter, span = onward[0]
    *outer, last = _with(subscripts, counter, Linear.atom(counter) + form_of(span.step))

    trip, passes = Linear(), ONE
    for loop in reversed([*sweep, *repeats]):
        own = (Linear.atom(loop.counter) - form_of(loop.span.lower)) // form_of(loop.span.step)
        trip = trip * _most_trips(loop) + own
        passes *= _most_trips(loop) if loop in repeats else 1
    pace, line = Linear(elements).ceildiv(passes), max(1, CACHE_LINE // byte_size(read.vector.shaped.element))
    with rewriter.before(read.op):
        builder = BoxBuilder(rewriter)
        for further in range(0, pace.as_constant or 1, line):
            indices = [as_value(rewriter, builder.index(form)) for form in (*outer, last + trip * pace + further)]
            rewriter.create("memref.prefetch", [corner.root, *indices], attributes=_INTO_L2)


def _with(forms: Sequence[Linear], counter: Value, replacement: Linear) -> list[Linear]:
    return [form.substitute(lambda leaf: replacement if leaf is counter else Linear.atom(leaf)) for form in forms]


def _most_trips(loop: Loop) -> Linear:
    """At least 1, and a number if the loop is over a tile."""
    trips = loop.span.trips
    most = upper_bound(trips)
    return Linear(max(1, most)) if most is not None and most <= _LONGEST_TILE else trips.combine("max", 1)
