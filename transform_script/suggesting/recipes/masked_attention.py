"""Attention under a causal or sliding-window mask: blocks of rows, each with only the keys that it may see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.algebra.skip_masked import unmasked_terms
from payload_ir.support.errors import Refusal
from payload_ir.target import Target
from transform_script.suggesting.epilogues import start_handles
from transform_script.suggesting.nodes import call, item
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import register_tile
from transform_script.suggesting.work import Work

_BLOCK = 192  # enough rows to pay for packing their keys, and a multiple of the register tiles' sides


@frozen
class MaskedAttention(Recipe):
    rank = 0

    scores: Work
    mix: Work
    members: Sequence[Operation]

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        if last not in free or last.name != "linalg.batch_matmul" or (last.result.shaped.shape[1] or 0) < 2 * _BLOCK:
            return None
        try:
            unmasked_terms(last)
        except Refusal:
            return None
        members, products, pending = {last}, [], [last.operands[0]]
        for value in pending:
            op = base_of(value).op
            if op is not None and op in free and op not in members:
                members.add(op)
                if free[op].product:
                    products.append(op)
                else:
                    pending += op.operands
        if [op.name for op in products] != [last.name] or not free[last].product:
            return None
        return cls(free[products[0]], free[last], sorted(members, key=lambda op: op.order))

    @property
    def ops(self) -> Sequence[Operation]:
        return self.members

    @property
    def noun(self) -> str:
        return "attention"

    def write(self, section: Section) -> None:
        section.comment = f"{self.mix.shape_text}, without the keys that the mask hides"
        mix, scores = section.handle(self.mix.op, "mix"), section.handle(self.scores.op, "scores")
        fused = [section.handle_of_all("before", self.ops[:-1]), call("match", "linalg.fill")]
        block = section.param("block", _BLOCK, (_BLOCK // 2, _BLOCK * 2))
        section.tile(self.mix.op, {0: 1, 1: block}, fused, parallel=True)
        blocks = item(section.result("blocks"), -1)
        section.step("skip_masked", mix)
        assert self.mix.product is not None
        height, width = register_tile(self.mix, self.mix.product, section.target)
        section.tile(self.mix.op, {1: height}, fused)
        for work, handle in ((self.scores, scores), (self.mix, mix)):
            section.tile(work.op, {1: height, 2: width}, start_handles(section, work))
            section.step("pack_operand", handle, operand=1, at=blocks)
            section.step("vectorize", handle, along=2)
