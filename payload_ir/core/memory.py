"""What an op's record can say about tensors and buffers, which are both called arrays here."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from payload_ir.core.ir import Operation, Use, Value
    from payload_ir.core.linear import Linear


class Shows(enum.Enum):
    """How much of its source a view shows, and in what arrangement."""

    SAME = enum.auto()  # every element, under the same subscripts
    SLICE = enum.auto()  # the part that its offsets, sizes and strides say
    RESHAPED = enum.auto()  # every element, in the same row-major order
    REARRANGED = enum.auto()  # some of the elements, in any other way
    ANYTHING = enum.auto()  # any part of the source's allocation, even outside the source


class View(NamedTuple):
    """Each array result shows the operand of the same number in the group `source`, without copying it."""

    source: str
    shows: Shows
    subscripts: Callable[[Operation, Sequence[Linear]], Sequence[Linear]] | None = None
    """Where an element of a rearranged view lies in the source."""


class Subset(NamedTuple):
    """The op takes a slice out of the operand `whole` or, given `part`, puts that operand into it."""

    whole: str
    part: str | None = None


class Lifetime(enum.Enum):
    HEAP = enum.auto()  # until it is freed
    STACK = enum.auto()  # until its function or scope ends
    GLOBAL = enum.auto()  # the op gives the one buffer that its `name` stands for
    VALUE = enum.auto()  # a tensor, which has no memory yet


class Allocation(NamedTuple):
    """The op's result shares no memory with its operands."""

    lifetime: Lifetime
    sizes: str | None = None
    """The operand group with a size for each `?` of the result."""
    is_blank: bool = False
    """Whether the elements start undefined."""


class Access(NamedTuple):
    """A load or a store of one element, or of a vector of adjacent ones."""

    array: Use
    subscripts: Sequence[Linear]
    """Of the first element."""
    stored: Use | None = None
    dims: tuple[int | None, ...] = ()
    """For each dimension of the vector, the dimension of the array that it runs along; None if it is broadcast."""
    is_masked: bool = False
    """Whether any lane may be left out."""
    is_clipped: bool = False
    """Whether lanes may lie past the end of the array, and are then left out."""

    @property
    def op(self) -> Operation:
        return self.array.op

    @property
    def is_write(self) -> bool:
        return self.stored is not None

    @property
    def value(self) -> Value:
        """What is loaded or stored."""
        return self.op.result if self.stored is None else self.stored.value

    @property
    def sizes(self) -> list[int]:
        """How far it reaches along each dimension of the array."""
        reach = dict(zip(self.dims, self.value.shaped.static_shape, strict=True)) if self.dims else {}
        return [reach.get(dimension, 1) for dimension in range(len(self.subscripts))]
