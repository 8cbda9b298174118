"""Building `tensor.pad`."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import UNIT, Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, Shape
from payload_ir.interfaces.padding import Pad, padded_shape
from payload_ir.symbolic.indices import Index, split_mixed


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


def uniform_padding(rewriter: Rewriter, pad: Pad) -> Value | None:
    """`pad.uniform_value`, usable at the insertion point."""
    value = pad.uniform_value
    if value is not None and value.op is not None and pad.op.contains(value):
        return rewriter.clone(value.op).result
    return value
