"""Builders for the vector ops that change a value's shape. Each makes no op where none is needed."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import AffineMapAttr, ArrayAttr, Attribute, DenseArrayAttr, DialectAttr, integer_array
from payload_ir.core.ir import Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, VectorType, element_of
from payload_ir.symbolic.indices import Index, as_value


def broadcast(rewriter: Rewriter, value: Value, shape: Sequence[int | None]) -> Value:
    """A scalar or vector, repeated along new leading dimensions. An empty shape leaves a scalar as it is."""
    type = VectorType(tuple(shape), element_of(value.type))
    return value if not shape or value.type == type else rewriter.value("vector.broadcast", [value], type)


def shape_cast(rewriter: Rewriter, vector: Value, shape: Sequence[int | None]) -> Value:
    type = vector.shaped.with_shape(shape)
    return vector if vector.type == type else rewriter.value("vector.shape_cast", [vector], type)


def transpose(rewriter: Rewriter, vector: Value, permutation: Sequence[int]) -> Value:
    if list(permutation) == sorted(permutation):
        return vector
    type = vector.shaped.with_shape(vector.shaped.shape[axis] for axis in permutation)
    return rewriter.value("vector.transpose", [vector], type, permutation=DenseArrayAttr(tuple(permutation)))


def extract_lane(rewriter: Rewriter, vector: Value, position: Sequence[int]) -> Value:
    element = vector.shaped.element
    return rewriter.value("vector.extract", [vector], element, static_position=DenseArrayAttr(tuple(position)))


def extract_part(rewriter: Rewriter, vector: Value, offsets: Sequence[int], sizes: Sequence[int]) -> Value:
    if tuple(sizes) == vector.shaped.shape:
        return vector
    parts = {"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}
    attributes = {name: integer_array(numbers) for name, numbers in parts.items()}
    return rewriter.value("vector.extract_strided_slice", [vector], vector.shaped.with_shape(sizes), **attributes)


def create_mask(rewriter: Rewriter, counts: Sequence[Linear | Index], shape: Sequence[int | None]) -> Value:
    """True in the first `counts[i]` positions of each dimension."""
    bounds = [as_value(rewriter, count) for count in counts]
    return rewriter.value("vector.create_mask", bounds, VectorType(tuple(shape), I1))


def select(rewriter: Rewriter, mask: Value, chosen: Value, otherwise: Value) -> Value:
    return rewriter.value("arith.select", [mask, chosen, otherwise], chosen.type)


def contract(
    rewriter: Rewriter, lhs: Value, rhs: Value, total: Value, axes: Sequence[Sequence[int]], **marks: Attribute
) -> Value:
    """`total + lhs * rhs`, summed over the loops that `total` lacks. `axes` names the loops of each of the three."""
    loops = list(dict.fromkeys([*axes[2], *axes[0], *axes[1]]))
    maps = [AffineMapAttr(AffineMap.projection(len(loops), map(loops.index, own))) for own in axes]
    kinds = [DialectAttr("vector.iterator_type", "parallel" if loop in axes[2] else "reduction") for loop in loops]
    attributes = {"indexing_maps": ArrayAttr(tuple(maps)), "iterator_types": ArrayAttr(tuple(kinds))}
    return rewriter.value("vector.contract", [lhs, rhs, total], total.type, **attributes, **marks)
