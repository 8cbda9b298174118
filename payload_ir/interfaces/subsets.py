"""Ops that read or replace a box of a tensor or buffer: slices of tensors, and loads and stores of any kind."""

from __future__ import annotations

from collections.abc import Hashable

from attrs import frozen

from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Access
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.accesses import access_of, use_of
from payload_ir.interfaces.boxes import Box, Span, box_of
from payload_ir.interfaces.slices import part_of


@frozen
class Part:
    """Equal parts of one array hold the same elements in the same arrangement."""

    box: Box
    arrangement: Hashable


@frozen
class SubsetAccess:
    whole: Use
    stored: Use | None
    part: Part
    is_clipped: bool = False
    """Whether the box may reach past the end of the array. What lies there is neither read nor written."""

    @property
    def op(self) -> Operation:
        return self.whole.op

    @property
    def position(self) -> list[Value]:
        """The operands that say where the part lies, and what pads it."""
        return [value for at, value in enumerate(self.op.operands) if Use(self.op, at) not in (self.whole, self.stored)]


def box_reached(access: Access) -> Box:
    return tuple(Span(start, Linear(size)) for start, size in zip(access.subscripts, access.sizes, strict=True))


def subset_access(op: Operation) -> SubsetAccess | None:
    """None for other ops, for those that leave lanes out, and for a view of a buffer, which reads nothing."""
    if (access := access_of(op)) is not None:
        part = Part(box_reached(access), (access.dims, access.value.type))
        return None if access.is_masked else SubsetAccess(access.array, access.stored, part, access.is_clipped)
    subset = op.definition.subset
    if subset is None or not op.results or not is_tensor(op.result.type):
        return None
    stored = use_of(op, subset.part) if subset.part else None
    return SubsetAccess(use_of(op, subset.whole), stored, Part(box_of(op), part_of(op).type))
