"""Pooling or a depthwise convolution: a plane at a time, so that its padding stays in cache."""

from __future__ import annotations

from typing import Self

from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.suggesting.epilogues import WithEpilogue, producer
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS


class Planes(WithEpilogue):
    rank = 50

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls.ending_in(last, free, lambda work: work.product is None)

    def write(self, section: Section) -> None:
        self.describe(section)
        work, fused = self.anchor, self.fused(section)
        outer = work.wide_results[:-1]
        planes = [loop for loop in outer if loop in work.structured.maps[0].positions]
        if planes and work.op.operands[0].defined_by("tensor.pad"):
            fused.append(producer(section, work, 0))
        if sizes := dict.fromkeys(planes or outer[:1], 1):
            section.tile(self.ops[-1], self.renumbered(sizes), fused, parallel=work.iterations >= WORTH_THREADS)
