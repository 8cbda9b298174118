"""Softmax, a norm or attention: a few rows at a time, so that what lies between the ops stays in cache."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.interfaces.views import base_of
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import start_handles
from transform_script.suggesting.hints import add_cache_hints
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.recipes.product import BlockedProduct
from transform_script.suggesting.rows import RowGroup, fills_of, row_group
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, register_tile, rows_at_once, spread
from transform_script.suggesting.work import Product, Work

_HALO_ROWS = 2


@frozen
class RowChain(Recipe):
    rank = 30

    group: RowGroup

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if last not in free:
            return None
        group = row_group(free[last], free, target)
        if epilogues := _epilogues_of_others(group, free, target):
            group = row_group(free[last], {op: work for op, work in free.items() if op not in epilogues}, target)
        is_worth_it = group.has_halo or any(work.is_plain_reduction for work in group.members)
        return cls(group) if len(group.members) > 1 and is_worth_it else None

    @property
    def ops(self) -> Sequence[Operation]:
        return [work.op for work in self.group.members]

    @property
    def noun(self) -> str:
        return "chain"

    def write(self, section: Section) -> None:
        group, sink, loops = self.group, self.group.sink, self.group.members[self.group.sink]
        section.comment = f"{sink.shape_text}, and what leads to it, a few rows at a time"
        section.handle(sink.op, "result")
        fused = [section.handle_of_all("before", self.ops[:-1]), *fills_of(group.members)]
        products = {work: work.product for work in group.members if work.product}
        row = max(work.iterations for work in group.members) // math.prod(sink.extents[loop] for loop in loops)
        rows = _HALO_ROWS if group.has_halo else rows_at_once(row)
        if products:
            rows = math.lcm(*(register_tile(work, product, section.target)[0] for work, product in products.items()))
        blocks = None
        if sum(work.iterations for work in group.members) >= WORTH_THREADS:
            is_batched = bool(products) and len(loops) > 1
            sizes = dict.fromkeys(loops[:-1], 1) if is_batched else spread(sink, loops, rows)
            section.tile(sink.op, sizes, fused, parallel=True)
            blocks = section.result("blocks") if is_batched else None
        tiles: dict[int, int | t.Expression] = dict.fromkeys(loops, 1)
        tiles[loops[-1]] = section.param("rows", rows, (rows // 2, rows * 3 // 2, rows * 2, rows * 4))
        section.tile(sink.op, tiles, fused)
        for work, product in products.items():
            _product_of_rows(section, work, product, blocks)
        if not products:
            add_cache_hints(section, list(group.members), rows * row)


def _epilogues_of_others(group: RowGroup, free: Free, target: Target) -> set[Operation]:
    """Members that can finish the tiles of a product outside the group, which then stores no unfinished sums."""
    *before, _ = group.members
    inside = {work.op for work in before}
    heads = (work.op for work in before if not any(base_of(value).op in inside for value in work.op.operands))
    found = (BlockedProduct.find(op, free, target) for op in heads)
    return {each.epilogue.op for each in found if each and each.epilogue}


def _product_of_rows(section: Section, work: Work, product: Product, blocks: t.Expression | None) -> None:
    handle, (height, width) = section.handle(work.op), register_tile(work, product, section.target)
    sizes = {**dict.fromkeys(product.rows[-1:], height), product.column: width}
    section.tile(work.op, sizes, start_handles(section, work))
    section.step("pack_operand", handle, operand=product.panel, at=blocks if product.batch else None)
    section.step("vectorize", handle, along=product.column)
