"""A reduction down columns adds a few rows at a time, since memory is slow to read a whole column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from attrs import frozen

from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.suggesting.recipe import Free, Recipe
from transform_script.suggesting.rows import outer_loops
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, even_blocks
from transform_script.suggesting.work import Work

_STREAMS = 8  # rows that the prefetcher follows at once
_COLUMN_UNIT, _COLUMN_BLOCK = 64, 1024


@frozen
class ColumnSums(Recipe):
    rank = 60

    work: Work

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls(free[last]) if last in free and not outer_loops(free[last]) else None

    @property
    def ops(self) -> Sequence[Operation]:
        return [self.work.op]

    @property
    def noun(self) -> str:
        return self.work.noun

    def write(self, section: Section) -> None:
        work, wide, reductions = self.work, self.work.wide_results, self.work.structured.reductions
        section.comment = f"{work.shape_text}, a few rows of terms at a time"
        outer = [loop for loop, reduces in enumerate(reductions) if reduces and work.extents[loop] > _STREAMS]
        if len(wide) == 1 and outer and work.iterations >= WORTH_THREADS and not reductions[-1]:
            block = even_blocks(work.extents[wide[0]], _COLUMN_UNIT, _COLUMN_BLOCK, 2)
            section.tile(work.op, {wide[0]: block}, parallel=True)
            section.tile(work.op, {**dict.fromkeys(outer, 1), outer[-1]: _STREAMS})
