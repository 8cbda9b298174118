"""Building `vector.transfer_read` and `vector.transfer_write`."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.sizes import size_of
from payload_ir.builders.vectors import broadcast, create_mask, select
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import FALSE, TRUE, AffineMapAttr, ArrayAttr, Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import VectorType, is_tensor
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.symbolic.indices import Index, as_value, linear


def _attributes(base: Value, dims: Sequence[int | None], in_bounds: Sequence[bool]) -> dict[str, Attribute]:
    map = AffineMap(base.shaped.rank, 0, tuple(0 if dimension is None else Dim(dimension) for dimension in dims))
    flags = ArrayAttr(tuple(TRUE if inside else FALSE for inside in in_bounds))
    return {"permutation_map": AffineMapAttr(map), "in_bounds": flags}


def build_read(
    rewriter: Rewriter,
    base: Value,
    offsets: Sequence[Linear | Index],
    shape: Sequence[int | None] = (),
    dims: Sequence[int | None] = (),
    in_bounds: Sequence[bool] = (),
    padding: Value | None = None,
) -> Value:
    """A vector of `base`, or one element if there is no shape. Lanes out of bounds are poison unless padded."""
    element = base.shaped.element
    indices = [as_value(rewriter, offset) for offset in offsets]
    if not shape:
        return rewriter.value("tensor.extract" if is_tensor(base.type) else "memref.load", [base, *indices], element)
    padding = padding or rewriter.value("ub.poison", (), element)
    type = VectorType(tuple(shape), element)
    operands: dict[str, Value | Sequence[Value]] = {"base": base, "indices": indices, "padding": padding}
    return rewriter.value(READ, operands, type, **_attributes(base, dims, in_bounds))


def build_write(
    rewriter: Rewriter,
    value: Value,
    base: Value,
    offsets: Sequence[Linear | Index],
    dims: Sequence[int | None] = (),
    in_bounds: Sequence[bool] = (),
) -> Operation:
    """Store a vector or one element. On a tensor, the op's result is the new tensor."""
    indices = [as_value(rewriter, offset) for offset in offsets]
    types = [base.type] if is_tensor(base.type) else []
    if not isinstance(value.type, VectorType):
        return rewriter.create("tensor.insert" if types else "memref.store", [value, base, *indices], types)
    operands: dict[str, Value | Sequence[Value]] = {"valueToStore": value, "base": base, "indices": indices}
    return rewriter.create(WRITE, operands, types, _attributes(base, dims, in_bounds))


def with_padding(rewriter: Rewriter, read: Transfer, stored: Value, base: Value) -> Value:
    """What `read` gives when `base` holds `stored` there: its padding shows in the lanes that are out of bounds."""
    padding = read.op.operand("padding")
    if all(read.in_bounds) or padding.defined_by("ub.poison"):
        return stored
    shape = stored.shaped.static_shape
    counts = [
        size if inside or dimension is None else linear(size_of(rewriter, base, dimension)) - read.offsets[dimension]
        for size, dimension, inside in zip(shape, read.dims, read.in_bounds, strict=True)
    ]
    return select(rewriter, create_mask(rewriter, counts, shape), stored, broadcast(rewriter, padding, shape))
