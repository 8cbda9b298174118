"""What a function asks of its arguments, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from payload_ir.support.errors import Location


class Parameter(NamedTuple):
    """An argument or a result, as NumPy holds it."""

    type: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None  # None if unranked
    is_scalar: bool
    is_bf16: bool
    is_exact: bool
    """Whether every value of the dtype is one of the type: not so for bf16 or i4."""
    is_copied: bool
    """Whether it has `payload.copy_on_entry`."""
    limits: tuple[int, int] | None
    """The least and the greatest integer that may be given. A signless type takes signed and unsigned ones."""

    @property
    def is_dynamic(self) -> bool:
        return self.shape is None or None in self.shape

    def fits(self, shape: Sequence[int]) -> bool:
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(size in (None, given) for size, given in zip(self.shape, shape, strict=True))
        )


class Axis(NamedTuple):
    argument: int
    dimension: int


class Agreement(NamedTuple):
    """An op needs this dynamic size to be a number, or the size of another axis."""

    axis: Axis
    other: Axis | int
    op_name: str
    location: Location

    def wanted(self, shapes: Sequence[Sequence[int | None]]) -> int | None:
        other = self.other
        return other if isinstance(other, int) else shapes[other.argument][other.dimension]


Pairs = tuple[tuple[int, int], ...]


class Sharing(NamedTuple):
    """By the positions of a function's arguments. Arrays that are only read may always overlap."""

    written: tuple[int, ...]
    """The buffers that a call may change."""
    apart: Pairs
    """Buffers that must not overlap: they are marked so, or one is passed as a copy in another layout."""
    unchanging: Pairs
    """A tensor, and a buffer that must not change it."""
    entangled: tuple[int, ...]
    """The buffers that may still see another's writes, or write what another sees."""
    may_be_same: Pairs
    """Those of `apart` that may also be one and the same array."""
