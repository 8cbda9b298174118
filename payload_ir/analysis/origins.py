"""Where a buffer may come from: through views, selects, regions, branches, calls and tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from payload_ir.analysis.call_graph import callee_of, returns_of
from payload_ir.analysis.control_flow import arrivals
from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.definition import EffectKind, Resource, Trait
from payload_ir.core.ir import Block, Operation, Use, Value
from payload_ir.core.memory import Lifetime, Shows
from payload_ir.core.symbols import lookup
from payload_ir.core.types import is_memref, is_tensor
from payload_ir.interfaces.arguments import function_taking, is_read_only
from payload_ir.interfaces.views import base_of, shown_by, viewed

_STEPS = 256  # values that one question looks through


class Global(NamedTuple):
    name: str


def global_of(buffer: Value) -> Global | None:
    op = buffer.op
    if op is None or op.definition.allocation is None or op.definition.allocation.lifetime is not Lifetime.GLOBAL:
        return None
    return Global(op.attribute("name", SymbolRefAttr).name)


class Origins(NamedTuple):
    roots: frozenset[Value | Global]
    """Globals, arguments of the function around the buffer, and results that are new memory."""
    strays: bool = False
    """Whether it may show parts of an argument's allocation that the argument does not."""


class Tracer:
    """It remembers what it has found, so make a new one once buffers come from elsewhere."""

    def __init__(self) -> None:
        self._arrivals: dict[Operation | Block, Sequence[Mapping[Value, Use]]] = {}
        self._origins: dict[Value, Origins | None] = {}

    def arrivals(self, *values: Value) -> list[list[Value]] | None:
        """For values of one op or block: what they are on each edge that leads there. None if no edges say."""
        owner = values[0].owner
        if owner not in self._arrivals:
            self._arrivals[owner] = arrivals(owner)
        edges = self._arrivals[owner]
        if not edges or not all(value in edge for edge in edges for value in values):
            return None
        return [[edge[value].value for value in values] for edge in edges]

    def sources(self, value: Value) -> Sequence[Value] | None:
        """The arrays of its own function that it may lie in. None if that is unknown, as it is for a call's result."""
        op = value.op
        if (source := viewed(value)) is not None:
            return [source]
        if op is not None and op.definition.allocation is not None:
            return []
        if (op is None or op.regions) and (edges := self.arrivals(value)) is not None:
            return [source for (source,) in edges]
        if op is not None and op.destinations:
            return op.destinations
        effects = None if op is None or op.regions or not op.definition.name else op.definition.effects(op)
        if op is None or effects is None or op.definition.access is not None:
            return [] if is_tensor(value.type) else None  # a tensor is a value, whoever gives it
        return [operand for operand in op.operands if is_memref(operand.type) or is_tensor(operand.type)]

    def origins(self, buffer: Value) -> Origins | None:
        """None if it may be any memory."""
        if buffer not in self._origins:
            self._origins[buffer] = self._trace(buffer) if is_memref(buffer.type) else None
        return self._origins[buffer]

    def _trace(self, buffer: Value) -> Origins | None:
        roots: set[Value | Global] = set()
        strays = False
        pending: list[tuple[Value, tuple[Operation, ...]]] = [(buffer, ())]  # with the calls that lead to the value
        seen = set(pending)
        while pending:
            value, calls = pending.pop()
            strays |= shown_by(value.op) is Shows.ANYTHING
            if function_taking(value) is not None:
                steps = [(calls[-1].operands[value.position], calls[:-1])] if calls else []
            elif value.op is not None and (returned := _returned_as(value)) is not None:
                steps = [(source, (*calls, value.op)) for source in returned]
            elif (sources := self.sources(value)) is not None:
                steps = [(source, calls) for source in sources]
            else:
                return None
            if is_memref(value.type) and not any(is_memref(source.type) for source, _ in steps):
                roots.add(global_of(value) or (calls[0].results[0] if calls else value))
            pending += [step for step in steps if step not in seen]
            seen.update(steps)
            if len(seen) > _STEPS:
                return None
        return Origins(frozenset(roots), strays)


def _returned_as(result: Value) -> list[Value] | None:
    """What the callee may return for this result of a call. None for other values, or if it has no body."""
    callee = callee_of(result.op) if result.op is not None else None
    return [end.operands[result.position] for end in returns_of(callee)] if callee is not None else None


def written_arguments(function: Operation) -> set[int]:
    """The positions of the buffer arguments that a call of the function may write or free."""
    buffers = {argument.position for argument in function.body.arguments if is_memref(argument.type)}
    if not buffers:
        return buffers
    calls_to: dict[Operation, list[Operation]] = {function: []}
    reached, pending = [function], list[Value | None]()
    for caller in reached:
        for op in (inner for block in caller.regions[0].blocks for outer in block for inner in outer.walk()):
            if (callee := callee_of(op)) is None:
                pending += buffers_changed_by(op)
                pending += op.operands if is_restricted(op) and "writable" in op.attributes else ()  # in place
                continue
            reached += [] if callee in calls_to else [callee]
            calls_to.setdefault(callee, []).append(op)
    tracer, seen = Tracer(), set[Value]()
    while pending:
        if (value := pending.pop()) is None:
            return buffers
        if value not in seen and is_memref(value.type):
            seen.add(value)
            if (taker := function_taking(value)) is not None:
                pending += [call.operands[value.position] for call in calls_to.get(taker, ())]
            else:
                sources: Sequence[Value] | None = _returned_as(value) or tracer.sources(value)
                pending += [None] if sources is None else sources
    return {position for position in buffers if function.body.arguments[position] in seen}


def buffers_changed_by(op: Operation) -> Iterator[Value | None]:
    """Not by the ops inside it. None stands for any memory. An unknown op is taken to reach only what it is given."""
    effects = op.definition.effects(op)
    if effects is None and not op.has(Trait.TERMINATOR):
        callee = lookup(op, op.attribute("callee", SymbolRefAttr).name) if op.has(Trait.CALL) else None
        is_declared = callee is not None and callee_of(op) is None
        for position, operand in enumerate(op.operands):
            if is_memref(operand.type) and not (callee and is_declared and is_read_only(callee, position)):
                yield operand
    for effect in effects or ():
        if effect.on is Resource.MEMORY and effect.kind in (EffectKind.WRITE, EffectKind.FREE):
            yield effect.buffer


def is_restricted(op: Operation) -> bool:
    """Whether it makes a tensor that may live in its buffer, and promises that no other such op has that memory."""
    return "restrict" in op.attributes and [group.name for group in op.definition.operands] == ["buffer"]


def restricted_pairs(function: Operation) -> list[tuple[Value, Value]]:
    """The pairs of arguments that `restrict` promises to be apart, and of which one may be written."""
    if sum(is_memref(argument.type) for argument in function.body.arguments) < 2:
        return []
    bases = {base_of(op.operand("buffer")) for op in function.walk() if is_restricted(op)}
    restricted = [argument for argument in function.body.arguments if argument in bases]
    written = written_arguments(function) if len(restricted) > 1 else ()
    return [(a, b) for a, b in combinations(restricted, 2) if a.position in written or b.position in written]
