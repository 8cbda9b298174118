"""Calls of functions that could not be inlined."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.native.codegen.emitter import CALL, Emitter, emits, unsupported
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.operands import (
    BIT,
    POINTER,
    LlvmType,
    Operand,
    Symbol,
    global_symbol,
)
from payload_ir.native.codegen.ops.control import write_region
from payload_ir.native.codegen.unit import Unit
from payload_ir.support.errors import Error
from payload_ir.support.trampoline import Task

_RESULTS = Symbol(POINTER, "%results")


@emits("func.call")
def _call(e: Emitter, op: Operation) -> object:
    name = op.attribute("callee", SymbolRefAttr).name
    callee = symbols.lookup(op, name)
    if callee is None or not callee.regions[0].blocks:
        raise Error(f"cannot call `@{name}`, which has no body", op.location, help="define it in the payload")
    unit, code = e.unit, e.code
    if callee not in unit.callees:
        unit.callees[callee] = global_symbol(f"ts.function{len(unit.callees)}")
        unit.unwritten.append(callee)
    types = e.types(op.results)
    results = code.slot(sum(map(_slot_bytes, types)))
    e.checked_call(unit.callees[callee], CALL, results, *e.registers(op.operands))
    return e.unpack(op.results, load_all(e, results, types))


def _slot_bytes(type: LlvmType) -> int:
    return -(-type.bits * type.lanes // 128) * 16


def _slots(e: Emitter, pointer: Operand, types: Sequence[LlvmType]) -> list[Operand]:
    starts = itertools.accumulate(map(_slot_bytes, types), initial=0)
    return [e.code.offset(pointer, start) for start, _ in zip(starts, types, strict=False)]


def load_all(e: Emitter, pointer: Operand, types: Sequence[LlvmType]) -> list[Operand]:
    return [e.code.load(instructions.load(t, at, 8)) for t, at in zip(types, _slots(e, pointer, types), strict=True)]


def store_all(e: Emitter, registers: Sequence[Operand], pointer: Operand | None = None) -> Operand:
    """Put registers where `load_all` finds them, by default on the stack."""
    types = [register.type for register in registers]
    pointer = pointer or e.code.slot(sum(map(_slot_bytes, types)))
    for register, at in zip(registers, _slots(e, pointer, types), strict=True):
        e.code.store(instructions.store(register, at, 8))
    return pointer


def write_callee(unit: Unit, function: Operation) -> Task[None]:
    """A function that could not be inlined. It may recurse, so it has no share of the arena."""
    e = Emitter(unit, None)
    try:
        parameters = [e.code.register(type) for type in e.types(function.body.arguments)]
    except Unsupported as error:
        raise unsupported(function, error) from None
    e.location = function.location
    e.receive(function.body.arguments, parameters)
    e.require(
        e.code.effect(instructions.call(BIT, global_symbol("ts.has_stack_room"), CALL)), "the recursion is too deep"
    )

    def leave(terminator: Operation) -> None:
        if not terminator.has(Trait.RETURN):
            raise unsupported(terminator)
        store_all(e, e.registers(terminator.operands), _RESULTS)
        e.succeed()

    yield write_region(e, function.regions[0], leave)
    unit.define([CALL, _RESULTS, *parameters], e.code, unit.callees[function])
