"""Calls, and moving a loop nest into a function of its own.

Small functions keep LLVM's time linear, tell it which buffers are distinct, and are shared when equal.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from payload_ir.core import symbols
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.native.codegen.emitter import Emitter, emits, unsupported
from payload_ir.native.codegen.llvm.code import Unsupported, typed
from payload_ir.native.codegen.llvm.values import Buffer, renamed
from payload_ir.native.codegen.ops.control import write_region
from payload_ir.native.codegen.storage import Arena
from payload_ir.native.codegen.unit import Unit
from payload_ir.support.errors import Error
from payload_ir.support.trampoline import Task

_SLOT = 128  # bytes of the widest register: 16 lanes of 64 bits


class Outline:
    """A new function that sees some of the values of the one being written."""

    def __init__(self, outer: Emitter, values: Sequence[Value]) -> None:
        self.inner = inner = Emitter(outer.unit, None if outer.arena is None else Arena(), outlined=True)
        self._outer = outer
        self._first = outer.status(len(outer.unit.failures))
        self._captured: dict[str, tuple[str, str]] = {}
        inner.location = outer.location
        for value in values:
            inner.values[value] = renamed(outer.values[value], value.type, inner.code, self._rename)
        atoms = [name for name, (type, _) in self._captured.items() if type == "i64"]
        for fact in outer.indices.facts_among(atoms):
            inner.indices.assume(Linear(fact.constant, {self._captured[str(a)][1]: n for a, n in fact.terms.items()}))
        buffers = {buffer.base: buffer for value in values if isinstance(buffer := outer.values[value], Buffer)}
        roots = Counter(buffer.root for buffer in buffers.values())
        unknown = None in roots or outer.unit.has_variables  # the nest may also reach those by name
        self._distinct = {base for base, buffer in buffers.items() if roots[buffer.root] == 1 and not unknown}

    def _rename(self, type: str, name: str) -> str:
        if name[0] not in "%@":
            return name
        if name not in self._captured:
            self._captured[name] = type, self.inner.code.name()
        return self._captured[name][1]

    @property
    def arguments(self) -> list[tuple[str, str]]:
        """All but the scratch pointer, which comes first, and the caller's own, which come last."""
        return [("ptr", "%call"), ("i32", self._first), *((type, name) for name, (type, _) in self._captured.items())]

    @property
    def scratch_bytes(self) -> int:
        return self.inner.arena.peak if self.inner.arena else 0

    def define(self, own_parameters: Sequence[tuple[str, str]] = ()) -> str:
        self.inner.succeed()
        captured = [
            (f"{type} noalias" if outer in self._distinct else type, name)
            for outer, (type, name) in self._captured.items()
        ]
        common = [("ptr noalias align 64", "%scratch"), ("ptr", "%call"), ("i32", "%first")]
        return self._outer.unit.define([*common, *captured, *own_parameters], self.inner.code)

    def scratch(self, copies: int = 1) -> str:
        """The caller's room for the function's temporaries, for the time of one call."""
        arena = self._outer.arena
        if arena is None or not self.scratch_bytes:
            return "null"
        start = arena.take(copies * self.scratch_bytes)
        arena.give_back(start)
        return self._outer.code.pure(f"getelementptr i8, ptr %scratch, i64 {start}")


def outlined(e: Emitter, op: Operation) -> Task[None]:
    """Write an op without results as a call."""
    outline = Outline(e, [*op.operands, *op.captured()])
    if (task := outline.inner.handle(op)) is not None:
        yield task
    function = outline.define()
    e.checked_call(f"call i32 {function}({typed([('ptr', outline.scratch()), *outline.arguments])})")


@emits("func.call")
def _call(e: Emitter, op: Operation) -> object:
    name = op.attribute("callee", SymbolRefAttr).name
    callee = symbols.lookup(op, name)
    if callee is None or not callee.regions[0].blocks:
        raise Error(f"cannot call `@{name}`, which has no body", op.location, help="define it in the payload")
    unit, code = e.unit, e.code
    if callee not in unit.callees:
        unit.callees[callee] = f"@ts.function{len(unit.callees)}"
        unit.unwritten.append(callee)
    types = e.types(op.results)
    results = code.slot(sum(map(_slot_bytes, types)))
    arguments = zip(e.types(op.operands), e.registers(op.operands), strict=True)
    passed = typed([("ptr", "%call"), ("ptr", results), *arguments])
    e.checked_call(f"call i32 {unit.callees[callee]}({passed})")
    return e.unpack(op.results, load_all(e, results, types))


def _slot_bytes(type: str) -> int:
    return 2 * _SLOT if "x i128" in type else _SLOT if type[0] == "<" else 16


def _slots(e: Emitter, pointer: str, types: Sequence[str]) -> list[str]:
    pointers, start = [], 0
    for type in types:
        pointers.append(e.code.pure(f"getelementptr i8, ptr {pointer}, i64 {start}"))
        start += _slot_bytes(type)
    return pointers


def load_all(e: Emitter, pointer: str, types: Sequence[str]) -> list[str]:
    return [e.code.load(f"load {t}, ptr {at}, align 8") for t, at in zip(types, _slots(e, pointer, types), strict=True)]


def store_all(e: Emitter, registers: Sequence[tuple[str, str]], pointer: str | None = None) -> str:
    """Put registers where `load_all` finds them, by default on the stack."""
    types = [type for type, _ in registers]
    pointer = pointer or e.code.slot(sum(map(_slot_bytes, types)))
    for (type, name), at in zip(registers, _slots(e, pointer, types), strict=True):
        e.code.store(f"store {type} {name}, ptr {at}, align 8")
    return pointer


def write_callee(unit: Unit, function: Operation) -> Task[None]:
    """A function that could not be inlined. It may recurse, so it has no share of the arena."""
    e = Emitter(unit, None)
    try:
        parameters = [(type, e.code.name()) for type in e.types(function.body.arguments)]
    except Unsupported as error:
        raise unsupported(function, error) from None
    e.location = function.location
    e.receive(function.body.arguments, [name for _, name in parameters])
    e.require(e.code.effect("call i1 @ts.has_stack_room(ptr %call)"), "the recursion is too deep")

    def leave(terminator: Operation) -> None:
        if terminator.name != "func.return":
            raise unsupported(terminator)
        store_all(e, list(zip(e.types(terminator.operands), e.registers(terminator.operands), strict=True)), "%results")
        e.succeed()

    yield write_region(e, function.regions[0], leave)
    unit.define([("ptr", "%call"), ("ptr", "%results"), *parameters], e.code, unit.callees[function])
