"""A contraction or a convolution: parallel cache blocks, register tiles that run the epilogue, and a packed operand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from payload_ir.analysis.constant_data import is_constant
from payload_ir.analysis.kinds import Kind
from payload_ir.analysis.widenings import widening_of
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import byte_size, element_of
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import WithEpilogue, producer
from transform_script.suggesting.nodes import call, infix, item
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.section import Section, Sizes
from transform_script.suggesting.tiles import (
    PARALLEL_BLOCKS,
    WORTH_THREADS,
    even_blocks,
    has_wide_vectors,
    lanes_for,
    panel_bytes,
    register_tile,
    spread,
)
from transform_script.suggesting.work import Product, size_in_bytes

_WORTH_PACKING, _WORTH_GATHERING, _WORTH_TRANSPOSING = 8, 12, 24  # rows that share each element of the panel
_WORTH_PACKING_BOTH = 96  # columns that share each element of the other operand
_PANEL_AHEAD = 1024  # bytes
_STREAMS = 8  # rows of a panel that are read side by side


class BlockedProduct(WithEpilogue):
    rank = 40

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls.ending_in(last, free, lambda work: work.product is not None)

    @property
    def product(self) -> Product:
        assert self.anchor.product is not None
        return self.anchor.product

    @property
    def panel(self) -> Value:
        return self.anchor.op.operands[self.product.panel]

    @property
    def rows(self) -> int:
        """How many share each element of the panel."""
        return math.prod(self.anchor.extents[loop] for loop in self.product.rows)

    @property
    def claimed(self) -> Sequence[Operation]:
        return [*super().claimed, *(op for op in self._absorbed() if len(op.result.uses) == 1)]

    def _absorbed(self) -> list[Operation]:
        """Ops that become part of the packing, which they cannot if they have been tiled."""
        return [widening.op] if (widening := widening_of(self.panel)) else []

    @property
    def column_bytes(self) -> int:
        """Of the panel."""
        return self.anchor.depth * byte_size(element_of(self.panel.type))

    def write(self, section: Section) -> None:
        self.describe(section)
        height, width = self._register_tile(section.target)
        tile = self._open_tile(section, height, width) if self._is_worth_packing(section.target) else None
        place = self._blocks(section, height, width, tile[self.product.column] if tile else width)
        if tile:
            self._tiles(section, tile, height, width, place)
        elif (loop := self._streamed_loop(section.target)) is not None:
            section.tile(self.anchor.op, {loop: section.param("terms", _STREAMS, (4, 16, 32))})

    def _streamed_loop(self, target: Target) -> int | None:
        """The reduction along which a large panel's rows follow each other, if that is read in place.

        Going down its columns would use a part of each cache line, and defeat the processor's prefetching.
        """
        structured = self.anchor.structured
        *outer, last = structured.maps[self.product.panel].positions
        if last != self.product.column or not self._is_panel_large(target) or self._is_worth_packing(target):
            return None
        return next((loop for loop in reversed(outer) if loop is not None and structured.reductions[loop]), None)

    def _open_tile(self, section: Section, height: int, width: int) -> Sizes:
        """The register tile, with params for its sides. Its sums must leave registers for the operands."""
        product, lanes = self.product, lanes_for(self.anchor, section.target)
        tile: dict[int, int | t.Expression] = dict.fromkeys(product.rows, 1)
        if not product.rows:
            return {product.column: width}
        vectors, most = width // lanes, -(-self.anchor.extents[product.column] // lanes)
        widths = [lanes * count for count in range(max(2, vectors - 2), min(most, vectors + 1) + 1)]
        tile[product.rows[-1]] = rows = section.param("rows", height, range(max(2, height - 3), height + 4))
        tile[product.column] = columns = section.param("width", width, widths) if set(widths) - {width} else width
        section.require(infix(infix(rows, "*", columns), "<=", (section.target.vector_registers - 2) * lanes))
        return tile

    def _register_tile(self, target: Target) -> tuple[int, int]:
        return register_tile(self.anchor, self.product, target)

    @property
    def _is_transposed(self) -> bool:
        return self.anchor.structured.maps[self.product.panel].positions[-1] != self.product.column

    def _is_panel_large(self, target: Target) -> bool:
        return not self.anchor.slides and self.column_bytes * self.anchor.extents[self.product.column] > target.l2_bytes

    def _is_worth_packing(self, target: Target) -> bool:
        worth = _WORTH_PACKING
        if not self._is_transposed and self._is_panel_large(target):
            worth = _WORTH_GATHERING
        elif self._is_transposed and self.anchor.kind is Kind.CONTRACTION:
            worth = _WORTH_TRANSPOSING
        is_made_anyway = is_constant(self.panel) or widening_of(self.panel) is not None
        return is_made_anyway or self.rows >= worth

    def _block_columns(self, target: Target, width: int, batches: int) -> int:
        """Whichever operand fits in cache stays there, while the other streams past it once."""
        work, columns = self.anchor, self.anchor.extents[self.product.column]
        if self._streamed_loop(target) is not None:  # long runs of memory, and few sums beside them
            sums = self.rows * byte_size(work.element)
            return even_blocks(columns, width, target.l2_bytes // 8 // sums, 1 + (batches == 1))
        other = max(size_in_bytes(v.type) for i, v in enumerate(work.structured.inputs) if i != self.product.panel)
        room = 0 if other // batches <= target.l2_bytes else panel_bytes(target)
        is_read_in_order = is_constant(self.panel) or self._is_transposed  # however narrow its blocks are
        if work.kind is Kind.CONTRACTION and is_read_in_order and not has_wide_vectors(target):
            room = min(room, target.l1_bytes)  # so that a block and the next stay in L2 beside the other's rows
        block = even_blocks(columns, width, room // self.column_bytes)
        return even_blocks(columns, width, block, 2) if room and block < columns and columns // block < 2 else block

    def _blocks(self, section: Section, height: int, width: int, unit: int | t.Expression) -> t.Expression | None:
        """Returns the loop in which to pack, or None if the panel is packed once for all."""
        work, product = self.anchor, self.product
        columns, batches = work.extents[product.column], math.prod(work.extents[loop] for loop in product.batch)
        block = self._block_columns(section.target, width, batches)
        blocks: dict[int, int | t.Expression] = dict.fromkeys(product.batch, 1)
        if block < columns:
            scales = (width * max(1, block // width * n // 4) for n in (1, 2, 8))
            blocks[product.column] = section.param("columns", block, (c for c in scales if c < 2 * columns))
            if not isinstance(unit, int):  # whole tiles, whatever their width
                blocks[product.column] = infix(call("max", 1, infix(blocks[product.column], "/", unit)), "*", unit)
        count, is_large = batches * -(-columns // block), work.iterations >= WORTH_THREADS
        shares_panel = count < 2 or (is_constant(self.panel) and count < PARALLEL_BLOCKS)
        if shares_panel and is_large:
            strips = spread(work, product.rows, height, -(-PARALLEL_BLOCKS // count))
            blocks.update(strips)
            for loop, size in list(strips.items())[-1:]:
                sizes = (min(size * factor, work.extents[loop]) for factor in (2, 4))
                blocks[loop] = section.param("strip", size, sizes) if size < work.extents[loop] else size
        if not blocks:
            return None
        pads = [producer(section, work, i) for i, v in enumerate(work.op.operands) if v.defined_by("tensor.pad")]
        section.tile(self.ops[-1], self.renumbered(blocks), [*self.fused(section), *pads], parallel=is_large)
        return None if is_constant(self.panel) or shares_panel else item(section.result("blocks"), -1)

    def _tiles(self, section: Section, tile: Sizes, height: int, width: int, place: t.Expression | None) -> None:
        work, product, handle = self.anchor, self.product, section.handle(self.anchor.op)
        order = list(sizes := self.renumbered(tile))
        section.tile(self.ops[-1], sizes, self.fused(section), order=None if order == sorted(order) else order)
        self._pack(section, place)
        if work.kind is Kind.CONTRACTION:
            self._prefetch(section, height, width)
        section.step("vectorize", handle, along=product.column)

    def _prefetch(self, section: Section, height: int, width: int) -> None:
        """Constants come from memory, a block ahead. Only a first pass or wide vectors outrun the processor's own."""
        handle, target, panel = section.handle(self.anchor.op), section.target, self.product.panel
        is_reread = self.rows > height
        if is_reread and is_constant(self.panel):
            section.step("prefetch", handle, operand=panel)
        if width * self.column_bytes > target.l1_bytes and (has_wide_vectors(target) or not is_reread):
            section.step("prefetch", handle, operand=panel, ahead=_PANEL_AHEAD)

    def _pack(self, section: Section, place: t.Expression | None) -> None:
        handle = section.handle(self.anchor.op)
        for other in self._others_to_pack(section.target):
            section.step("pack_operand", handle, operand=other)
        section.step("pack_operand", handle, operand=self.product.panel, at=place, order=self._taps_first())

    def _others_to_pack(self, target: Target) -> list[int]:
        """Those that lie transposed, as in `a.T @ b`: each term of a tile would be in a cache line of its own."""
        work, product = self.anchor, self.product
        if work.kind is not Kind.CONTRACTION or work.extents[product.column] < _WORTH_PACKING_BOTH:
            return []
        if self.rows < _WORTH_TRANSPOSING or self.rows * self.column_bytes <= target.l1_bytes:
            return []
        terms = {loop for loop, reduces in enumerate(work.structured.reductions) if reduces}
        return [
            at
            for at, map in enumerate(work.structured.input_maps)
            if at != product.panel and map.used_dims & terms and map.positions[-1] == product.rows[-1]
        ]

    def _taps_first(self) -> list[int] | None:
        """A convolution's weights, in the order in which its vector code reads them."""
        structured, product = self.anchor.structured, self.product
        if self.anchor.kind is not Kind.CONVOLUTION:
            return None
        plain = {loop for i, map in enumerate(structured.input_maps) if i != product.panel for loop in map.positions}
        loops = structured.maps[product.panel].positions
        return sorted(range(len(loops)), key=lambda d: (loops[d] == product.column, loops[d] in plain))
