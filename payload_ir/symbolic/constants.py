"""Reading and making constants."""

from __future__ import annotations

from payload_ir.core.attributes import Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, dense, scalar
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, Type, element_of


def constant_of(value: Value) -> Attribute | None:
    op = value.op
    return op.attributes["value"] if op is not None and op.name == "arith.constant" else None


def integer_of(value: Value | int) -> int | None:
    """The number, if this is one or a scalar integer constant."""
    if isinstance(value, int):
        return value
    attribute = constant_of(value)
    return attribute.value if isinstance(attribute, IntegerAttr) else None


def splat_of(value: Value) -> IntegerAttr | FloatAttr | None:
    """A scalar constant, or the one element of a splat."""
    attribute = constant_of(value)
    if isinstance(attribute, DenseElementsAttr) and attribute.is_splat:
        is_complex = hasattr(attribute.type.element, "element")
        return None if is_complex else attribute.element(0)
    return attribute if isinstance(attribute, IntegerAttr | FloatAttr) else None


def constant(rewriter: Rewriter, number: float | IntegerAttr | FloatAttr, type: Type) -> Value:
    """A new scalar constant, or a splat if the type is shaped."""
    element = number if isinstance(number, Attribute) else scalar(number, element_of(type))
    attribute = dense(type, [element]) if isinstance(type, ShapedType) else element
    return rewriter.value("arith.constant", (), type, value=attribute)
