"""Instructions on one register of some element type and width. A width of 1 is a scalar.

In registers f16 and bf16 are floats that have been rounded; they are narrow only in memory.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache

from payload_ir.core import floats
from payload_ir.core.types import BF16, F16, F32, F64, I1, I16, I32, FloatType, IndexType, IntegerType, Type, byte_size
from payload_ir.native.codegen.llvm.code import Code, Unsupported

Operand = str | float
"""A register, a literal, or a number to make a literal of."""

_MAX_INTEGER_WIDTH = 128
_SPLAT = "splat ("


@cache
def scalar_type(element: Type) -> str:
    if element in (F16, BF16, F32, F64):
        return "double" if element == F64 else "float"
    if isinstance(element, IntegerType | IndexType) and 0 < element.width <= _MAX_INTEGER_WIDTH:
        return f"i{element.width}"
    raise Unsupported(f"values of type {element}")


def _float_literal(number: float, element: FloatType) -> str:
    if math.isnan(number):
        return "0xFFF8000000000000" if math.copysign(1, number) < 0 else "0x7FF8000000000000"
    return "0x" + struct.pack(">d", floats.decode(floats.encode(number, element), element)).hex().upper()


class Lanes:
    __slots__ = ("code", "element", "scalar", "type", "width")

    def __init__(self, code: Code, element: Type, width: int = 1) -> None:
        self.code, self.element, self.width = code, element, width
        self.scalar = scalar_type(element)
        self.type = self.vector_of(self.scalar)

    def vector_of(self, scalar: str) -> str:
        return scalar if self.width == 1 else f"<{self.width} x {scalar}>"

    def of(self, element: Type) -> Lanes:
        return Lanes(self.code, element, self.width)

    def wide(self, width: int) -> Lanes:
        return Lanes(self.code, self.element, width)

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, FloatType)

    @property
    def is_half(self) -> bool:
        return self.element in (F16, BF16)

    @property
    def bits(self) -> int:
        """Of one lane in a register."""
        return {"float": 32, "double": 64}.get(self.scalar) or int(self.scalar[1:])

    @property
    def integers(self) -> Lanes:
        return self.of(IntegerType(self.bits))

    @property
    def suffix(self) -> str:
        """What an intrinsic's name ends in."""
        return f"{f'v{self.width}' if self.width > 1 else ''}{'f' if self.is_float else 'i'}{self.bits}"

    # Constants and lanes

    def _literal(self, number: float) -> str:
        if isinstance(self.element, FloatType):
            return _float_literal(number, self.element)
        if self.bits == 1:
            return "true" if int(number) & 1 else "false"
        half = 1 << self.bits - 1
        return str((int(number) + half) % (2 * half) - half)

    def constant(self, value: Operand) -> str:
        return value if isinstance(value, str) else self.splat(self._literal(value))

    def constants(self, numbers: Sequence[float]) -> str:
        """These numbers, and then zeros."""
        literals = [self._literal(number) for number in numbers]
        if len(set(literals)) == 1 and len(literals) == self.width:
            return self.splat(literals[0])
        literals += [self._literal(0)] * (self.width - len(literals))
        return "<" + ", ".join(f"{self.scalar} {literal}" for literal in literals) + ">"

    def splat(self, scalar: str) -> str:
        if self.width == 1:
            return scalar
        if scalar[0] != "%":
            return f"{_SPLAT}{self.scalar} {scalar})"
        name = self.shuffle(self.insert("poison", scalar, 0), "poison", [0] * self.width)
        self.code.splats[name] = scalar
        return name

    def shared(self, register: str) -> str | None:
        """The scalar that all lanes are known to hold."""
        if self.width == 1:
            return register
        return register[:-1].rpartition(" ")[2] if register.startswith(_SPLAT) else self.code.splats.get(register)

    def number(self, register: str) -> float | None:
        """The constant that all lanes are known to hold."""
        literal = self.shared(register)
        if literal is None or literal[0] in "%p":
            return None
        if self.is_float:
            return float(struct.unpack(">d", bytes.fromhex(literal[2:]))[0])
        return int(literal == "true") if self.bits == 1 else int(literal)

    def lane(self, register: str, position: int) -> str:
        return self.shared(register) or self.code.pure(f"extractelement {self.type} {register}, i32 {position}")

    def insert(self, register: str, scalar: str, position: int) -> str:
        return self.code.pure(f"insertelement {self.type} {register}, {self.scalar} {scalar}, i32 {position}")

    def from_scalars(self, scalars: Sequence[str | None]) -> str:
        """A register of these lanes; those that are None or left out hold anything."""
        present = [(position, scalar) for position, scalar in enumerate(scalars) if scalar is not None]
        if len({scalar for _, scalar in present}) == 1:
            return self.splat(present[0][1])
        register = self.constant(0)
        for position, scalar in present:
            register = self.insert(register, scalar, position)
        return register

    def shuffle(self, a: str, b: str, picks: Sequence[int | None]) -> str:
        """As many lanes as there are picks, numbered through `a` and then `b`."""
        mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
        return self.code.pure(f"shufflevector {self.type} {a}, {self.type} {b}, <{len(picks)} x i32> <{mask}>")

    # Arithmetic

    def op(self, instruction: str, a: Operand, b: Operand) -> str:
        return self.code.pure(f"{instruction} {self.type} {self.constant(a)}, {self.constant(b)}")

    def unary(self, instruction: str, a: str) -> str:
        return self.code.pure(f"{instruction} {self.type} {a}")

    def compare(self, predicate: str, a: Operand, b: Operand) -> str:
        return self.op(f"{'fcmp' if self.is_float else 'icmp'} {predicate}", a, b)

    def select(self, condition: str, a: Operand, b: Operand) -> str:
        known = self.of(I1).number(condition)
        if known is not None:
            return self.constant(a if known else b)
        choices = f"{self.type} {self.constant(a)}, {self.type} {self.constant(b)}"
        return self.code.pure(f"select {self.vector_of('i1')} {condition}, {choices}")

    def intrinsic(self, name: str, *operands: Operand, flags: Sequence[tuple[str, str]] = ()) -> str:
        arguments = [(self.type, self.constant(operand)) for operand in operands]
        return self.code.pure(self.code.call(self.type, f"llvm.{name}.{self.suffix}", *arguments, *flags))

    def multiply_add(self, a: Operand, b: Operand, c: Operand) -> str:
        """Rounded once if the processor can. `llvm.fmuladd` would leave that open, and fold constants its own way."""
        if self.code.target.features.isdisjoint(("f16c", "neon")):
            return self.op("fadd", self.op("fmul", a, b), c)
        return self.intrinsic("fma", a, b, c)

    def cast(self, instruction: str, a: str, to: Lanes) -> str:
        return a if to.type == self.type else self.code.pure(f"{instruction} {self.type} {a} to {to.type}")

    def resize(self, a: str, to: Lanes, signed: bool) -> str:
        """An integer as one of another width."""
        return self.cast("trunc" if to.bits < self.bits else "sext" if signed else "zext", a, to)

    def to_bits(self, a: str) -> str:
        return self.cast("bitcast", a, self.integers)

    def from_bits(self, a: str) -> str:
        return self.integers.cast("bitcast", a, self)

    def any_lane(self, mask: str) -> str:
        if self.width == 1:
            return mask
        return self.code.pure(self.code.call("i1", f"llvm.vector.reduce.or.v{self.width}i1", (self.of(I1).type, mask)))

    # Narrow types

    def rounded(self, a: str) -> str:
        """A float, rounded to this element if that is narrower."""
        return self.from_memory(self.to_memory(a, exact=False)) if self.is_half else a

    @property
    def in_memory(self) -> Lanes:
        return self if self.element in (F32, F64) else self.of(IntegerType(8 * byte_size(self.element)))

    def from_memory(self, a: str) -> str:
        if self.element == BF16:
            return self.from_bits(self.integers.op("shl", self.of(I16).cast("zext", a, self.integers), 16))
        if self.element == F16:
            half = self.code.pure(f"bitcast {self.in_memory.type} {a} to {self._halves()}")
            return self.code.pure(f"fpext {self._halves()} {half} to {self.type}")
        return self.in_memory.cast("trunc", a, self)

    def to_memory(self, a: str, exact: bool = True) -> str:
        if self.element == BF16:
            words, bits = self.of(I32), self.to_bits(a)
            if not exact:  # to nearest even, by hand: the processor's instruction flushes denormals
                odd = words.op("and", words.op("lshr", bits, 16), 1)
                nearest = words.op("add", words.op("add", bits, 0x7FFF), odd)
                bits = words.select(self.compare("uno", a, a), words.op("or", bits, 0x400000), nearest)
            return words.cast("trunc", words.op("lshr", bits, 16), self.in_memory)
        if self.element == F16:
            half = self.code.pure(f"fptrunc {self.type} {a} to {self._halves()}")
            return self.code.pure(f"bitcast {self._halves()} {half} to {self.in_memory.type}")
        unsigned = isinstance(self.element, IntegerType) and (self.element.sign == "u" or self.element == I1)
        return self.resize(a, self.in_memory, signed=not unsigned)

    def _halves(self) -> str:
        if self.code.target.features.isdisjoint(("f16c", "neon")):
            raise Unsupported("f16 on a processor without AVX2")
        return self.vector_of("half")
