"""Any other structured op, by itself: a block of rows for each thread."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Self

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.suggesting.hints import add_cache_hints
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.rows import fills_of, outer_loops
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, rows_at_once, spread
from transform_script.suggesting.work import Work


@frozen
class RowBlocks(Recipe):
    rank = 70

    work: Work

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls(free[last]) if last in free and outer_loops(free[last]) else None

    @property
    def ops(self) -> Sequence[Operation]:
        return [self.work.op]

    @property
    def noun(self) -> str:
        return self.work.noun

    def write(self, section: Section) -> None:
        work, loops = self.work, outer_loops(self.work)
        section.comment = work.shape_text
        row = work.iterations // math.prod(work.extents[loop] for loop in loops)
        if work.iterations >= WORTH_THREADS:
            section.tile(work.op, spread(work, loops, rows_at_once(row)), fills_of([work]), parallel=True)
        add_cache_hints(section, [work], rows_at_once(row) * row)
