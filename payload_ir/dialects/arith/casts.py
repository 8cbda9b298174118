"""What the casts compute, which pairs of them cancel, and which types they connect."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from payload_ir.core.attributes import FloatAttr, IntegerAttr, from_bits, scalar
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import INDEX, Type, element_of
from payload_ir.dialects.arith.folding import Computation, Element, Identity, unsigned, width_of
from payload_ir.dialects.arith.integers import Reading
from payload_ir.dialects.arith.reals import nearest_double
from payload_ir.support.errors import Error

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")


def resize(read: Reading) -> Computation:
    return lambda op, integer: read(integer)


def to_float(read: Reading) -> Computation:
    def compute(op: Operation, integer: IntegerAttr) -> float | None:
        number = read(integer)
        return nearest_double(Fraction(number), element_of(op.result.type)) if number.bit_length() < 1000 else None

    return compute


def to_integer(read: Reading) -> Computation:
    def compute(op: Operation, number: FloatAttr) -> IntegerAttr | None:
        if not math.isfinite(number.value):
            return None
        whole = scalar(math.trunc(number.value), element_of(op.result.type))
        return whole if isinstance(whole, IntegerAttr) and read(whole) == math.trunc(number.value) else None

    return compute


def convert_float(op: Operation, number: FloatAttr) -> Element | None:
    converted = scalar(number.value, element_of(op.result.type))
    mode = op.find("roundingmode", IntegerAttr)
    return converted if mode is None or mode.value == 0 or converted.value == number.value else None


def reinterpret(op: Operation, number: Element) -> Element:
    return from_bits(number.bits if isinstance(number, FloatAttr) else unsigned(number), element_of(op.result.type))


def undoes(*inner_names: str) -> Identity:
    """A cast back to the type before another that lost no bits."""

    def identity(op: Operation) -> Value | None:
        (middle,) = op.operands
        inner = middle.defined_by(*inner_names)
        source = inner.operand("in") if inner and middle.type != op.result.type else middle
        return source if source.type == op.result.type and width_of(middle.type) >= width_of(source.type) else None

    return identity


def cast_verifier(holds: Callable[[Type, Type], bool], demand: str) -> Callable[[Operation], None]:
    def verify(op: Operation) -> None:
        source, target = op.operand("in").type, op.result.type
        if not holds(element_of(source), element_of(target)):
            raise Error(f"`{op.name}` cannot make a `{target}` of a `{source}`: {demand}", op.location)

    return verify


WIDENS = cast_verifier(lambda a, b: width_of(a) < width_of(b), "the result must be wider")
NARROWS = cast_verifier(lambda a, b: width_of(a) > width_of(b), "the result must be narrower")
KEEPS_WIDTH = cast_verifier(lambda a, b: width_of(a) == width_of(b), "the widths must be equal")
CROSSES_INDEX = cast_verifier(lambda a, b: (a == INDEX) != (b == INDEX), "just one of them must be of `index`")
