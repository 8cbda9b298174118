"""LLVM's types, and what an instruction can take: registers, constants and symbols."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple


class LlvmType(NamedTuple):
    name: str
    bits: int = 0
    """Of one lane."""
    lanes: int = 1


@cache
def integer_type(bits: int) -> LlvmType:
    return LlvmType(f"i{bits}", bits)


@cache
def vector_type(scalar: LlvmType, lanes: int) -> LlvmType:
    """One lane is the scalar itself."""
    return scalar if lanes == 1 else LlvmType(f"<{lanes} x {scalar.name}>", scalar.bits, lanes)


VOID, POINTER = LlvmType("void"), LlvmType("ptr", 64)
HALF, FLOAT, DOUBLE = LlvmType("half", 16), LlvmType("float", 32), LlvmType("double", 64)
BFLOAT = LlvmType("bfloat", 16)
BIT, INT, WORD = integer_type(1), integer_type(32), integer_type(64)


class Register:
    """A parameter, or the result of an instruction. Later ones in a function have a higher `age`."""

    __slots__ = ("age", "lane", "name", "type")
    number = None

    def __init__(self, type: LlvmType, age: int) -> None:
        self.type, self.age, self.name = type, age, f"%v{age}"
        self.lane: Operand | None = None
        """The scalar that all lanes of a vector are known to hold."""

    def __repr__(self) -> str:
        return self.name


class Constant(NamedTuple):
    type: LlvmType
    name: str
    number: float | None = None
    """The value of a scalar."""
    lane: Constant | None = None


class Symbol(NamedTuple):
    """A global, a function, or a parameter that has the same name in every function."""

    type: LlvmType
    name: str
    number: None = None
    lane: None = None


Operand = Register | Constant | Symbol

TRUE, FALSE = Constant(BIT, "true", 1), Constant(BIT, "false", 0)
NULL = Constant(POINTER, "null")


def integer(number: int, type: LlvmType = WORD) -> Constant:
    """It wraps to the type."""
    if type.bits == 1:
        return TRUE if number & 1 else FALSE
    half = 1 << type.bits - 1
    number = (number + half) % (2 * half) - half
    return Constant(type, str(number), number)


def zero(type: LlvmType) -> Constant:
    return Constant(type, "zeroinitializer")


def poison(type: LlvmType) -> Constant:
    return Constant(type, "poison")


def global_symbol(name: str) -> Symbol:
    return Symbol(POINTER, f"@{name}")
