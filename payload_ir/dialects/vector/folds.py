"""Vector ops whose result is a value that exists already, or a constant."""

from __future__ import annotations

import math
from collections.abc import Sequence

from payload_ir.core.attributes import Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, dense, scalar
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I1, Type, VectorType, byte_size
from payload_ir.symbolic.constants import constant_of, integer_of, splat_of
from payload_ir.symbolic.indices import merge_mixed

Folded = Sequence[Value | Attribute] | None
_MOST_HOPS = 64  # along a chain of insertions


def _splat(source: Value, type: Type) -> Folded:
    element = splat_of(source)
    return None if element is None else [dense(type, [element]) if isinstance(type, VectorType) else element]


def _unchanged(source: Value, type: Type) -> Folded:
    return [source] if source.type == type else _splat(source, type)


def same_elements(op: Operation) -> Folded:
    """For an op that changes nothing unless it changes the type."""
    return _unchanged(op.operand("source"), op.result.type)


def _undone(op: Operation) -> Folded:
    inner = op.operand("source").defined_by(op.name)
    return inner.operands if inner is not None and inner.operand("source").type == op.result.type else None


def shape_cast(op: Operation) -> Folded:
    elements = constant_of(op.operand("source"))
    if isinstance(elements, DenseElementsAttr):
        return [DenseElementsAttr(op.result.shaped, elements.data)]
    return same_elements(op) or _undone(op)


def bitcast(op: Operation) -> Folded:
    return op.operands if op.operand("source").type == op.result.type else _undone(op)


def transpose(op: Operation) -> Folded:
    source = op.operand("vector")
    moved = [i for i in op.integers("permutation") if source.shaped.shape[i] != 1]
    return (_unchanged if moved == sorted(moved) else _splat)(source, op.result.type)


def position_of(op: Operation) -> list[int] | None:
    """Of an `extract` or an `insert`, if it is constant and inside the vector."""
    position = map(integer_of, merge_mixed(op.integers("static_position"), op.group("dynamic_position")))
    shape = op.operand("dest" if op.name == "vector.insert" else "source").shaped.static_shape
    found = [index for index, size in zip(position, shape, strict=False) if index is not None and 0 <= index < size]
    return found if len(found) == len(op.integers("static_position")) else None


def extract(op: Operation) -> Folded:
    whole, type, position = op.operand("source"), op.result.type, position_of(op)
    if whole.type == type or splat_of(whole) is not None:
        return same_elements(op) if position is not None else None
    for _ in range(_MOST_HOPS):
        insertion = whole.defined_by("vector.insert")
        written = position_of(insertion) if insertion else None
        if insertion is None or written is None or position is None:
            break
        if written == position and insertion.operand("valueToStore").type == type:
            return insertion.group("valueToStore")
        if all(a == b for a, b in zip(written, position, strict=False)):
            break
        whole = insertion.operand("dest")
    if position is None:
        return None
    if (source := whole.defined_by("vector.broadcast")) is not None and source.operand("source").type == type:
        return source.operands
    shape, elements = whole.shaped.static_shape, constant_of(whole)
    first = sum(index * math.prod(shape[i + 1 :]) for i, index in enumerate(position))
    if isinstance(type, VectorType):
        if not isinstance(elements, DenseElementsAttr) or elements.is_splat:
            return None
        size = byte_size(type.element)
        return [dense(type, map(DenseElementsAttr(type, elements.data[first * size :]).element, range(type.count)))]
    if isinstance(elements, DenseElementsAttr):
        return [elements.element(first)]
    listed = whole.defined_by("vector.from_elements")
    return None if listed is None else [listed.operands[first]]


def insertion(op: Operation) -> Folded:
    part, whole = op.operand("valueToStore"), op.operand("dest")
    if part.type == whole.type:
        return [part]
    if op.name == "vector.insert" and position_of(op) is None:
        return None
    return [whole] if splat_of(part) is not None and splat_of(part) == splat_of(whole) else None


def shuffle(op: Operation) -> Folded:
    start = 0
    for operand in op.operands:
        if operand.type == op.result.type and op.integers("mask") == tuple(
            range(start, start + operand.shaped.static_shape[0])
        ):
            return [operand]
        start += (operand.shaped.static_shape or (1,))[0]
    first, second = op.operands
    return _splat(first, op.result.type) if splat_of(first) == splat_of(second) else None


def from_elements(op: Operation) -> Folded:
    source = op.group("elements")[0].defined_by("vector.to_elements")
    if source is not None and source.results == op.operands and source.operand("source").type == op.result.type:
        return source.operands
    numbers = [item for item in map(constant_of, op.operands) if isinstance(item, IntegerAttr | FloatAttr)]
    return [dense(op.result.shaped, numbers)] if len(numbers) == len(op.operands) else None


def to_elements(op: Operation) -> Folded:
    vector = op.operand("source")
    if listed := vector.defined_by("vector.from_elements"):
        return listed.operands
    spread = vector.defined_by("vector.broadcast")
    if spread is None or isinstance(spread.operand("source").type, VectorType):
        return None
    return spread.operands * len(op.results)


def mask(op: Operation) -> Folded:
    """One that is all true or all false."""
    counts, type = [integer_of(count) for count in op.operands or op.integers("mask_dim_sizes")], op.result.type
    assert isinstance(type, VectorType)
    if any(count is not None and count <= 0 for count in counts):
        return [dense(type, [scalar(0, I1)])]
    full = all(
        count is not None and count >= size for count, size in zip(counts, type.static_shape or (1,), strict=True)
    )
    return [dense(type, [scalar(1, I1)])] if full and not type.scalable else None
