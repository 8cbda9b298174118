"""The frame of every arith and math fold: constants element by element, then identities."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from payload_ir.core.attributes import Attribute, DenseElementsAttr, FloatAttr, IntegerAttr, dense, scalar
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import BF16, F16, F32, F64, IndexType, IntegerType, ShapedType, Type, element_of
from payload_ir.symbolic.constants import constant_of

Element = IntegerAttr | FloatAttr
Computation = Callable[..., Any]
"""From the op and an element of each operand: a number or an element (a tuple, for two results); None if undefined."""
Identity = Callable[[Operation], Any]
"""An operand, another existing value or a number that the op is certain to give (a tuple, for two results), or None."""
Fold = Callable[[Operation], Sequence[Value | Attribute] | None]

MAX_FOLDED_ELEMENTS = 1 << 12  # larger constants are weights, and computing on them is the engines' work
_FLOATS = (F16, BF16, F32, F64)  # those that a Python float rounds to correctly


def signed(integer: IntegerAttr) -> int:
    return -integer.value if width_of(integer.type) == 1 else integer.value


def unsigned(integer: IntegerAttr) -> int:
    return integer.value % (1 << width_of(integer.type))


def width_of(type: Type) -> int:
    """Of a number, or of the elements of a shaped type."""
    width: int = getattr(element_of(type), "width")  # noqa: B009 (three classes have one)
    return width


def is_foldable(type: Type) -> bool:
    element = element_of(type)
    return (isinstance(element, IntegerType | IndexType) and element.width > 0) or element in _FLOATS


def fold_with(compute: Computation | None, identity: Identity | None = None) -> Fold:
    def fold(op: Operation) -> Sequence[Value | Attribute] | None:
        found = _fold_constants(op, compute) if compute else None
        if found is None and identity is not None and (same := identity(op)) is not None:
            parts = zip(same if isinstance(same, tuple) else (same,), op.results, strict=True)
            made = [part if isinstance(part, Value) else _constant([part], result.type) for part, result in parts]
            return None if None in made else [part for part in made if part is not None]
        return found

    return fold


def _fold_constants(op: Operation, compute: Computation) -> list[Attribute] | None:
    constants: list[Element | DenseElementsAttr] = []
    for operand in op.operands:
        constant = constant_of(operand)
        if not isinstance(constant, Element | DenseElementsAttr) or not is_foldable(operand.type):
            return None
        constants.append(constant)
    counts = [c.type.count for c in constants if isinstance(c, DenseElementsAttr) and not c.is_splat]
    count = counts[0] if counts else 1
    if not 0 < count <= MAX_FOLDED_ELEMENTS or not all(is_foldable(result.type) for result in op.results):
        return None
    rows = []
    for position in range(count):
        row = compute(op, *(c.element(position) if isinstance(c, DenseElementsAttr) else c for c in constants))
        if row is None:
            return None
        rows.append(row if isinstance(row, tuple) else (row,))
    made = [_constant(column, result.type) for column, result in zip(zip(*rows, strict=True), op.results, strict=True)]
    return None if None in made else [attribute for attribute in made if attribute is not None]


def _constant(numbers: Sequence[Element | float], type: Type) -> Attribute | None:
    """None if no constant can have the type."""
    element = element_of(type)
    if not is_foldable(type):
        return None
    elements = [number if isinstance(number, Attribute) else scalar(number, element) for number in numbers]
    if element is type:
        return elements[0]
    return dense(type, elements) if isinstance(type, ShapedType) and type.is_static else None
