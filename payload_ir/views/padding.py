"""`tensor.pad`."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.attributes import UNIT, Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, Shape
from payload_ir.views.constants import constant_of
from payload_ir.views.indices import Index, emit, linear, merge_mixed, split_mixed
from payload_ir.views.shapes import sizes_of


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


def build_pad(
    rewriter: Rewriter,
    source: Value,
    low: Sequence[Index],
    high: Sequence[Index],
    padding: Value,
    shape: Shape | None = None,
    nofold: bool = False,
) -> Operation:
    """`shape` is for a caller who knows more of the result's sizes than the operands show."""
    (static_low, dynamic_low), (static_high, dynamic_high) = split_mixed(low), split_mixed(high)
    attributes: dict[str, Attribute] = {"static_low": static_low, "static_high": static_high}
    if nofold:
        attributes["nofold"] = UNIT
    type = source.shaped.with_shape(padded_shape(source.shaped.shape, low, high) if shape is None else shape)
    op = rewriter.create(
        "tensor.pad", {"source": source, "low": dynamic_low, "high": dynamic_high}, [type], attributes, 1
    )
    with rewriter.at_end(rewriter.add_block(op.regions[0], [INDEX] * type.rank)):
        rewriter.create("tensor.yield", [padding])
    return op
