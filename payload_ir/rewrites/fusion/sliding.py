"""Keeping the rows of a producer that the next trip reads again, so that each is computed once.

    for i: f(g(i), g(i + 1), g(i + 2))   ->   for i: if i == 0: kept[0:2] = g(0:2)
                                                     kept[(i + 2) % 3] = new = g(i + 2)
                                                     f(kept[i % 3], kept[(i + 1) % 3], new)

A "row" is a step along whichever dimension the loop moves.
"""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve, frozen

from payload_ir.analysis.bounds import is_nonnegative, upper_bound
from payload_ir.analysis.footprints import hull, is_fixed_before, tiled_by
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.loops import build_if, compare
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import byte_size
from payload_ir.interfaces.boxes import ONE, ZERO, Box, Span, Subarray, box_within, form_of
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.fusion.motion import hoist
from payload_ir.rewrites.fusion.placement import Site, merge_sites
from payload_ir.rewrites.fusion.reads import Read, View
from payload_ir.rewrites.tiling import Tiler
from payload_ir.symbolic.indices import same_index

_LINE_BYTES = 64  # long rows are stored a whole number of cache lines apart, so that their vectors are aligned
_LONG_ROW = 4  # lines


@frozen
class Window:
    """A box that moves `pitch` rows along `axis` on each trip, and so has `kept` rows of the trip before."""

    box: Box
    axis: int
    pitch: int
    kept: int
    start: Linear
    """Its first row on the first trip."""

    @staticmethod
    def of(box: Box, loop: Loop) -> Window | None:
        moving = [axis for axis, span in enumerate(box) if not is_fixed_before([span], loop.op)]
        if len(moving) != 1:
            return None
        rows = box[moving[0]]
        pitch = (form_of(loop.span.step) * rows.offset.terms.get(loop.counter, 0)).as_constant
        most = upper_bound(rows.size)
        if pitch is None or most is None or not 0 < pitch < most or rows.stride != 1:
            return None
        start = rows.offset - (Linear.atom(loop.counter) - form_of(loop.span.lower)) * rows.offset.terms[loop.counter]
        window = Window(box, moving[0], pitch, most - pitch, start)
        # The new rows of each trip must begin where those of the last one ended.
        follows_on = is_nonnegative(rows.size - window.kept) and tiled_by(loop, window.new) is not None
        return window if follows_on and is_fixed_before([start], loop.op) else None

    @property
    def rows(self) -> Span:
        return self.box[self.axis]

    @property
    def first(self) -> Box:
        """What the first trip needs beside its new rows."""
        return _with(self.box, self.axis, Span(self.start, Linear(self.kept)))

    @property
    def new(self) -> Box:
        return _with(self.box, self.axis, Span.between(self.rows.offset + self.kept, self.rows.end))

    @property
    def lap(self) -> int:
        """The rows that it moves on in its storage before the kept ones go back to the top, clear of where they are."""
        return self.pitch if self.kept <= self.pitch else 2 * -(-self.kept // self.pitch) * self.pitch

    def stored(self, row: Linear | int, count: Linear | int) -> Box:
        """Some rows of the tensor that holds it."""
        return _with(box_within(self.box, self.box), self.axis, Span(ZERO + row, ZERO + count))


def _with(box: Box, axis: int, span: Span) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def _in_each_trip(sites: Sequence[Site], loop: Loop) -> list[Site]:
    return [s for s in sites if s.anchor.block is loop.body and not any(read.view.slot for read in s.reads)]


def sliding_domain(tiler: Tiler, sites: Sequence[Site], loop: Loop) -> Box | None:
    """The iterations that `slide` would have done by the end of a trip, for that trip."""
    own = _in_each_trip(sites, loop)
    domain = own[0].domain if own and tiler.computes and loop.counts_in_index else None
    for site in own[1:]:
        domain = domain and hull(domain, site.domain, tiler.domain())
    return domain


def slide(rewriter: Rewriter, tiler: Tiler, sites: Sequence[Site], loop: Loop) -> list[Site] | None:
    """Serve the reads of every trip from rows that the loop carries. None if the trips' tiles do not overlap.

    Returns the sites that are left to compute: the new rows, the first trip's others, and what cannot slide.
    """
    own, domain = _in_each_trip(sites, loop), sliding_domain(tiler, sites, loop)
    if not domain or (iterations := Window.of(domain, loop)) is None:
        return None
    anchor = min((site.anchor for site in own), key=lambda op: op.order)
    reads: dict[Value, list[Read]] = {}
    for read in (read for site in own for read in site.reads):
        reads.setdefault(read.view.subarray.root, []).append(read)
    windows = {result: window for result in reads if (window := _window_of(tiler, result, iterations, loop))}
    if len(windows) < len(reads) or not is_fixed_before(domain, anchor):
        return None
    branch = _first_trip(rewriter, loop, anchor)
    hoist(rewriter, [*iterations.first, *(span for window in windows.values() for span in window.first)], loop.op)
    hoist(rewriter, domain, anchor)
    firsts, news = zip(
        *(_keep(rewriter, tiler, loop, branch, anchor, windows[result], reads[result]) for result in reads), strict=True
    )
    others = [Site(firsts[0].place, iterations.first, firsts), *(site for site in sites if site not in own)]
    return [Site(news[0].place, iterations.new, news), *merge_sites(others, tiler.domain())]


def _window_of(tiler: Tiler, result: Value, iterations: Window, loop: Loop) -> Window | None:
    """The part of a result that these iterations write, if its rows are theirs."""
    window = Window.of(tiler.result_box(result.position, iterations.box), loop)
    parts = tuple(tiler.result_box(result.position, part) for part in (iterations.first, iterations.new))
    return window if window and parts == (window.first, window.new) else None


def _first_trip(rewriter: Rewriter, loop: Loop, anchor: Operation) -> Operation:
    """An `scf.if` before `anchor` that tells the first trip from the others. Stages share one, and so their tiles."""
    tests = (op for op in loop.counter.users if op.name == "arith.cmpi" and predicate_of(op) == "eq")
    firsts = (test for test in tests if all(map(same_index, test.operands, (loop.counter, loop.span.lower))))
    for op in (user for test in firsts for user in test.result.users):
        if op.name == "scf.if" and op.results and op.block is loop.body and op.is_before(anchor):
            return op
    with rewriter.at_start(loop.body):
        is_first = compare(rewriter, "eq", loop.counter, loop.span.lower)
    assert is_first.op is not None
    with rewriter.after(is_first.op):
        build_if(rewriter, is_first, list, list)
    return next(iter(is_first.users))


def _keep(
    rewriter: Rewriter,
    tiler: Tiler,
    loop: Loop,
    branch: Operation,
    anchor: Operation,
    window: Window,
    reads: Sequence[Read],
) -> tuple[Read, Read]:
    """Carry one result's window, and give it to its reads. Returns the reads of the first rows and of the new ones.

    If rows are read one at a time, they go round a ring and none is copied. Otherwise the window moves down
    its storage, and the kept rows are copied to the top after each lap.
    """
    result, axis = reads[0].view.subarray.root, window.axis
    parts = [box_within(read.view.subarray.box, window.box) for read in reads]
    is_ring = window.rows.size == window.kept + window.pitch == window.kept + 1
    is_ring &= all(part[axis].size == 1 and not part[axis].offset.terms for part in parts)
    spare = 0 if is_ring else window.lap - window.pitch

    def place_of(row: Linear | int) -> Linear:
        moved = window.rows.offset - window.start
        return (moved + row) % (window.kept + 1) if is_ring else (moved % window.lap if spare else ZERO) + row

    with rewriter.before(loop.op):
        carried, _ = loop.carry(rewriter, _storage(BoxBuilder(rewriter), result, window, spare))
    first, before = _start_trip(rewriter, branch, result, carried, window, None if is_ring else place_of(0))
    slot = window.stored(place_of(window.kept), window.new[axis].size)
    with rewriter.before(anchor):
        new = _slice(rewriter, result, window.new)
    with rewriter.before(loop.body.terminator if is_ring else anchor):
        after = insert_slice(rewriter, new, before, BoxBuilder(rewriter).slice(slot))
    loop.set_yielded(rewriter, [*loop.yielded[:-1], after])
    for read, part in zip(reads, parts, strict=True):
        source, row = after, part[axis].offset
        if is_ring:
            source, row = (new, ZERO) if row == window.kept else (before, place_of(row))
            part = _with(part, axis, Span(row, ONE))
        else:
            part = _with(part, axis, evolve(part[axis], offset=place_of(row)))
        with rewriter.before(read.place):
            seen = BoxBuilder(rewriter).extract(source, part, read.view.subarray.dropped)
            seen = cast(rewriter, seen, read.view.value.type)
        for use in read.uses:
            rewriter.set_operand(use.op, use.position, seen)
    in_place = Subarray(before, slot) if tiler.overwrites(result.position) else None
    return _read_of(first, Subarray(result, window.first)), _read_of(new, Subarray(result, window.new), in_place)


def _storage(builder: BoxBuilder, like: Value, window: Window, spare: int) -> Value:
    """For the window at its largest, and spare rows. The sizes of a loop that never runs may be negative."""
    sizes = [builder.maximum(span.size, ZERO) if (most := upper_bound(span.size)) is None else Linear(max(most, 0))
             for span in window.box]  # fmt: skip
    sizes[window.axis] += spare
    line = max(1, _LINE_BYTES // byte_size(like.shaped.element))
    if (sizes[-1].as_constant or 0) >= _LONG_ROW * line:
        sizes[-1] = sizes[-1].ceildiv(Linear(line)) * line
    return builder.empty(like, tuple(Span(ZERO, size) for size in sizes))


def _start_trip(
    rewriter: Rewriter, branch: Operation, result: Value, carried: Value, window: Window, top: Linear | None
) -> tuple[Value, Value]:
    """Have the branch yield the carried tensor with the kept rows in it. Returns the first trip's rows, and that.

    `top` is where the window starts in it, unless it is a ring.
    """
    on_first, on_later = (region.blocks[0].terminator for region in branch.regions)

    def at_top(rows: Value) -> Value:
        return insert_slice(rewriter, rows, carried, BoxBuilder(rewriter).slice(window.stored(0, window.kept)))

    def rewound() -> Value:
        return at_top(_slice(rewriter, carried, window.stored(window.lap, window.kept)))

    def rewound_at_the_top(row: Linear) -> Value:
        is_at_top = compare(rewriter, "eq", BoxBuilder(rewriter).index(row), 0)
        return build_if(rewriter, is_at_top, lambda: [rewound()], lambda: [carried])[0]

    with rewriter.before(on_first):
        first = _slice(rewriter, result, window.first)
        rewriter.set_operands(on_first, [*on_first.operands, at_top(first)])
    with rewriter.before(on_later):
        later = carried if top is None else rewound() if top == 0 else rewound_at_the_top(top)
        rewriter.set_operands(on_later, [*on_later.operands, later])
    return first, rewriter.add_result(branch, carried.type)


def _slice(rewriter: Rewriter, whole: Value, box: Box) -> Value:
    return extract_slice(rewriter, whole, BoxBuilder(rewriter).slice(box))


def _read_of(part: Value, subarray: Subarray, slot: Subarray | None = None) -> Read:
    assert part.op is not None
    return Read(View(part, subarray, True, slot), list(part.uses), part.op)
