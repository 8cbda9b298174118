"""What an op must say about itself to be tiled and fused."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from payload_ir.analysis.dependences import overlapping_buffer
from payload_ir.analysis.footprints import densified
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.layouts import strided_layout
from payload_ir.core.models import Models
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import MemRefType, TensorType, Type
from payload_ir.interfaces.boxes import Box, whole_box
from payload_ir.support.errors import Refusal


class Tile(NamedTuple):
    """The op that computes a tile, and the tile of each result."""

    op: Operation
    values: Sequence[Value]


Given = Mapping[int, Value]
"""Tiles of operands that the caller already has, by operand position."""


class Tiler(ABC):
    """An op as a nest of loops, of which any box (a domain) can be run alone.

    By default there is one loop per dimension of the one result.
    """

    computes = True
    """False for an op that only shows or makes room for elements, and so is never worth fusing for its own sake."""

    def __init__(self, op: Operation) -> None:
        self.op = op

    def domain(self) -> Box:
        """All the iterations."""
        return whole_box(self.op.result)

    def result_box(self, result: int, domain: Box) -> Box:
        """The part of a result that these iterations write."""
        return domain

    def domain_for(self, result: int, box: Box) -> Box:
        """Iterations that give the final values of this part of a result, and maybe of more."""
        return tuple(map(densified, box, self.domain()))

    def domain_reading(self, builder: BoxBuilder, operand: int, box: Box) -> Box | None:
        """Iterations that read exactly this part of an operand, and finish what they write; None if none do.

        The box is one of several that fill the operand without overlap. Their result boxes must not overlap either.
        """
        return None

    def overwrites(self, result: int) -> bool:
        """Whether the result owes nothing to its destination's elements."""
        return True

    def check_loops(self, tiled: Sequence[int], unit: Collection[int], parallel: bool) -> None:  # noqa: B027
        """Refuse unless these loops can be tiled, outermost first. Those in `unit` get tiles of size 1."""

    def check_strides(self) -> None:
        if any(isinstance(value.type, MemRefType) and not strided_layout(value.type) for value in self.op.operands):
            raise self.refuse("uses a buffer whose layout has no strides, so it cannot be sliced")

    def check_buffers(self) -> None:
        if overlapping_buffer(self.op) is not None:
            raise self.refuse(
                "writes a buffer that may overlap what its other iterations use, so their order matters",
                "give it buffers that are apart in every call, or tile it on tensors, before `bufferize`",
            )

    @abstractmethod
    def build(self, builder: BoxBuilder, domain: Box, given: Given) -> Tile:
        """Make ops that compute `result_box` of each result."""

    def destination_position(self, result: int) -> int | None:
        """The operand that a result updates, if there is one."""
        group = self.op.definition.destinations
        return self.op.group_range(group)[result] if group else None

    def destination_tile(self, builder: BoxBuilder, result: int, box: Box, given: Given) -> Value:
        position = self.destination_position(result)
        assert position is not None
        if position in given:
            return given[position]
        destination = self.op.operands[position]
        if self.op.results and self.overwrites(result):
            return builder.empty(destination, box)
        return builder.destination(destination, box)

    def refuse(self, cause: str, help: str | None = None) -> Refusal:
        return Refusal(f"`{self.op.name}` {cause}", self.op.location, help=help)


TILERS: Models[type[Tiler]] = Models()


def tiler_of(op: Operation) -> Tiler | None:
    model = TILERS.find(op)
    return model(op) if model else None


def is_overwritten(use: Use) -> bool:
    """Whether this use is as a destination tensor whose elements do not matter."""
    group = use.op.definition.destinations
    if group is None or use.position not in use.op.group_range(group) or not isinstance(use.value.type, TensorType):
        return False
    tiler = tiler_of(use.op)
    return tiler is not None and tiler.overwrites(use.position - use.op.group_range(group).start)


def clone_onto(rewriter: Rewriter, op: Operation, operands: Mapping[int, Value], types: Sequence[Type]) -> Operation:
    """A copy of `op` with some other operands, and with these result types."""
    copy = rewriter.clone(op)
    rewriter.set_operands(copy, [operands.get(position, operand) for position, operand in enumerate(op.operands)])
    for result, type in zip(copy.results, types, strict=True):
        rewriter.set_type(result, type)
    return copy
