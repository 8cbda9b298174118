"""A convolution that the payload has marked as free to round differently: Winograd's method, where it takes less."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

from payload_ir.analysis.constant_data import is_constant
from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation
from payload_ir.core.types import F32
from payload_ir.dialects.linalg.winograd import Scheme
from payload_ir.rewrites.algebra.plain_convolutions import channels_last_orders
from payload_ir.rewrites.algebra.winograd import tiles_for
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import WithEpilogue, start_handles
from transform_script.suggesting.nodes import call, item, joined
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.section import Section
from transform_script.suggesting.work import Work

# What one element costs, in multiply-adds.
_IMAGE_POINT, _FILTER_POINT, _STREAMED_POINT = 24, 40, 8
_WORTH_IT = 0.8  # of the plain sum's cost
_STRIP_TILES, _FEW_TILES = 28, 64
_ROWS = 6
_PANEL_AHEAD = 1024  # bytes
_ONE_BY_ONE = {
    "filters": {-2: [0, 1, 1], -1: [1, 0, 1]},
    "image": {-2: [0, 1, 1, 1], -1: [1, 0, 1, 1, 1]},
    "back": {0: [0, 1, 1, 1, 1], 1: [1, 1, 1, 1]},
}
"""For each op of each transform, the tile that has just the points which it mixes, and the channels."""


class _Method(NamedTuple):
    work: Work
    tile: int
    axes: Sequence[Scheme]

    def sizes(self, operand: int) -> list[int]:
        """With the channels last."""
        shape = self.work.op.operands[operand].shaped.static_shape
        return [shape[at] for at in channels_last_orders(self.work.structured)[operand]]

    @property
    def tiles(self) -> list[int]:
        """Of the batch, down and across."""
        batch, *pixels, _ = self.sizes(2)
        return [batch, *(-(-size // axis.tile) for size, axis in zip(pixels, self.axes, strict=True))]

    @property
    def strip(self) -> list[int]:
        """The tiles that are multiplied together: all, if they are few."""
        _, down, across = tiles = self.tiles
        if math.prod(tiles) <= _FEW_TILES:
            return tiles
        width = _even_part(across, _STRIP_TILES)
        if down * across <= _STRIP_TILES:
            return [_STRIP_TILES // (down * across), down, across]
        return [1, max(1, _STRIP_TILES // (width + 1)), width]

    @property
    def has_constant_filter(self) -> bool:
        return is_constant(self.work.structured.inputs[1])

    @property
    def cost(self) -> float:
        (filters, *_, channels), tiles = self.sizes(1), math.prod(self.tiles)
        each_weight = tiles * (1 + _STREAMED_POINT / math.prod(self.strip) / 2)
        each_weight += _STREAMED_POINT if self.has_constant_filter else _FILTER_POINT
        points = math.prod(axis.points for axis in self.axes)
        return points * (channels * filters * each_weight + _IMAGE_POINT * tiles * (channels + filters))


def _even_part(extent: int, most: int) -> int:
    """The size of the fewest equal parts that have at most so many."""
    return -(-extent // -(-extent // most))


def _best_method(work: Work) -> _Method | None:
    if work.kind is not Kind.CONVOLUTION or work.element != F32 or not work.op.results:
        return None
    methods = (_Method(work, tile, axes) for tile, axes in tiles_for(work.structured).items())
    best = min(methods, key=lambda method: method.cost, default=None)
    return best if best and best.cost < _WORTH_IT * work.iterations else None


class Winograd(WithEpilogue):
    rank = 20

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls.ending_in(last, free, lambda work: _best_method(work) is not None)

    def write(self, section: Section) -> None:
        method, target, conv = _best_method(self.anchor), section.target, section.handle(self.anchor.op)
        assert method is not None
        self.describe(section)
        section.comment += "; it is marked `fastmath`, so Winograd's method may do with fewer products"
        for start in start_handles(section, self.anchor):
            section.add(t.Run(start, ("start",)))
        names = "filters", "image", "products", "back"
        section.add(t.Run(call("winograd", conv, tile=method.tile), names))
        filters, image, products, back = map(t.Variable, names)
        result = section.handle(self.epilogue.op) if self.epilogue else item(back, -1)
        ending = [t.Variable("start") for _ in start_handles(section, self.anchor)] + [result] * bool(self.epilogue)
        section.step("fuse_elementwise", joined([item(back, -1), *ending]) or back)
        section.add(t.Run(call("match", "linalg.fill"), ("fills",)))
        fills, columns = t.Variable("fills"), target.lanes(F32) * (target.vector_registers // 8)

        def tile(
            op: t.Expression, sizes: Sequence[int | t.Expression], *only: t.Expression, threads: bool = False
        ) -> None:
            section.step("tile_and_fuse", op, sizes=sizes, parallel=threads, only=joined([*only, fills]))

        is_whole = method.strip == method.tiles
        if not is_whole:
            pixels = [n * size for n, size in zip(method.strip, (1, *(a.tile for a in method.axes)), strict=True)]
            cut = [size if n < most else 0 for size, n, most in zip(pixels, method.strip, method.tiles, strict=True)]
            tile(result, self._result_sizes([*cut, 0]), image, products, back, threads=True)
        tile(item(image, -1), [0, 0, 0, 0, 0, columns], image, threads=is_whole)
        tile(result, self._result_sizes([0, 0, 0, columns]), products, back, threads=is_whole)
        _, down, across = method.strip
        rows = section.param("rows", _even_part(across, _ROWS), range(4, min(across, _ROWS) + 1))
        tile(products, [1, 1, _even_part(down, max(1, _ROWS // across)), rows, 1])
        section.step("pack_operand", products, operand=1)
        if not method.has_constant_filter:  # apart, the ops are run at compile time
            panels = call("parent", section.result("copy"), "scf.forall")
            starts = [call("producer", item(filters, at), operand=2) for at in _ONE_BY_ONE["filters"]]
            section.step("fuse_producer", joined([filters, *starts]) or filters, into=panels)
        section.step("prefetch", products, operand=1, ahead=_PANEL_AHEAD)
        for name, ops in _ONE_BY_ONE.items():
            for at, sizes in ops.items():
                tile(item(t.Variable(name), at), sizes)

    def _result_sizes(self, sizes: Sequence[int]) -> list[int | t.Expression]:
        """From sizes with the channels last, to sizes of the loops of the op that finishes the result."""
        dimensions = dict(zip(channels_last_orders(self.anchor.structured)[2], sizes, strict=True))
        if self.epilogue is None:
            return [dimensions[at] for at in range(len(sizes))]
        loops = self.anchor.structured.init_maps[0].positions
        renumbered = self.renumbered({loops[at] or 0: size for at, size in dimensions.items()})
        return [renumbered[loop] for loop in range(len(sizes))]
