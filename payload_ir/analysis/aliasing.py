"""Which buffers may share memory, judged by where they come from."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable

from payload_ir.analysis.control_flow import inputs_to_operands
from payload_ir.core.definition import Effect, EffectKind
from payload_ir.core.ir import Value
from payload_ir.core.types import is_memref
from payload_ir.interfaces.arguments import NO_ALIAS, marked
from payload_ir.interfaces.views import viewed

_STEPS = 256  # values that one query looks through


class _Memory(enum.Enum):
    UNKNOWN = enum.auto()
    ARGUMENTS = enum.auto()  # a caller may pass one buffer twice, or a global
    SOME_GLOBAL = enum.auto()
    SOMETHING = enum.auto()


def _origins(buffer: Value | None) -> set[Hashable]:
    """The allocations and the names of globals that a buffer may be part of, or kinds of `_Memory`."""
    if buffer is None:
        return {_Memory.UNKNOWN}
    found: set[Hashable] = set()
    seen, pending = {buffer}, [buffer]
    while pending:
        value = pending.pop()
        op, sources = value.op, []
        owner = op or value.block.op
        if owner is None or not is_memref(value.type) or len(seen) > _STEPS:
            return {_Memory.UNKNOWN}
        if op is None and owner.name == "func.func" and value.block is owner.body:
            found.add(value if value.position in marked(owner, NO_ALIAS) else _Memory.ARGUMENTS)
        elif op is not None and op.name == "memref.get_global":
            found.add(op.attributes["name"])
        elif (source := viewed(value)) is not None:
            sources = [source]
        elif op is not None and op.name == "arith.select":
            sources = list(op.operands[1:])
        elif op is not None and op.name in ("memref.alloc", "memref.alloca"):
            found.add(value)
        elif not (sources := [use.value for use in inputs_to_operands(owner).get(value, ())]):
            return {_Memory.UNKNOWN}
        pending += [source for source in sources if source not in seen]
        seen.update(sources)
    return found


def marks_of_write(buffer: Value | None) -> set[Hashable]:
    """A write can change what a read gives only if its marks meet `marks_of_read`. None stands for any memory."""
    marks = _origins(buffer)
    is_global = any(not isinstance(mark, Value | _Memory) for mark in marks)
    return marks | {_Memory.SOMETHING} | ({_Memory.SOME_GLOBAL} if is_global else set())


def marks_of_read(buffer: Value | None) -> set[Hashable]:
    marks = _origins(buffer)
    if _Memory.UNKNOWN in marks:
        return {_Memory.SOMETHING}
    if _Memory.ARGUMENTS in marks:
        marks.add(_Memory.SOME_GLOBAL)
    if any(not isinstance(mark, Value | _Memory) for mark in marks):
        marks.add(_Memory.ARGUMENTS)
    return marks | {_Memory.UNKNOWN}


def marks_written(effects: Iterable[Effect] | None) -> set[Hashable]:
    """The marks of all that these effects write or free. None stands for unknown effects."""
    if effects is None:
        return marks_of_write(None)
    changes = (effect for effect in effects if effect.kind in (EffectKind.WRITE, EffectKind.FREE))
    return {mark for effect in changes for mark in marks_of_write(effect.buffer)}


def may_alias(a: Value, b: Value) -> bool:
    """Whether two buffers may share memory. Two arguments of a function may; an allocation is apart from the rest."""
    return not marks_of_write(a).isdisjoint(marks_of_read(b))
