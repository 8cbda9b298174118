"""What the vector ops' records share."""

from __future__ import annotations

from collections.abc import Iterable

from payload_ir.core.attributes import DialectAttr
from payload_ir.core.definition import Constraint
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I1, FloatType, IndexType, IntegerType, Type, VectorType, element_of
from payload_ir.dialects.declare import enum, instance, require

Dimension = tuple[int, bool]
"""A size, and whether it is scalable."""

_INTEGER_KINDS = ("minui", "minsi", "maxui", "maxsi", "and", "or", "xor")
_FLOAT_KINDS = ("minnumf", "maxnumf", "minimumf", "maximumf")
KIND = enum("vector.kind", ("add", "mul", *_INTEGER_KINDS, *_FLOAT_KINDS))
ROWS = Constraint("a vector with a dimension", lambda type: isinstance(type, VectorType) and type.rank > 0)
MASK = Constraint("a vector of `i1` with a dimension", lambda type: ROWS.holds(type) and type.element == I1)
NUMBERS = instance("a number or a vector", VectorType, IntegerType, IndexType, FloatType)


def dimensions(type: Type) -> list[Dimension]:
    """A scalar has none."""
    if not isinstance(type, VectorType):
        return []
    return [(size, i in type.scalable) for i, size in enumerate(type.static_shape)]


def vector_of(sizes: Iterable[Dimension], element: Type) -> VectorType:
    sizes = list(sizes)
    return VectorType(tuple(size for size, _ in sizes), element, tuple(i for i, size in enumerate(sizes) if size[1]))


def vector_or_scalar(sizes: Iterable[Dimension], element: Type) -> Type:
    type = vector_of(sizes, element)
    return type if type.rank else element


def require_type(op: Operation, value: Value, wanted: Type, role: str = "result") -> None:
    if value.type != wanted:
        require(op, False, f"needs `{wanted}` for its {role}, not `{value.type}`")


def require_one_element(op: Operation, *values: Value) -> None:
    require(op, len({element_of(value.type) for value in values}) == 1, "cannot change the element type")


def require_suitable_kind(op: Operation, element: Type) -> None:
    kind = op.attribute("kind", DialectAttr).body
    allowed = FloatType if kind in _FLOAT_KINDS else IntegerType | IndexType
    suits = isinstance(element, allowed) or (isinstance(element, FloatType) and kind not in _INTEGER_KINDS)
    require(op, suits, f"cannot combine `{element}` with `{kind}`")
