"""`tensor.pad`."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import Shape
from payload_ir.interfaces.shapes import sizes_of
from payload_ir.symbolic.constants import constant_of
from payload_ir.symbolic.indices import Index, emit, linear, merge_mixed


@frozen
class Pad:
    op: Operation

    @property
    def source(self) -> Value:
        return self.op.operands[0]

    @property
    def low(self) -> list[Index]:
        return merge_mixed(self.op.integers("static_low"), self.op.group("low"))

    @property
    def high(self) -> list[Index]:
        return merge_mixed(self.op.integers("static_high"), self.op.group("high"))

    @property
    def uniform_value(self) -> Value | None:
        """The padding, if it is the same everywhere. It may be a constant inside the op: see `value_outside`."""
        (value,) = self.op.body.terminator.operands
        return value if constant_of(value) is not None or not self.op.contains(value) else None

    def value_outside(self, rewriter: Rewriter) -> Value | None:
        """`uniform_value`, usable at the insertion point."""
        value = self.uniform_value
        if value is not None and value.op is not None and self.op.contains(value):
            return rewriter.clone(value.op).result
        return value

    def sizes(self, rewriter: Rewriter) -> list[Index]:
        """The result's sizes, as static as its type."""
        columns = zip(self.op.result.shaped.shape, self.low, sizes_of(rewriter, self.source), self.high, strict=True)
        return [
            emit(rewriter, linear(low) + linear(size) + linear(high)) if static is None else static
            for static, low, size, high in columns
        ]


def padded_shape(source: Shape, low: Sequence[Index], high: Sequence[Index]) -> Shape:
    return tuple(
        before + size + after if size is not None and isinstance(before, int) and isinstance(after, int) else None
        for size, before, after in zip(source, low, high, strict=True)
    )
