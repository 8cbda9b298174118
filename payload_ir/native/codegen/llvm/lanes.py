"""Instructions on one register of some element type and width. A width of 1 is a scalar.

In registers f16 and bf16 are floats that have been rounded; they are narrow only in memory.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache, lru_cache

from payload_ir.core import floats
from payload_ir.core.types import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I16,
    I32,
    FloatType,
    IndexType,
    IntegerType,
    Type,
    VectorType,
    byte_size,
)
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Code, Unsupported
from payload_ir.native.codegen.llvm.operands import (
    BIT,
    DOUBLE,
    FLOAT,
    HALF,
    Constant,
    LlvmType,
    Operand,
    Register,
    integer,
    integer_type,
    poison,
    vector_type,
)
from payload_ir.target import Meaning

Term = Operand | float
"""An operand, or a number to make a constant of."""

_MAX_INTEGER_WIDTH = 128


@cache
def scalar_type(element: Type) -> LlvmType:
    if element in (F16, BF16, F32, F64):
        return DOUBLE if element == F64 else FLOAT
    if isinstance(element, IntegerType | IndexType) and 0 < element.width <= _MAX_INTEGER_WIDTH:
        return integer_type(element.width)
    raise Unsupported(f"values of type {element}")


@lru_cache(maxsize=1024)
def _float_constant(number: float, sign: float, element: FloatType) -> Constant:
    """`sign` tells apart the zeros and the NaNs, which the cache would not."""
    if math.isnan(number):
        text = "0xFFF8000000000000" if sign < 0 else "0x7FF8000000000000"
        return Constant(scalar_type(element), text, math.nan)  # the one NaN that equals itself in a tuple
    number = floats.decode(floats.encode(number, element), element)
    return Constant(scalar_type(element), "0x" + struct.pack(">d", number).hex().upper(), number)


class Lanes:
    __slots__ = ("code", "element", "scalar", "type", "width")

    def __init__(self, code: Code, element: Type, width: int = 1) -> None:
        self.code, self.element, self.width = code, element, width
        self.scalar = scalar_type(element)
        self.type = vector_type(self.scalar, width)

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
        return self.scalar.bits

    @property
    def integers(self) -> Lanes:
        return self.of(IntegerType(self.bits))

    @property
    def suffix(self) -> str:
        """What an intrinsic's name ends in."""
        return f"{f'v{self.width}' if self.width > 1 else ''}{'f' if self.is_float else 'i'}{self.bits}"

    # Constants and lanes

    def _scalar_constant(self, number: float) -> Constant:
        if isinstance(self.element, FloatType):
            return _float_constant(number, math.copysign(1, number), self.element)
        return integer(int(number), self.scalar)

    def constant(self, value: Term) -> Operand:
        return value if isinstance(value, Operand) else self.splat(self._scalar_constant(value))

    def constants(self, numbers: Sequence[float]) -> Operand:
        """These numbers, and then zeros."""
        scalars = [self._scalar_constant(number) for number in numbers]
        if len(set(scalars)) == 1 and len(scalars) == self.width:
            return self.splat(scalars[0])
        scalars += [self._scalar_constant(0)] * (self.width - len(scalars))
        return Constant(self.type, "<" + ", ".join(f"{self.scalar.name} {each.name}" for each in scalars) + ">")

    def splat(self, scalar: Operand) -> Operand:
        if self.width == 1:
            return scalar
        if isinstance(scalar, Constant):
            return Constant(self.type, f"splat ({self.scalar.name} {scalar.name})", lane=scalar)
        register = self.shuffle(self.insert(poison(self.type), scalar, 0), None, [0] * self.width)
        register.lane = scalar
        return register

    def shared(self, register: Operand) -> Operand | None:
        """The scalar that all lanes are known to hold."""
        return register if self.width == 1 else register.lane

    def number(self, register: Operand) -> float | None:
        """The constant that all lanes are known to hold."""
        scalar = self.shared(register)
        return None if scalar is None else scalar.number

    def lane(self, register: Operand, position: int) -> Operand:
        return self.shared(register) or self.code.pure(instructions.extract(self.scalar, register, position))

    def insert(self, register: Operand, scalar: Operand, position: int) -> Operand:
        return self.code.pure(instructions.insert(register, scalar, position))

    def from_scalars(self, scalars: Sequence[Operand | None]) -> Operand:
        """A register of these lanes; those that are None or left out hold anything."""
        present = [(position, scalar) for position, scalar in enumerate(scalars) if scalar is not None]
        if len({scalar for _, scalar in present}) == 1:
            return self.splat(present[0][1])
        register = self.constant(0)
        for position, scalar in present:
            register = self.insert(register, scalar, position)
        return register

    def shuffle(self, a: Operand | None, b: Operand | None, picks: Sequence[int | None]) -> Register:
        """As many lanes as there are picks, numbered through `a` and then `b`. None holds anything."""
        type, absent = vector_type(self.scalar, len(picks)), poison(self.type)
        return self.code.pure(instructions.shuffle(type, a or absent, b or absent, picks))

    # Arithmetic

    def op(self, opcode: str, a: Term, b: Term) -> Operand:
        return self.code.pure(instructions.binary(opcode, self.constant(a), self.constant(b)))

    def unary(self, opcode: str, a: Operand) -> Operand:
        return self.code.pure(instructions.unary(opcode, a))

    def compare(self, predicate: str, a: Term, b: Term) -> Operand:
        opcode = "fcmp" if self.is_float else "icmp"
        return self.code.pure(instructions.compare(opcode, predicate, self.constant(a), self.constant(b)))

    def select(self, condition: Operand, a: Term, b: Term) -> Operand:
        known = self.number(condition)
        if known is not None:
            return self.constant(a if known else b)
        return self.code.pure(instructions.select(condition, self.constant(a), self.constant(b)))

    def intrinsic(self, name: str, *operands: Term) -> Operand:
        """One of those that LLVM has for every target."""
        return self.code.pure(self.code.call(self.type, f"llvm.{name}.{self.suffix}", *map(self.constant, operands)))

    def instruction(self, meaning: Meaning, a: Term, b: Term) -> Operand | None:
        """The target's own instruction on two such registers, if it has one."""
        type = VectorType((self.width,), F32 if self.is_half else self.element)
        found = self.code.target.intrinsic(meaning, type, type)
        if found is None:
            return None
        return self.code.pure(self.code.call_intrinsic(self.type, found, self.constant(a), self.constant(b)))

    @property
    def fuses(self) -> bool:
        """Whether the processor can multiply and add with one rounding."""
        return not self.code.target.features.isdisjoint(("fma", "neon"))

    def multiply_add(self, a: Term, b: Term, c: Term) -> Operand:
        """Rounded once if the processor can. `llvm.fmuladd` would leave that open, and fold constants its own way."""
        if not self.fuses:
            return self.op("fadd", self.op("fmul", a, b), c)
        return self.intrinsic("fma", a, b, c)

    def cast(self, opcode: str, a: Operand, to: Lanes) -> Operand:
        return a if to.type == self.type else self.code.pure(instructions.cast(opcode, a, to.type))

    def resize(self, a: Operand, to: Lanes, signed: bool) -> Operand:
        """An integer as one of another width."""
        return self.cast("trunc" if to.bits < self.bits else "sext" if signed else "zext", a, to)

    def address(self, pointer: Operand) -> Operand:
        """A pointer as an integer."""
        return self.code.pure(instructions.cast("ptrtoint", pointer, self.type))

    def to_bits(self, a: Operand) -> Operand:
        return self.cast("bitcast", a, self.integers)

    def from_bits(self, a: Operand) -> Operand:
        return self.integers.cast("bitcast", a, self)

    def any_lane(self, mask: Operand) -> Operand:
        if self.width == 1:
            return mask
        return self.code.pure(self.code.call(BIT, f"llvm.vector.reduce.or.v{self.width}i1", mask))

    # Narrow types

    def rounded(self, a: Operand) -> Operand:
        """A float, rounded to this element if that is narrower."""
        return self.from_memory(self.to_memory(a, exact=False)) if self.is_half else a

    @property
    def in_memory(self) -> Lanes:
        return self if self.element in (F32, F64) else self.of(IntegerType(8 * byte_size(self.element)))

    def from_memory(self, a: Operand) -> Operand:
        if self.element == BF16:
            return self.from_bits(self.integers.op("shl", self.of(I16).cast("zext", a, self.integers), 16))
        if self.element == F16:
            half = self.code.pure(instructions.cast("bitcast", a, self._halves()))
            return self.code.pure(instructions.cast("fpext", half, self.type))
        return self.in_memory.cast("trunc", a, self)

    def to_memory(self, a: Operand, exact: bool = True) -> Operand:
        if self.element == BF16:
            words, bits = self.of(I32), self.to_bits(a)
            if not exact:  # to nearest even, by hand: the processor's instruction flushes denormals
                odd = words.op("and", words.op("lshr", bits, 16), 1)
                nearest = words.op("add", words.op("add", bits, 0x7FFF), odd)
                bits = words.select(self.compare("uno", a, a), words.op("or", bits, 0x400000), nearest)
            return words.cast("trunc", words.op("lshr", bits, 16), self.in_memory)
        if self.element == F16:
            half = self.code.pure(instructions.cast("fptrunc", a, self._halves()))
            return self.code.pure(instructions.cast("bitcast", half, self.in_memory.type))
        unsigned = isinstance(self.element, IntegerType) and (self.element.sign == "u" or self.element == I1)
        return self.resize(a, self.in_memory, signed=not unsigned)

    def _halves(self) -> LlvmType:
        if self.code.target.features.isdisjoint(("f16c", "neon")):
            raise Unsupported("f16 on a processor without AVX2")
        return vector_type(HALF, self.width)
