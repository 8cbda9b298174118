"""Tiles of the ops that pad, pack and unpack."""

from __future__ import annotations

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.footprints import divides, minimum_of, times_block
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.tensors import cast
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.interfaces.boxes import ZERO, Box, Span, box_within, form_of, shape_of, whole_box
from payload_ir.interfaces.packing import Packing, packed_side, plain_side
from payload_ir.interfaces.padding import Pad
from payload_ir.rewrites.tiling.tileable import TILERS, Given, Tile, Tiler, clone_onto
from payload_ir.symbolic.indices import as_value, split_mixed


def clamp(builder: BoxBuilder, form: Linear, limit: Linear) -> Linear:
    """`form`, kept between 0 and `limit`."""
    if is_nonnegative(-form):
        return ZERO
    fits = is_nonnegative(limit - form)
    if not is_nonnegative(form):
        form = builder.maximum(form, ZERO)
    return form if fits else builder.minimum(form, limit)


@TILERS.of("tensor.pad")
class PadTiler(Tiler):
    """A tile is a smaller pad of the source elements that fall in it, which may be none."""

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        op, rewriter = self.op, builder.rewriter
        inside, lows, highs = [], [], []
        for span, full, source, *amounts in zip(
            domain, self.domain(), whole_box(op.operand("source")), Pad(op).low, Pad(op).high, strict=True
        ):
            low, high = map(form_of, amounts)
            if low == 0 and high == 0:
                source = span
            elif span != full:
                source = Span.between(*(clamp(builder, at - low, source.size) for at in (span.offset, span.end)))
                low = clamp(builder, low - span.offset, span.size)
                high = span.size - source.size - low
            inside.append(source)
            lows.append(builder.index(low))
            highs.append(builder.index(high))
        part = builder.extract(op.operand("source"), tuple(inside))
        tile = clone_onto(rewriter, op, {0: part}, [op.result.shaped.with_shape(shape_of(domain))])
        for side, indices in (("low", lows), ("high", highs)):
            static, dynamic = split_mixed(indices)
            rewriter.set_attribute(tile, f"static_{side}", static)
            rewriter.set_operands(tile, {side: dynamic})
        for index, span in zip(tile.body.arguments, domain, strict=True):
            if uses := set(index.uses):
                with rewriter.at_start(tile.body):
                    position = as_value(rewriter, BoxBuilder(rewriter).index(span.offset + Linear.atom(index)))
                rewriter.replace_uses(index, position, uses.__contains__)
        return Tile(tile, tile.results)


class _BlockedTiler(Tiler):
    """Pack and unpack: dimension `outer[i]` of the plain tensor is cut into the blocks of packed dimension `i`."""

    def __init__(self, op: Operation) -> None:
        super().__init__(op)
        packing = Packing.of(op)
        self.plain, self.packed = whole_box(plain_side(op)), whole_box(packed_side(op))
        self.outer = packing.order
        self.blocks = [form_of(packing.tile_of(dimension)) for dimension in range(len(self.plain))]
        self.inner = self.packed[len(self.plain) :]

    def _fit(self, builder: BoxBuilder, packed: Value) -> Value:
        """A slice may know a block's size where the op's own operand does not, and the two must agree."""
        original = packed_side(self.op).shaped
        shape = packed.shaped.shape[: len(self.plain)] + original.shape[len(self.plain) :]
        return cast(builder.rewriter, packed, packed.shaped.with_shape(shape))

    def _clone(self, builder: BoxBuilder, source: Value, destination: Value) -> Operation:
        return clone_onto(builder.rewriter, self.op, {0: source, 1: destination}, [destination.type])


@TILERS.of("linalg.pack")
class PackTiler(_BlockedTiler):
    """Its loops run over blocks."""

    def domain(self) -> Box:
        return self.packed[: len(self.plain)]

    def result_box(self, result: int, domain: Box) -> Box:
        return domain + self.inner

    def domain_reading(self, builder: BoxBuilder, operand: int, box: Box) -> Box | None:
        domain = []
        for dimension, full in zip(self.outer, self.domain(), strict=True):
            span, block = box[dimension], self.blocks[dimension]
            if span == self.plain[dimension]:
                domain.append(full)
            elif span.stride == 1 and divides(block, span.offset):  # so only the last tile can end inside a block
                domain.append(Span(span.offset // block, span.size.ceildiv(block)))
            else:
                return None
        return tuple(domain) if operand == 0 else None

    def _source_box(self, builder: BoxBuilder, domain: Box) -> Box:
        box = list(self.plain)
        for dimension, span, full in zip(self.outer, domain, self.domain(), strict=True):
            if span != full:
                block = self.blocks[dimension]
                offset, size = span.offset * block, span.size * block
                left = self.plain[dimension].size - offset
                if block != 1 and self.op.group("padding_value") and not is_nonnegative(left - size):
                    size = builder.minimum(size, left)
                box[dimension] = Span(offset, size)
        return tuple(box)

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        source = given.get(0) or builder.extract(self.op.operand("source"), self._source_box(builder, domain))
        destination = self._fit(builder, self.destination_tile(builder, 0, domain + self.inner, given))
        tile = self._clone(builder, source, destination)
        return Tile(tile, tile.results)


@TILERS.of("linalg.unpack")
class UnpackTiler(_BlockedTiler):
    """A tile that starts inside a block unpacks the blocks around it, and keeps its own part."""

    def domain_reading(self, builder: BoxBuilder, operand: int, box: Box) -> Box | None:
        domain = list(self.plain)
        for dimension, span, full in zip(self.outer, box, self.packed, strict=False):
            if span != full:
                if span.stride != 1:
                    return None
                domain[dimension] = self._unpacked_span(builder, dimension, span, full)
        return tuple(domain) if operand == 0 and box[len(self.plain) :] == self.inner else None

    def _unpacked_span(self, builder: BoxBuilder, dimension: int, blocks: Span, all_blocks: Span) -> Span:
        """Where these blocks go. The very last may be part padding."""
        block, extent = self.blocks[dimension], self.plain[dimension].size
        offset = times_block(blocks.offset, block)
        if block == 1 or divides(block, extent):
            return Span(offset, blocks.size * block)
        sizes = [  # a limit that only marks the last block gives way to the exact end, so that later steps see it
            count * block
            for count in minimum_of(blocks.size)
            if blocks.offset + count != all_blocks.size and not is_nonnegative(offset + count * block - extent)
        ]
        return Span(offset, builder.minimum(*sizes, extent - offset))

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        blocks, around = [], list(domain)
        for dimension, full in zip(self.outer, self.packed, strict=False):
            span, block = domain[dimension], self.blocks[dimension]
            if span == self.plain[dimension]:
                blocks.append(full)
            elif divides(block, span.offset):
                blocks.append(Span(span.offset // block, span.size.ceildiv(block)))
            else:
                blocks.append(Span(span.offset // block, (span.offset % block + span.size).ceildiv(block)))
                around[dimension] = Span(blocks[-1].offset * block, blocks[-1].size * block)
        source = self._fit(builder, given.get(0) or builder.extract(self.op.operand("source"), (*blocks, *self.inner)))
        if tuple(around) == domain:
            tile = self._clone(builder, source, self.destination_tile(builder, 0, domain, given))
            return Tile(tile, tile.results)
        tile = self._clone(builder, source, builder.empty(self.op.result, tuple(around)))
        return Tile(tile, [builder.extract(tile.result, box_within(domain, tuple(around)))])
