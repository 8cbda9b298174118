"""Attention in one pass: a few rows at a time, over blocks of the keys that they may see."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from attrs import frozen

from payload_ir.analysis.formulas import TERM
from payload_ir.core.affine import Dim
from payload_ir.core.ir import Operation
from payload_ir.core.types import byte_size
from payload_ir.rewrites.algebra.attention.matching import MANY_ROWS, Attention, attention_of
from payload_ir.support.errors import Refusal
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.nodes import call, infix
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, lanes_for
from transform_script.suggesting.work import TYPICAL_EXTENT, Work

_VECTORS, _MOST_HEIGHT = (3, 2, 4), 8  # the sides of a register tile
_KEYS = 96  # with a tile's rows, they fill L1
_WIDE_KEYS = 64
_STREAMED_KEYS = 32  # for a few rows, which wait for memory: keys and values then arrive side by side
_MOST_ROWS = 256
_TYPICAL_LENGTH = 768
_SUMS_IN_FLIGHT = 9  # vectors, to keep the multipliers busy
_LOAD = 0.3  # of a product's time, that a load adds
_BLOCK_START = 2.5  # rows' worth of time, to fetch the keys and values
_MISSES = 0.03  # more time, for a block that outgrows L1 or that falls into few of its sets
_ALIKE_IN_CACHE = 64  # rows, whose multiples do that
_IDLE_SHARE = 0.25  # of a block, that threads wait for the last


class _Plan(NamedTuple):
    """A thread's block of rows, and the register tile, whose width counts rows."""

    rows: int
    height: int
    width: int


def _has_many_rows(attention: Attention) -> bool:
    return any((attention.extents[row].as_constant or MANY_ROWS) >= MANY_ROWS for row in attention.rows[-1:])


def products_with_many_rows(ops: Iterable[Operation]) -> set[Operation]:
    """Those of attention that `fold_repeats` would not help: it reads repeats in place, and its mask counts rows."""
    found: set[Operation] = set()
    for op in ops:
        with suppress(Refusal):
            attention = attention_of(op)
            if _has_many_rows(attention):
                found |= {op, *attention.ops}
    return found


@frozen
class OnePassAttention(Recipe):
    rank = 0
    goes_first = True

    mix: Work
    attention: Attention

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if last not in free or free[last].product is None:
            return None
        try:
            attention = attention_of(last)
        except Refusal:
            return None
        return cls(free[last], attention) if attention.products and len(attention.columns) == 1 else None

    @property
    def ops(self) -> Sequence[Operation]:
        return [self.mix.op]

    @property
    def claimed(self) -> Sequence[Operation]:
        return [self.mix.op, *self.attention.ops]

    @property
    def noun(self) -> str:
        return "attention"

    def write(self, section: Section) -> None:
        work, attention = self.mix, self.attention
        section.comment = f"{work.shape_text}, in one pass over the keys"
        mix, row = section.handle(work.op, "mix"), attention.rows[-1] if attention.rows else None
        loops = [loop for loop in work.parallel_loops if Dim(loop) not in attention.columns]
        sizes: dict[int, int | t.Expression] = {loop: 1 for loop in loops if Dim(loop) != row}
        plan = self._plan(section.target) if _has_many_rows(attention) else None
        if plan and isinstance(row, Dim):
            others = (plan.width * count for count in (1, 2, 4, 8))
            sizes[row.position] = section.param("rows", plan.rows, others)
        if sizes:
            start = [call("producer", mix, operand=2)] if work.structured.inits[0].op else []
            section.tile(work.op, sizes, start, parallel=work.iterations >= WORTH_THREADS)
        # Wide heads leave L1 whatever the block, so each key should at least be used for all rows while it is there.
        is_wide = self._columns * _KEYS * byte_size(work.element) > 2 * section.target.l1_bytes
        most = _WIDE_KEYS if is_wide else _KEYS
        keys = _even(attention.extents[TERM].as_constant, plan.height, most) if plan else _STREAMED_KEYS
        section.step("running_softmax", mix, size=section.param("keys", keys, (keys // 2, _KEYS, keys * 2)))
        if plan:
            product, tile = t.Variable("product"), [plan.height, plan.width]
            order, first = None if is_wide else [1, 0], call("producer", product, operand=2)
            step = call("tile_and_fuse", product, sizes=tile, order=order, only=first)
            section.add(t.For(product.name, infix(section.result("scores"), "+", mix), (t.Run(step),)))

    @property
    def _columns(self) -> int:
        return self.attention.extents[self.attention.columns[0]].as_constant or TYPICAL_EXTENT

    def _plan(self, target: Target) -> _Plan:
        attention, lanes, registers = self.attention, lanes_for(self.mix, target), target.vector_registers
        count = attention.extents[attention.rows[-1]].as_constant or _TYPICAL_LENGTH
        batches = math.prod(attention.extents[axis].as_constant or 1 for axis in attention.batches)
        columns = self._columns

        def cost(plan: _Plan) -> float:
            """In about the time of one row."""
            tiles = itertools.product(_parts(plan.rows // lanes, plan.width // lanes), _parts(columns, plan.height))
            each = sum(max(a * b, _SUMS_IN_FLIGHT) + _LOAD * (a + b) for a, b in tiles) * lanes / columns
            each *= 1 + _MISSES * (plan.rows / _MOST_ROWS + math.gcd(plan.rows, _MOST_ROWS) // _ALIKE_IN_CACHE)
            blocks = -(-count // plan.rows)
            masked = 1 + plan.rows / count if attention.limits else 1  # on the diagonal
            return blocks * (each + _BLOCK_START) * masked * (1 + _IDLE_SHARE / (blocks * batches))

        tiles = ((min(_MOST_HEIGHT, (registers - 1) // vectors - 1), vectors * lanes) for vectors in _VECTORS)
        sizes = range(lanes, _MOST_ROWS + 1, lanes)
        return min((_Plan(rows, *tile) for tile in tiles for rows in sizes), key=cost)


def _parts(extent: int, size: int) -> list[int]:
    return [min(size, extent - start) for start in range(0, extent, size)]


def _even(terms: int | None, unit: int, about: int) -> int:
    """A block of keys in whole units, so that the last is as long as the others, or nearly."""
    if terms and (exact := [size for size in range(unit, 2 * about, unit) if terms % size == 0 and 2 * size > about]):
        return min(exact, key=lambda size: abs(size - about))
    if terms is None or terms > about * 8:
        return about
    return math.ceil(terms / max(1, round(terms / about)) / unit) * unit
