"""Where in a nest each tile of a producer is computed, and which reads share one."""

from __future__ import annotations

import enum
from collections.abc import Sequence

from attrs import frozen

from payload_ir.analysis.footprints import (
    always_runs,
    contains,
    densified,
    hull,
    is_fixed_before,
    is_inside,
    swept,
    volume,
)
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import Box, Span, whole_box
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.rewrites.fusion.motion import hoist
from payload_ir.rewrites.fusion.reads import Read
from payload_ir.rewrites.tiling import Tiler
from payload_ir.rewrites.tiling.layouts import clamp

_SLACK = 1.125  # two tiles of a pad that differ by a row would each compute its source


class Level(enum.Enum):
    TOP = enum.auto()  # once per trip of the nest's outermost loop
    SLICE = enum.auto()  # where the slice is taken
    FIXED = enum.auto()  # as far out as the tile stays the same; only in loops that `tile` has just made


@frozen
class Site:
    """The producer's `domain` is computed just before `anchor`, and serves these reads."""

    anchor: Operation
    domain: Box
    reads: tuple[Read, ...]


def site_of(rewriter: Rewriter, tiler: Tiler, read: Read, top: Operation, level: Level) -> Site:
    subarray = read.view.subarray
    anchors = [read.place]  # then the loops around it, short of `top`. Nothing moves out from under a guard.
    while level is not Level.SLICE and (parent := anchors[-1].parent) and parent is not top and is_loop(parent):
        anchors.append(parent)
    if level is Level.TOP:
        box = _read_during(rewriter, subarray.box, anchors[1:], whole_box(subarray.root))
        return Site(anchors[-1], tiler.domain_for(subarray.root.position, box), (read,))
    domain = tiler.domain_for(subarray.root.position, subarray.box)
    fixed = (anchor for anchor in reversed(anchors) if is_fixed_before(domain, anchor))
    return Site(read.place if read.view.slot else next(fixed, read.place), domain, (read,))


def _read_during(rewriter: Rewriter, box: Box, loops: Sequence[Operation], whole: Box) -> Box:
    """A box within `whole` that holds all that `box` is during these loops, innermost first."""
    runs = all(always_runs(Loop(loop)) for loop in loops)  # a slice that is never taken need not be in bounds
    spans = list(swept(box, map(Loop, loops), whole))
    for position, (span, full) in enumerate(zip(spans, whole, strict=True)):
        if not (runs and span == box[position]) and not is_inside(span, full):
            span = densified(span, full)
            hoist(rewriter, [span], loops[-1])
            with rewriter.before(loops[-1]):
                spans[position] = clamped(BoxBuilder(rewriter), span, full)
    return tuple(spans)


def clamped(builder: BoxBuilder, span: Span, whole: Span) -> Span:
    """A dense span inside `whole` that holds all of `span` that is."""
    span = densified(span, whole)
    start = clamp(builder, span.offset, whole.size)
    return Span(start, clamp(builder, span.end - start, whole.size - start))


def merge_sites(sites: Sequence[Site], whole: Box) -> list[Site]:
    """Let reads share a tile wherever that computes hardly more than they would apart."""
    merged: list[Site] = []
    for site in sorted(sites, key=lambda site: len(list(site.anchor.ancestors()))):
        position = 0
        while position < len(merged):
            if both := _shared(merged[position], site, whole) or _shared(site, merged[position], whole):
                del merged[position]
                site, position = both, 0
            else:
                position += 1
        merged.append(site)
    return merged


def _shared(outer: Site, inner: Site, whole: Box) -> Site | None:
    """One site in the block of `outer` that serves both."""
    assert outer.anchor.block is not None
    other = inner.anchor.ancestor_in(outer.anchor.block)
    if other is None:
        return None
    domain: Box | None = outer.domain
    if not all(map(contains, outer.domain, inner.domain, whole)):
        domain = hull(outer.domain, inner.domain, whole) if other is inner.anchor else None
        if domain is None or volume(domain) > _SLACK * (volume(outer.domain) + volume(inner.domain)):
            return None
    anchor = other if other.is_before(outer.anchor) else outer.anchor
    return (
        Site(anchor, domain, outer.reads + inner.reads)
        if domain is not None and is_fixed_before(domain, anchor)
        else None
    )
