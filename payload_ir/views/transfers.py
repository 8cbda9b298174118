"""`vector.transfer_read` and `vector.transfer_write`, and their scalar counterparts."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import frozen

from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import FALSE, TRUE, AffineMapAttr, ArrayAttr, Attribute
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, VectorType, is_tensor
from payload_ir.views.indices import Index, as_value, linear
from payload_ir.views.shapes import size_of
from payload_ir.views.vectors import broadcast, create_mask, select

READ, WRITE = "vector.transfer_read", "vector.transfer_write"


@frozen
class Transfer:
    op: Operation

    @property
    def base(self) -> Value:
        return self.op.operand("base")

    @property
    def vector(self) -> Value:
        return self.op.result if self.op.name == READ else self.op.operands[0]

    @property
    def offsets(self) -> list[Linear]:
        return [linear(index) for index in self.op.group("indices")]

    @property
    def dims(self) -> tuple[int | None, ...]:
        """For each dimension of the vector, the dimension of the base that it runs along; None if it is broadcast."""
        return self.op.attribute("permutation_map", AffineMapAttr).value.positions

    @property
    def in_bounds(self) -> list[bool]:
        return [bool(flag) for flag in self.op.integers("in_bounds")]

    @property
    def sizes(self) -> list[int]:
        """How far it reaches along each dimension of the base."""
        reach = dict(zip(self.dims, self.vector.shaped.static_shape, strict=True))
        return [reach.get(dimension, 1) for dimension in range(self.base.shaped.rank)]

    @property
    def is_plain(self) -> bool:
        """Whether it is an unmasked transfer of a fixed number of scalar elements."""
        type, parent = self.vector.type, self.op.parent
        return (
            isinstance(type, VectorType)
            and not type.scalable
            and isinstance(self.base.type, ShapedType)
            and self.base.type.element == type.element
            and not self.op.group("mask")
            and (parent is None or parent.name != "vector.mask")
        )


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


def are_disjoint(a: Sequence[tuple[Linear, Linear | int]], b: Sequence[tuple[Linear, Linear | int]]) -> bool:
    """Whether two boxes, each an offset and a size per dimension, are a known distance apart along some dimension."""
    gaps = (
        gap
        for (start, size), (other_start, other_size) in zip(a, b, strict=True)
        for gap in (other_start - start - size, start - other_start - other_size)
    )
    return any(not gap.terms and gap.constant >= 0 for gap in gaps)
