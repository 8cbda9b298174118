"""A product of int8, bf16 or the like: its terms are grouped for a dot-product instruction before it is tiled."""

from __future__ import annotations

from typing import Self

from attrs import evolve, frozen

from payload_ir.analysis.widenings import widening_of
from payload_ir.core.ir import Operation
from payload_ir.core.types import byte_size
from payload_ir.rewrites.layout.group_terms.plan import Grouping, plan_grouping
from payload_ir.target import Target
from transform_script.language import tree as t
from transform_script.suggesting.epilogues import producer, start_of
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.recipes.product import BlockedProduct
from transform_script.suggesting.section import Section


@frozen
class GroupedProduct(BlockedProduct):
    rank = 39

    grouping: Grouping

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        plain = BlockedProduct.find(last, free, target)
        grouping = plain and plan_grouping(plain.anchor.structured, target)
        if plain is None or not grouping or [each.factor.position for each in grouping.operands] != [0, 1]:
            return None
        return cls(plain.anchor, plain.epilogue, grouping)

    @property
    def column_bytes(self) -> int:
        return self.anchor.depth * byte_size(self.grouping.operands[self.product.panel].element)

    def _absorbed(self) -> list[Operation]:
        return [widening.op for value in self.anchor.structured.inputs if (widening := widening_of(value))]

    def write(self, section: Section) -> None:
        section.step("group_terms", section.handle(self.anchor.op))
        super().write(section)

    def fused(self, section: Section) -> list[t.Expression]:
        has_start = self.grouping.corrects_start or start_of(self.anchor) is not None
        product = [section.handle(self.anchor.op)] if self.epilogue else []
        return [*product, *([producer(section, self.anchor, -1)] if has_start else [])]

    def _register_tile(self, target: Target) -> tuple[int, int]:
        instruction = self.grouping.instruction
        spare = instruction is not None and not instruction.accumulates  # holds each product until it is added
        return super()._register_tile(evolve(target, vector_registers=target.vector_registers - spare))

    def _others_to_pack(self, target: Target) -> list[int]:
        other = 1 - self.product.panel
        return [other] if self.grouping.operands[other].is_copied and not self.anchor.slides else []
