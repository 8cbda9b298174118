"""When a tensor op could be undefined if it ran where it was not going to."""

from __future__ import annotations

from collections.abc import Iterable

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.types import ShapedType
from payload_ir.dialects.shape_checks import slice_may_overrun
from payload_ir.dialects.tensor.folds import flat_position
from payload_ir.interfaces.padding import Pad, padded_shape
from payload_ir.interfaces.shapes import given_sizes, size_asked
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index


def _may_be_negative(sizes: Iterable[Index]) -> bool:
    def is_size(size: Index) -> bool:
        number = integer_of(size)
        if number is not None:
            return number >= 0
        return not isinstance(size, int) and size.op is not None and size.op.has(Trait.SIZE_QUERY)

    return not all(map(is_size, sizes))


def dynamic_sizes(op: Operation) -> bool:
    """For ops that are given the dynamic sizes of their result."""
    return _may_be_negative(given_sizes(op))


def cast(op: Operation) -> bool:
    """If it claims a rank or a size that its source does not show."""
    source, result = op.operand("source").type, op.result.type
    if not isinstance(result, ShapedType):
        return False
    if not isinstance(source, ShapedType):
        return True
    return any(known is None and claimed is not None for known, claimed in zip(source.shape, result.shape, strict=True))


def dim(op: Operation) -> bool:
    return size_asked(op.result) is None


def extract(op: Operation) -> bool:
    return flat_position(op.operand("tensor").shaped, op.group("indices")) is None


def insert(op: Operation) -> bool:
    return flat_position(op.operand("dest").shaped, op.group("indices")) is None


def extract_slice(op: Operation) -> bool:
    return slice_may_overrun(op, op.operand("source").shaped)


def insert_slice(op: Operation) -> bool:
    return slice_may_overrun(op, op.operand("dest").shaped) or not op.operand("source").shaped.is_static


def pad(op: Operation) -> bool:
    view = Pad(op)
    claims_more = padded_shape(view.source.shaped.shape, view.low, view.high) != op.result.shaped.shape
    return claims_more or _may_be_negative([*view.low, *view.high])
