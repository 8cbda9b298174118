"""Tiles of the Winograd transforms. Their loops are the dimensions of the filter, or else of the transformed image."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from payload_ir.analysis.footprints import densified
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.dialects.linalg.winograd import FILTER, INPUT, OUTPUT, axes_of
from payload_ir.interfaces.boxes import Box, Span, whole_box
from payload_ir.rewrites.tiling.tileable import TILERS, Given, Tile, Tiler, clone_onto


class WinogradTiler(Tiler):
    whole_loops = (0, 1)

    def source_box(self, domain: Box) -> Box:
        return domain

    def check_loops(self, tiled: Sequence[int], unit: Collection[int], parallel: bool) -> None:
        if cut := [loop for loop in tiled if loop in self.whole_loops]:
            raise self.refuse(f"mixes all positions along loop {cut[0]}", "give that loop size 0")

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        source = given.get(0) or builder.extract(self.op.operand("source"), self.source_box(domain))
        destination = self.destination_tile(builder, 0, self.result_box(0, domain), given)
        tile = clone_onto(builder.rewriter, self.op, {0: source, 1: destination}, [destination.type])
        return Tile(tile, tile.results)

    def image_box(self, domain: Box, with_halo: bool) -> Box:
        _, _, *tiles, batch, channels = domain
        spans = (
            Span(span.offset * axis.tile, span.size * axis.tile + (axis.window - 1) * with_halo)
            for span, axis in zip(tiles, axes_of(self.op), strict=True)
        )
        return (batch, *spans, channels)


@TILERS.of(FILTER)
class FilterTiler(WinogradTiler):
    whole_loops = (1, 2)

    def domain(self) -> Box:
        return whole_box(self.op.operand("source"))

    def result_box(self, result: int, domain: Box) -> Box:
        return (*whole_box(self.op.result)[:2], domain[3], domain[0])

    def domain_for(self, result: int, box: Box) -> Box:
        return super().domain_for(result, (box[3], *self.domain()[1:3], box[2]))


@TILERS.of(INPUT)
class InputTiler(WinogradTiler):
    def domain(self) -> Box:
        return whole_box(self.op.operand("output"))

    def source_box(self, domain: Box) -> Box:
        return self.image_box(domain, with_halo=True)

    def domain_for(self, result: int, box: Box) -> Box:
        return super().domain_for(result, (*self.domain()[:2], *box[2:]))


@TILERS.of(OUTPUT)
class OutputTiler(WinogradTiler):
    def domain(self) -> Box:
        return whole_box(self.op.operand("source"))

    def result_box(self, result: int, domain: Box) -> Box:
        return self.image_box(domain, with_halo=False)

    def domain_for(self, result: int, box: Box) -> Box:
        batch, *pixels, channels = map(densified, box, whole_box(self.op.operand("output")))
        pairs = zip(pixels, axes_of(self.op), strict=True)
        tiles = (Span.between(span.offset // axis.tile, span.end.ceildiv(axis.tile)) for span, axis in pairs)
        return (*self.domain()[:2], *tiles, batch, channels)

    def overwrites(self, result: int) -> bool:
        return False
