"""`tensor.pad`, and what it shares with `tensor.generate`."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import Shape
from payload_ir.symbolic.constants import constant_of
from payload_ir.symbolic.indices import Index, merge_mixed

GENERATING_OPS = ("tensor.generate", "tensor.pad")
"""Their region computes an element from its subscripts."""


@frozen
class Pad:
    op: Operation

    @property
    def source(self) -> Value:
        return self.op.operand("source")

    @property
    def low(self) -> list[Index]:
        return merge_mixed(self.op.integers("static_low"), self.op.group("low"))

    @property
    def high(self) -> list[Index]:
        return merge_mixed(self.op.integers("static_high"), self.op.group("high"))

    @property
    def uniform_value(self) -> Value | None:
        """The padding, if it is the same everywhere. It may be a constant inside the op: see `uniform_padding`."""
        (value,) = self.op.body.terminator.operands
        return value if constant_of(value) is not None or not self.op.contains(value) else None


def padded_shape(source: Shape, low: Sequence[Index], high: Sequence[Index]) -> Shape:
    return tuple(
        before + size + after if size is not None and isinstance(before, int) and isinstance(after, int) else None
        for size, before, after in zip(source, low, high, strict=True)
    )
