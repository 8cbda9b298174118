"""Calls of functions that could not be inlined, or that have no body."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.types import MemRefType
from payload_ir.interfaces.arguments import is_read_only
from payload_ir.native.codegen.emitter import CALL, Emitter, emits, unsupported
from payload_ir.native.codegen.externals import external_of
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
from payload_ir.native.codegen.llvm.values import Buffer, Emitted
from payload_ir.native.codegen.ops.allocation import copy, free, on_heap, require_same_sizes
from payload_ir.native.codegen.ops.control import write_region
from payload_ir.native.codegen.unit import Unit
from payload_ir.support.trampoline import Task

_RESULTS = Symbol(POINTER, "%results")


@emits("func.call")
def _call(e: Emitter, op: Operation) -> object:
    name = op.attribute("callee", SymbolRefAttr).name
    callee = symbols.lookup(op, name)
    assert callee is not None
    if not callee.regions[0].blocks:
        return _call_external(e, op, callee)
    unit, code = e.unit, e.code
    if callee not in unit.callees:
        unit.callees[callee] = global_symbol(f"ts.function{len(unit.callees)}")
        unit.unwritten.append(callee)
    types = e.types(op.results)
    results = code.slot(sum(map(_slot_bytes, types)))
    e.checked_call(unit.callees[callee], CALL, results, *e.registers(op.operands))
    return e.unpack(op.results, load_all(e, results, types))


def _call_external(e: Emitter, op: Operation, callee: Operation) -> list[Emitted]:
    """A buffer whose rows may not be contiguous is passed as a copy."""
    if callee not in e.unit.externals:
        e.unit.externals[callee] = external_of(callee)
    external, passed, copies = e.unit.externals[callee], list[Operand](), dict[int, Buffer]()
    for position, value in enumerate(op.operands):
        if not isinstance(buffer := e.values[value], Buffer):
            passed.append(e.scalar(value))
            continue
        if buffer.sizes and buffer.strides[-1] != 1 and buffer.sizes[-1] != 1:
            buffer = copies[position] = on_heap(
                e, MemRefType((None,) * len(buffer.sizes), buffer.element), buffer.sizes
            )
            copy(e, e.buffer(value), buffer)
        passed.append(buffer.address(e.indices, buffer.offset)[0])
        passed += map(e.indices.register, [*buffer.sizes, *buffer.strides[:-1]])
    call = instructions.call(external.result_type, global_symbol(external.imported.symbol), *passed)
    returned: list[Emitted] = []
    if external.returned is None:
        e.code.store(call)
    else:
        returned.append(e.code.effect(call))
    for position, buffer in copies.items():
        if not is_read_only(callee, position):
            copy(e, buffer, e.buffer(op.operands[position]))
        free(e, buffer)
    for result, argument in sorted(external.updated.items()):
        buffer, type = e.buffer(op.operands[argument]), op.results[result].shaped
        wanted = [
            size if fixed is None else Linear(fixed) for size, fixed in zip(buffer.sizes, type.shape, strict=True)
        ]
        require_same_sizes(e, buffer.sizes, wanted, "a result has other sizes than the argument that it updates")
        returned.insert(result, buffer)
    return returned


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
