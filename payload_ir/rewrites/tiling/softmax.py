"""Tiles of `linalg.softmax`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.attributes import IntegerAttr
from payload_ir.interfaces.boxes import Box, whole_box
from payload_ir.rewrites.tiling.tileable import TILERS, Given, Tile, Tiler, clone_onto


@TILERS.of("linalg.softmax")
class SoftmaxTiler(Tiler):
    @property
    def _axis(self) -> int:
        return self.op.attribute("dimension", IntegerAttr).value

    def domain(self) -> Box:
        return whole_box(self.op.operand("output"))

    def domain_for(self, result: int, box: Box) -> Box:
        return (*box[: self._axis], self.domain()[self._axis], *box[self._axis + 1 :])

    def domain_reading(self, builder: BoxBuilder, operand: int, box: Box) -> Box | None:
        is_whole = box[self._axis] == whole_box(self.op.operands[operand])[self._axis]
        return self.domain_for(0, box) if is_whole else None

    def check_loops(self, tiled: Sequence[int], unit: Collection[int], parallel: bool) -> None:
        self.check_buffers()
        if self._axis in tiled:
            raise self.refuse(
                f"normalises along dimension {self._axis}, so a tile needs all of it",
                "give that dimension size 0, or `decompose` the op first",
            )

    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        source = given.get(0) or builder.extract(self.op.operand("input"), domain)
        destination = self.destination_tile(builder, 0, domain, given)
        types = [destination.type for _ in self.op.results]
        tile = clone_onto(builder.rewriter, self.op, {0: source, 1: destination}, types)
        return Tile(tile, tile.results)
