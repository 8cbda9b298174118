"""A convolution of planes with too few filters to fill a vector, such as a network's last: lanes along the pixels."""

from __future__ import annotations

from typing import Self

from payload_ir.analysis.kinds import Kind
from payload_ir.analysis.loop_roles import convolution_roles
from payload_ir.core.ir import Operation
from payload_ir.core.types import F32, element_of
from payload_ir.target import Target
from transform_script.suggesting.epilogues import WithEpilogue, producer
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS
from transform_script.suggesting.work import Work

_MOST_FILTERS, _MOST_VECTORS = 5, 4
_STRIP = 16  # lines, which share the lines at their edges


def _filters(work: Work) -> int | None:
    """How many there are, if it sums over channels and its result's pixels lie side by side."""
    roles = convolution_roles(work.structured) if work.kind is Kind.CONVOLUTION and work.op.results else None
    if roles is None or not roles.channels or len(roles.filters) != 1:
        return None
    is_planar = work.structured.init_maps[0].positions[-1] in roles.image
    return work.extents[roles.filters[0]] if is_planar else None


class FewFilters(WithEpilogue):
    rank = 34

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        def is_wanted(work: Work) -> bool:
            if not 0 < (_filters(work) or 0) <= _MOST_FILTERS or element_of(work.op.operands[0].type) != F32:
                return False
            return work.extents[work.structured.init_maps[0].positions[-1] or 0] >= 2 * target.lanes(F32)

        return cls.ending_in(last, free, is_wanted)

    def write(self, section: Section) -> None:
        self.describe(section)
        work, last, lanes = self.anchor, self.ops[-1], section.target.lanes(F32)
        roles, filters = convolution_roles(work.structured), _filters(work)
        assert roles is not None and filters is not None
        *lines, across = (loop for loop in work.wide_results if loop not in roles.filters)
        if lines:
            strip = section.param("strip", _STRIP, (4, 8, 32)) if lines[-1] in roles.image else 1
            pads = [producer(section, work, 0)] if work.op.operands[0].defined_by("tensor.pad") else []
            blocks = self.renumbered({**dict.fromkeys(lines, 1), lines[-1]: strip})
            section.tile(last, blocks, [*self.fused(section), *pads], parallel=work.iterations >= WORTH_THREADS)
        vectors = min(_MOST_VECTORS, (section.target.vector_registers - 2) // (filters + 1))
        width = section.param("width", vectors * lanes, ((vectors + more) * lanes for more in (-1, 1)))
        section.tile(last, self.renumbered({**dict.fromkeys(lines, 1), across: width}), self.fused(section))
        section.step("vectorize", section.handle(work.op), along=across)
