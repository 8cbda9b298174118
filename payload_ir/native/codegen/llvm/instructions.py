"""LLVM's instructions, as values: equal ones compute the same. `Code` gives each its place and its register."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.native.codegen.llvm.operands import (
    BIT,
    INT,
    POINTER,
    VOID,
    Constant,
    LlvmType,
    Operand,
    Symbol,
    integer,
    vector_type,
)


class Instruction(NamedTuple):
    """It is spelt as its head, its operands with their types, and its tail."""

    type: LlvmType
    head: str
    operands: tuple[Operand, ...] = ()
    tail: str = ""
    is_binary: bool = False
    """Then the second operand's type is left out."""
    pointers: str = "ptr"
    """How to spell the type of those, with any attributes."""

    def __str__(self) -> str:
        if self.is_binary:
            a, b = self.operands
            return f"{self.head}{a.type.name} {a.name}, {b.name}"
        listed = [f"{self.pointers if each.type is POINTER else each.type.name} {each.name}" for each in self.operands]
        return f"{self.head}{', '.join(listed)}{self.tail}"


# Arithmetic


def unary(opcode: str, a: Operand) -> Instruction:
    return Instruction(a.type, f"{opcode} ", (a,))


def binary(opcode: str, a: Operand, b: Operand) -> Instruction:
    return Instruction(a.type, f"{opcode} ", (a, b), is_binary=True)


def compare(opcode: str, predicate: str, a: Operand, b: Operand) -> Instruction:
    return Instruction(vector_type(BIT, a.type.lanes), f"{opcode} {predicate} ", (a, b), is_binary=True)


def cast(opcode: str, a: Operand, type: LlvmType) -> Instruction:
    return Instruction(type, f"{opcode} ", (a,), f" to {type.name}")


def select(condition: Operand, a: Operand, b: Operand) -> Instruction:
    return Instruction(a.type, "select ", (condition, a, b))


def call(type: LlvmType, function: Symbol, *arguments: Operand, alignment: int = 0, tail: str = "") -> Instruction:
    """`alignment` is that of the pointers among the arguments. `tail` has the call's attributes."""
    pointers = f"ptr align {alignment}" if alignment else "ptr"
    return Instruction(type, f"call {type.name} {function.name}(", arguments, f"){tail}", pointers=pointers)


# Lanes


def extract(type: LlvmType, vector: Operand, position: int) -> Instruction:
    return Instruction(type, "extractelement ", (vector, integer(position, INT)))


def insert(vector: Operand, scalar: Operand, position: int) -> Instruction:
    return Instruction(vector.type, "insertelement ", (vector, scalar, integer(position, INT)))


def shuffle(type: LlvmType, a: Operand, b: Operand, picks: Sequence[int | None]) -> Instruction:
    mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
    return Instruction(type, "shufflevector ", (a, b, Constant(vector_type(INT, len(picks)), f"<{mask}>")))


# Memory


def offset(pointer: Operand, steps: Operand, size: int) -> Instruction:
    """`steps` times `size` bytes further on. Not `inbounds`: a masked access may start outside."""
    unit = "i8" if size == 1 else f"[{size} x i8]"
    return Instruction(vector_type(POINTER, steps.type.lanes), f"getelementptr {unit}, ", (pointer, steps))


def allocate(size: int, alignment: int) -> Instruction:
    return Instruction(POINTER, f"alloca [{size} x i8], align {alignment}")


def load(type: LlvmType, pointer: Operand, alignment: int) -> Instruction:
    return Instruction(type, f"load {type.name}, ", (pointer,), f", align {alignment}")


def store(value: Operand, pointer: Operand, alignment: int, streaming: bool = False) -> Instruction:
    return Instruction(VOID, "store ", (value, pointer), f", align {alignment}{', !nontemporal !{i32 1}' * streaming}")


def atomic_load(type: LlvmType, pointer: Operand) -> Instruction:
    return Instruction(type, f"load atomic {type.name}, ", (pointer,), f" monotonic, align {type.bits // 8}")


def compare_and_swap(pointer: Operand, old: Operand, new: Operand) -> Instruction:
    """Its fields are what was there, and whether that was `old`."""
    return Instruction(LlvmType(f"{{{old.type.name}, i1}}"), "cmpxchg ", (pointer, old, new), " acq_rel monotonic")


def field(type: LlvmType, structure: Operand, position: int) -> Instruction:
    return Instruction(type, "extractvalue ", (structure,), f", {position}")


# Terminators


def jump(label: str) -> Instruction:
    return Instruction(VOID, f"br label %{label}")


def branch(condition: Operand, yes: str, no: str, weights: Sequence[int]) -> Instruction:
    return Instruction(VOID, "br ", (condition,), f", label %{yes}, label %{no}{_profile(weights)}")


def switch(value: Operand, cases: Sequence[int], labels: Sequence[str], weights: Sequence[int]) -> Instruction:
    """The first label is the default's."""
    table = " ".join(f"{value.type.name} {case}, label %{label}" for case, label in zip(cases, labels[1:], strict=True))
    return Instruction(VOID, "switch ", (value,), f", label %{labels[0]} [{table}]{_profile(weights)}")


COMPILER_FENCE = Instruction(VOID, 'fence syncscope("singlethread") seq_cst')


def leave(status: Operand) -> Instruction:
    return Instruction(VOID, "ret ", (status,))


def _profile(weights: Sequence[int]) -> str:
    return f', !prof !{{!"branch_weights", {", ".join(f"i32 {weight}" for weight in weights)}}}' if weights else ""
