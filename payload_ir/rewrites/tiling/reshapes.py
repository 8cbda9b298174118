"""Tiles of the ops that compute nothing: reshapes, slices and empty tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.analysis.footprints import divides
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.reshapes import expand_shape
from payload_ir.builders.slices import extract_slice
from payload_ir.core.ir import Value
from payload_ir.interfaces.boxes import ONE, ZERO, Box, Span, Subarray, box_within, shape_of, whole_box
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.rewrites.tiling.tileable import TILERS, Given, Tile, Tiler, clone_onto


def _flattened(spans: Sequence[Span], whole: Sequence[Span]) -> Span:
    """A contiguous box of several dimensions, as a span of their product."""
    offset = ZERO
    for span, full in zip(spans, whole, strict=True):
        offset = offset * full.size + span.offset
    return Span(offset, math.prod((span.size for span in spans), start=ONE))


def _contiguous(spans: Sequence[Span], whole: Sequence[Span]) -> list[Span]:
    """The least box around this one that is contiguous in row-major order."""
    wide = next((position for position, span in enumerate(spans) if span.size != 1), len(spans))
    return [*spans[: wide + 1], *whole[wide + 1 :]]


def _unflattened(span: Span, whole: Sequence[Span]) -> tuple[list[Span], Span]:
    """A contiguous box of several dimensions around a span of their product, and where the span lies in it."""
    spans: list[Span] = []
    offset, size = span.offset, span.size
    for position in range(len(whole)):
        rest = list(whole[position + 1 :])
        row = math.prod((full.size for full in rest), start=ONE)
        if whole[position].size == 1:
            spans.append(whole[position])
        elif Span(offset, size) == Span(ZERO, whole[position].size * row):
            return [*spans, *whole[position:]], Span(ZERO, size)
        elif divides(row, offset) and divides(row, size):
            return [*spans, Span(offset // row, size // row), *rest], Span(ZERO, size)
        elif not row.as_constant:  # it may be 0 at run time, which nothing can be divided by
            return [*spans, *whole[position:]], Span(offset, size)
        elif divides(size, row) and divides(size, offset):  # it stays within one row
            spans.append(Span(offset // row, ONE))
            offset %= row
        else:
            return [*spans, Span(offset // row, (offset % row + size).ceildiv(row)), *rest], Span(offset % row, size)
    return spans, Span(ZERO, size)


@TILERS.of("tensor.expand_shape")
class ExpandTiler(Tiler):
    computes = False

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        op, whole = self.op, self.domain()
        around, flat = list(domain), []
        for group, source in zip(reassociation_of(op), whole_box(op.operand("src")), strict=True):
            part = slice(group[0], group[-1] + 1)
            around[part] = _contiguous(domain[part], whole[part])
            is_whole = around[part] == list(whole[part]) and None in shape_of(whole[part]) and bool(source.size.terms)
            flat.append(source if is_whole else _flattened(around[part], whole[part]))
        source_tile = builder.extract(op.operand("src"), tuple(flat))
        sizes = [builder.index(span.size) for span in around]
        expanded = expand_shape(builder.rewriter, source_tile, reassociation_of(op), sizes)
        return _tile(expanded, builder.extract(expanded, box_within(domain, tuple(around))))


@TILERS.of("tensor.collapse_shape")
class CollapseTiler(Tiler):
    computes = False

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        op, whole = self.op, whole_box(self.op.operand("src"))
        box, collapsed, kept = list(whole), [], []
        for group, span in zip(reassociation_of(op), domain, strict=True):
            part = slice(group[0], group[-1] + 1)
            box[part], wanted = _unflattened(span, whole[part])
            collapsed.append(_flattened(box[part], whole[part]))
            kept.append(wanted)
        source = builder.extract(op.operand("src"), tuple(box))
        tile = clone_onto(builder.rewriter, op, {0: source}, [op.result.shaped.with_shape(shape_of(tuple(collapsed)))])
        return Tile(tile, [builder.extract(tile.result, tuple(kept))])


@TILERS.of("tensor.extract_slice")
class SliceTiler(Tiler):
    computes = False

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        subarray = Subarray.whole(self.op.operand("source")).through(self.op).part(domain)
        part = extract_slice(builder.rewriter, subarray.root, builder.slice(subarray.box), subarray.dropped)
        return _tile(part, part)


@TILERS.of("tensor.empty")
class EmptyTiler(Tiler):
    computes = False

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        empty = builder.empty(self.op.result, domain)
        return _tile(empty, empty)


def _tile(made: Value, wanted: Value) -> Tile:
    assert made.op is not None
    return Tile(made.op, [wanted])
