"""Tensor ops whose result is an existing value or a constant."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, dense
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import INDEX, FloatType, IndexType, IntegerType, ShapedType
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import is_regrouping, reassociation_of
from payload_ir.interfaces.shapes import size_asked, size_from_operands, size_term
from payload_ir.interfaces.slices import Slice
from payload_ir.symbolic.constants import constant_of, integer_of, splat_of
from payload_ir.symbolic.indices import same_index

Folded = Sequence[Value | Attribute] | None


def same_type_source(op: Operation) -> Folded:
    """For ops that do nothing if they keep their only input's type."""
    return op.operands if [operand.type for operand in op.operands] == [op.result.type] else None


def rank(op: Operation) -> Folded:
    type = op.operand("tensor").type
    return [IntegerAttr(type.rank, INDEX)] if isinstance(type, ShapedType) else None


def dim(op: Operation) -> Folded:
    """Looks no further than the tensor's own op, so that a long chain stays linear in time."""
    if (asked := size_asked(op.result)) is None:
        return None
    size = size_term(*asked)
    if size.terms:
        size = size_from_operands(*asked) or size
    if not size.terms:
        return [IntegerAttr(size.constant, INDEX)]
    return [size.as_atom] if isinstance(size.as_atom, Value) else None


def flat_position(type: ShapedType, indices: Sequence[Value]) -> int | None:
    """The row-major position, if constants show that there is such an element."""
    position = 0
    for size, index in zip(type.shape, map(integer_of, indices), strict=True):
        if size is None or index is None or not 0 <= index < size:
            return None
        position = position * size + index
    return position


def extract(op: Operation) -> Folded:
    tensor, indices = op.operand("tensor"), op.group("indices")
    if (element := splat_of(tensor)) is not None:
        return [element]
    if source := tensor.defined_by("tensor.splat"):
        return source.group("input")
    if (source := tensor.defined_by("tensor.insert")) and all(map(same_index, source.group("indices"), indices)):
        return source.group("scalar")
    position = flat_position(tensor.shaped, indices)
    if position is None:
        return None
    if source := tensor.defined_by("tensor.from_elements"):
        return [source.operands[position]]
    elements = constant_of(tensor)
    holds_numbers = isinstance(tensor.shaped.element, IntegerType | IndexType | FloatType)
    return [elements.element(position)] if isinstance(elements, DenseElementsAttr) and holds_numbers else None


def insert(op: Operation) -> Folded:
    scalar, dest = op.operand("scalar"), op.operand("dest")
    element = splat_of(dest)
    return [dest] if element is not None and element == constant_of(scalar) else None


def from_elements(op: Operation) -> Folded:
    """Also folds `tensor.splat`, whose one element stands for all."""
    type = op.result.shaped
    numbers = [found for found in map(constant_of, op.operands) if isinstance(found, IntegerAttr | FloatAttr)]
    return [dense(type, numbers)] if numbers and len(numbers) == len(op.operands) and type.is_static else None


def _splat_like(source: Value, result: Value) -> Folded:
    element, type = splat_of(source), result.type
    is_static = isinstance(type, ShapedType) and type.is_static and type.count > 0
    return [dense(result.shaped, [element])] if element is not None and is_static else None


def _is_whole(part: Slice, whole: Value, small: Value) -> bool:
    type = whole.shaped
    if type != small.type or not type.is_static:
        return False
    return part.same_as(Slice.dense([0] * type.rank, type.static_shape))


def extract_slice(op: Operation) -> Folded:
    source, part = op.operand("source"), Slice.of(op)
    if _is_whole(part, source, op.result):
        return [source]
    inserted = source.defined_by("tensor.insert_slice")
    if inserted and inserted.operand("source").type == op.result.type and Slice.of(inserted).same_as(part):
        return inserted.group("source")
    return _splat_like(source, op.result)


def insert_slice(op: Operation) -> Folded:
    source, dest, part = op.operand("source"), op.operand("dest"), Slice.of(op)
    if _is_whole(part, dest, source):
        return [source]
    extracted = source.defined_by("tensor.extract_slice")
    if extracted and extracted.operand("source") is dest and Slice.of(extracted).same_as(part):
        return [dest]
    return [dest] if any(integer_of(size) == 0 for size in part.sizes) else None


def reshaped(op: Operation) -> Folded:
    """For `expand_shape` and `collapse_shape`."""
    source, type = op.operand("src"), op.result.shaped
    if source.type == type:
        return [source]
    elements = constant_of(source)
    if isinstance(elements, DenseElementsAttr) and type.is_static:
        return [DenseElementsAttr(type, elements.data)]
    inverse = source.op
    if inverse is None or not is_regrouping(inverse) or inverse.operand("src").type != type:
        return None
    if type.shape.count(None) < 2:  # the count of elements settles one size
        return inverse.group("src")
    groups = reassociation_of(op)
    if inverse.name == op.name or groups != reassociation_of(inverse):
        return None
    is_settled = op.name == "tensor.collapse_shape" or all([type.shape[d] for d in g].count(None) < 2 for g in groups)
    return inverse.group("src") if is_settled else None


def reshape(op: Operation) -> Folded:
    source, type = op.operand("source"), op.result.type
    if source.type == type and isinstance(type, ShapedType) and (type.is_static or type.rank == 1):
        return [source]
    elements = constant_of(source)
    if isinstance(elements, DenseElementsAttr) and isinstance(type, ShapedType) and type.is_static:
        return [DenseElementsAttr(type, elements.data)]
    return None


def gather(op: Operation) -> Folded:
    return _splat_like(op.operand("source"), op.result)


def pad(op: Operation) -> Folded:
    view = Pad(op)
    adds_nothing = all(integer_of(amount) == 0 for amount in (*view.low, *view.high))
    return (
        [view.source] if adds_nothing and view.source.type == op.result.type and "nofold" not in op.attributes else None
    )
