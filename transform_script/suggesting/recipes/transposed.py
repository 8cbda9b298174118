"""A transposed convolution, as a product whose planes are shifted and added: a few filters at a time, in cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from attrs import evolve, frozen

from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation, Value
from payload_ir.interfaces.views import base_of
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import start_handles, start_of
from transform_script.suggesting.nodes import call, item
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.rows import PAD
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, register_tile
from transform_script.suggesting.work import Work

_PLANES = 48  # that share each pass over the image
_POSITIONS = 1024  # of a plane, in one strip
_LEAST_ROWS = 16  # of a strip, so that few are computed twice
_MOVES = (Kind.ELEMENTWISE, Kind.COPY)


def _before_pad(value: Value) -> Value:
    pad = (value := base_of(value)).defined_by(PAD)
    return base_of(pad.operand("source")) if pad else value


def _product_behind(work: Work | None, free: Free) -> Work | None:
    """If this op is `y[n, f, i, r, ...] = sum(planes[n, f, r, ..., i, ...])`, the product that gives the planes."""
    if work is None or work.kind not in _MOVES or (rank := len(work.extents)) < 4 or rank % 2:
        return None
    interleaved = (0, 1, *range(3, rank, 2), *range(2, rank, 2))
    if {tuple(map.positions) for map in work.structured.input_maps} != {interleaved}:
        return None
    source, *others = {_before_pad(value) for value in work.structured.inputs}
    found = free.get(source.op) if source.op and not others and len(source.uses) == 1 else None
    is_planes = found and found.kind is Kind.CONTRACTION and found.product and found.product.panel == 0
    return found if is_planes else None


@frozen
class TransposedConvolution(Recipe):
    rank = 25

    product: Work
    overlap: Work
    last: Work
    loops: Sequence[int | None]
    """Those of `last` that run along the batch, the filters and the rows."""

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if (work := free.get(last)) is None or work.kind not in _MOVES:
            return None
        if product := _product_behind(work, free):
            return cls(product, work, work, range(3))
        for value, map in zip(work.structured.inputs, work.structured.input_maps, strict=True):
            sums = base_of(value)
            overlap = free.get(sums.op) if sums.op and len(value.uses) == len(sums.uses) == 1 else None
            if overlap and map.is_permutation and (product := _product_behind(overlap, free)):
                fits = len(work.extents) == len(overlap.extents) // 2 + 1
                return cls(product, overlap, work, map.positions[:3]) if fits else None
        return None

    @property
    def ops(self) -> Sequence[Operation]:
        return list(dict.fromkeys(work.op for work in (self.product, self.overlap, self.last)))

    @property
    def claimed(self) -> Sequence[Operation]:
        return [*self.ops, *filter(None, [start_of(self.product)])]

    @property
    def noun(self) -> str:
        return "transposed"

    def write(self, section: Section) -> None:
        work, roles = self.product, self.product.product
        assert roles is not None
        section.comment = f"{self.last.shape_text} results, from overlapping planes of {work.depth} terms each"
        product = section.handle(work.op, "product")
        stages: list[t.Expression] = [*map(section.handle, self.ops[:-1]), *start_handles(section, work)]
        stages += [call("match", PAD)] if base_of(self.overlap.structured.inputs[0]).defined_by(PAD) else []

        _, features, runs, stride, *others = self.overlap.extents
        row, column = len(work.extents) - 3, roles.column
        taps = math.prod(work.extents[1:column]) // features or 1
        own = max(1, work.extents[row] // taps)  # the filters of one group
        filters = min((n for n in range(1, own + 1) if own % n == 0), key=lambda n: abs(math.log(n * taps / _PLANES)))
        strips = max(1, runs // max(_LEAST_ROWS, _POSITIONS // math.prod(others[::2])))
        rows = -(-runs // strips) * (1 if self.last is self.overlap else stride) if strips > 1 else 0
        sizes = {loop or 0: size for loop, size in zip(self.loops, (1, filters, rows), strict=True)}
        section.tile(self.last.op, sizes, stages, parallel=work.iterations >= WORTH_THREADS)
        # Packed once for all filters, the strips of a dynamic image would have no common size.
        place = None if work.op.operands[roles.panel].shaped.is_static else item(section.result("blocks"), -1)

        extents = (*work.extents[:row], filters * taps, max(1, work.extents[column] // strips), work.depth)
        height, width = register_tile(evolve(work, extents=extents), evolve(roles, rows=(row,)), section.target)
        section.tile(work.op, {row: height, column: width}, start_handles(section, work), order=[column, row])
        section.step("pack_operand", product, operand=roles.panel, at=place)
        section.step("vectorize", product, along=column)
