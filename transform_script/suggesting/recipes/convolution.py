"""A convolution with its channels last: register tiles of pixels by filters, which run the epilogue."""

from __future__ import annotations

import math
from typing import Self

from payload_ir.analysis.kinds import Kind
from payload_ir.analysis.loop_roles import convolution_roles
from payload_ir.core.ir import Operation
from payload_ir.core.types import byte_size
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.nodes import infix
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.recipes.product import BlockedProduct
from transform_script.suggesting.section import Section, Sizes
from transform_script.suggesting.tiles import WORTH_THREADS, even_blocks, has_wide_vectors, spread
from transform_script.suggesting.work import Work, size_in_bytes

_WEIGHTS_AHEAD = 1024  # bytes
_WINDOW_REUSE = 4  # an image that is read by several taps may come from further away


def _has_filters_last(work: Work) -> bool:
    roles = convolution_roles(work.structured) if work.kind is Kind.CONVOLUTION and work.op.results else None
    if roles is None or work.product is None or work.product.panel != 1:
        return False
    return work.product.column == work.structured.init_maps[0].positions[-1]


class Convolution(BlockedProduct):
    """Weights that fit in cache stay there, and pixels stream past. Larger ones stream past a strip of pixels."""

    rank = 35

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls.ending_in(last, free, _has_filters_last)

    @property
    def _channels(self) -> list[int]:
        """The loops that sum over the image's channels."""
        roles = convolution_roles(self.anchor.structured)
        assert roles is not None
        return roles.channels

    @property
    def _is_pointwise(self) -> bool:
        return self.anchor.depth == math.prod(self.anchor.extents[loop] for loop in self._channels)

    def write(self, section: Section) -> None:
        self.describe(section)
        target, conv = section.target, section.handle(self.anchor.op)
        height, width = self._register_tile(target)
        tile = {**dict.fromkeys(self.product.batch, 1), **self._open_tile(section, height, width)}
        streams_weights = size_in_bytes(self.panel.type) > target.l2_bytes // 2
        if streams_weights:
            self._panel_by_panel(section, tile, height, width)
        else:
            self._pixel_by_pixel(section, tile, height)
        self._pack(section, None)
        if streams_weights or self._is_pointwise:
            section.step("prefetch", conv, operand=self.product.panel if streams_weights else 0)
        if has_wide_vectors(target) and width * self.column_bytes > target.l1_bytes:
            section.step("prefetch", conv, operand=self.product.panel, ahead=_WEIGHTS_AHEAD)
        self._prefetch_for_epilogue(section, height)
        section.step("vectorize", conv, along=self.product.column)

    def _in_parallel(self, section: Section, blocks: Sizes) -> None:
        if blocks:
            is_large = self.anchor.iterations >= WORTH_THREADS
            section.tile(self.ops[-1], self.renumbered(blocks), self.fused(section), parallel=is_large)

    def _in_registers(self, section: Section, tile: Sizes) -> None:
        """The filters go innermost, whatever the layout of the epilogue's result."""
        order = list(sizes := self.renumbered(dict(sorted(tile.items()))))
        section.tile(self.ops[-1], sizes, self.fused(section), order=None if order == sorted(order) else order)

    def _pixel_by_pixel(self, section: Section, tile: Sizes, height: int) -> None:
        """All filters for a few pixels, so that the image and the result are walked in order."""
        *outer, across = self.product.rows
        if outer:
            lines = section.param("strip", 1, (n for n in (2, 4, 7) if n <= self.anchor.extents[outer[-1]]))
            self._in_parallel(section, {**dict.fromkeys(outer, 1), outer[-1]: lines})
        else:
            self._in_parallel(section, spread(self.anchor, [across], height))
        self._in_registers(section, tile)

    def _panel_by_panel(self, section: Section, tile: Sizes, height: int, width: int) -> None:
        """A few panels of filters for all pixels of a strip. One that is too deep for the cache is summed in parts."""
        work, column, room = self.anchor, self.product.column, section.target.l2_bytes // 4
        panel_bytes = width * self.column_bytes
        blocks = {**self._strip(section, height), **dict.fromkeys(self.product.batch, 1), column: tile[column]}
        if panel_bytes <= room or not self._channels or self._is_pointwise:
            fitting = max(1, room // 2 // panel_bytes)
            panels = section.param("panels", fitting, (1, 2, fitting // 2, 2 * fitting))
            self._in_parallel(section, {**blocks, column: infix(panels, "*", tile[column])})
            self._in_registers(section, tile)
            return
        self._in_parallel(section, blocks)
        channels = work.extents[self._channels[0]]
        part = even_blocks(channels, section.target.lanes(work.element), channels * room // panel_bytes)
        terms = section.param("terms", part, (part // 4, part // 2, min(2 * part, channels)))
        section.tile(work.op, {self._channels[0]: terms})
        section.tile(work.op, {loop: tile[loop] for loop in self.product.rows})

    def _strip(self, section: Section, height: int) -> Sizes:
        """As many whole lines, or whole images, as stay in cache."""
        work, rows = self.anchor, self.product.rows
        pixels = math.prod(work.extents[loop] for loop in rows)
        room = section.target.l2_bytes // 2 * (1 if self._is_pointwise else _WINDOW_REUSE)
        fitting = max(1, room * pixels // max(1, size_in_bytes(work.structured.inputs[0].type)))
        strip: dict[int, int | t.Expression] = {}
        for loop in rows:
            extent = work.extents[loop]
            if fitting >= pixels:
                break
            pixels //= extent
            size = even_blocks(extent, height if loop == rows[-1] else 1, fitting // pixels)
            choices = (size // 2, min(2 * size, extent), extent)
            strip[loop] = section.param("strip", size, choices) if fitting >= pixels else size
        return strip

    def _prefetch_for_epilogue(self, section: Section, height: int) -> None:
        """The next tile of a residual and of the result, where a tile's sums are too short to hide their misses."""
        if self.epilogue is None or not self._is_pointwise:
            return
        work, epilogue = self.anchor, self.epilogue.structured
        ahead = height * work.extents[self.product.column] * byte_size(work.element)
        in_step = epilogue.maps[epilogue.op.operands.index(work.op.result)]
        for position, (value, map) in enumerate(zip(epilogue.op.operands, epilogue.maps, strict=True)):
            if map == in_step and value.op is not work.op and size_in_bytes(value.type) > section.target.l2_bytes // 2:
                section.step("prefetch", section.handle(epilogue.op), operand=position, ahead=ahead)
