"""Calls, and moving a loop nest into a function of its own.

Small functions keep LLVM's time linear, tell it which buffers are distinct, and are shared when equal.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.native.codegen.emitter import CALL, FIRST_FAILURE, SCRATCH, Emitter, emits, unsupported
from payload_ir.native.codegen.llvm import instructions
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.indices import register_of
from payload_ir.native.codegen.llvm.operands import (
    BIT,
    NULL,
    POINTER,
    WORD,
    Constant,
    LlvmType,
    Operand,
    Register,
    Symbol,
    global_symbol,
)
from payload_ir.native.codegen.llvm.values import Buffer, renamed
from payload_ir.native.codegen.ops.control import write_region
from payload_ir.native.codegen.storage import Arena
from payload_ir.native.codegen.unit import Unit
from payload_ir.support.errors import Error
from payload_ir.support.trampoline import Task

_RESULTS = Symbol(POINTER, "%results")


class Outline:
    """A new function that sees some of the values of the one being written."""

    def __init__(self, outer: Emitter, values: Sequence[Value]) -> None:
        self.inner = inner = Emitter(outer.unit, None if outer.arena is None else Arena(), outlined=True)
        self._outer = outer
        self._first = outer.status(len(outer.unit.failures))
        self._captured: dict[Operand, Register] = {}
        inner.location = outer.location
        for value in values:
            inner.values[value] = renamed(outer.values[value], inner.code, self._rename)
        for fact in outer.indices.facts_among(each for each in self._captured if each.type == WORD):
            terms: dict[Hashable, int] = {
                self._captured[register_of(atom)]: weight for atom, weight in fact.terms.items()
            }
            inner.indices.assume(Linear(fact.constant, terms))
        buffers = {buffer.base: buffer for value in values if isinstance(buffer := outer.values[value], Buffer)}
        roots = Counter(buffer.root for buffer in buffers.values())
        unknown = None in roots or outer.unit.has_variables  # the nest may also reach those by name
        self._distinct = {base for base, buffer in buffers.items() if roots[buffer.root] == 1 and not unknown}

    def _rename(self, operand: Operand) -> Operand:
        if isinstance(operand, Constant):
            return operand
        if operand not in self._captured:
            self._captured[operand] = self.inner.code.register(operand.type)
        return self._captured[operand]

    @property
    def arguments(self) -> list[Operand]:
        """All but the scratch pointer, which comes first, and the caller's own, which come last."""
        return [CALL, self._first, *self._captured]

    @property
    def scratch_bytes(self) -> int:
        return self.inner.arena.peak if self.inner.arena else 0

    def define(self, own_parameters: Sequence[Operand] = ()) -> Symbol:
        self.inner.succeed()
        attributes: dict[Operand, str] = {SCRATCH: "noalias align 64"}
        attributes.update({inner: "noalias" for outer, inner in self._captured.items() if outer in self._distinct})
        parameters = [SCRATCH, CALL, FIRST_FAILURE, *self._captured.values(), *own_parameters]
        return self._outer.unit.define(parameters, self.inner.code, attributes=attributes)

    def scratch(self, copies: int = 1) -> Operand:
        """The caller's room for the function's temporaries, for the time of one call."""
        arena = self._outer.arena
        if arena is None or not self.scratch_bytes:
            return NULL
        start = arena.take(copies * self.scratch_bytes)
        arena.give_back(start)
        return self._outer.code.offset(SCRATCH, start)


def outlined(e: Emitter, op: Operation) -> Task[None]:
    """Write an op without results as a call."""
    outline = Outline(e, [*op.operands, *op.captured()])
    if (task := outline.inner.handle(op)) is not None:
        yield task
    function = outline.define()
    e.checked_call(function, outline.scratch(), *outline.arguments)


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
