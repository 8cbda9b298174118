"""Changing loads and stores."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import AffineMapAttr
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.symbolic.indices import as_map, as_value, without_extremes


def set_subscripts(rewriter: Rewriter, op: Operation, subscripts: Sequence[Linear]) -> None:
    """They are its operands `indices`, or a `map` of those. The ops that they need go at the insertion point."""
    if "map" in op.attributes:
        map, indices = as_map([without_extremes(rewriter, subscript) for subscript in subscripts])
        rewriter.set_attribute(op, "map", AffineMapAttr(map))
    else:
        indices = [as_value(rewriter, subscript) for subscript in subscripts]
    rewriter.set_operands(op, {"indices": indices})
