"""Pooling or a depthwise convolution with its channels last: a few pixels by a few vectors of channels."""

from __future__ import annotations

from typing import Self

from payload_ir.analysis.kinds import Kind
from payload_ir.core.ir import Operation
from payload_ir.target import Target
from transform_script.suggesting.epilogues import WithEpilogue
from transform_script.suggesting.nodes import infix
from transform_script.suggesting.recipe import Free
from transform_script.suggesting.section import Section
from transform_script.suggesting.tiles import WORTH_THREADS, lanes_for
from transform_script.suggesting.work import Work

_PIXELS, _VECTORS = 4, 2


def _has_channels_last(work: Work, target: Target) -> bool:
    if not work.slides or work.product or not work.op.results or len(work.wide_results) < 2:
        return False
    channel = work.wide_results[-1]
    return work.structured.maps[0].positions[-1] == channel and 2 * work.extents[channel] >= lanes_for(work, target)


class ChannelWindow(WithEpilogue):
    rank = 45

    @classmethod
    def find(cls, last: Operation, free: Free, target: Target) -> Self | None:
        return cls.ending_in(last, free, lambda work: _has_channels_last(work, target))

    def write(self, section: Section) -> None:
        self.describe(section)
        work, last, lanes = self.anchor, self.ops[-1], lanes_for(self.anchor, section.target)
        window, (*lines, across, channel) = section.handle(work.op), work.wide_results
        if lines:
            is_large = work.iterations >= WORTH_THREADS
            section.tile(last, self.renumbered(dict.fromkeys(lines, 1)), self.fused(section), parallel=is_large)
        pixels = section.param("pixels", _PIXELS, (1, 2, 6, 7))
        width = section.param("width", _VECTORS * lanes, (lanes, 4 * lanes, 8 * lanes))
        section.require(infix(infix(pixels, "*", width), "<=", (section.target.vector_registers - 2) * lanes))
        section.tile(last, self.renumbered({across: pixels, channel: width}), self.fused(section))
        if work.kind is Kind.CONVOLUTION and channel in work.structured.maps[1].positions:
            section.step("pack_operand", window, operand=1)
        section.step("vectorize", window, along=channel)
