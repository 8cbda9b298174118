"""Moving a loop nest into a function of its own.

Small functions keep LLVM's time linear and tell it which buffers are distinct. Equal nests, such as those of a model's
repeated layers, share one, which is written once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from payload_ir.analysis.equivalence import equalities, inputs_of, structure
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.native.codegen.emitter import CALL, FIRST_FAILURE, SCRATCH, Emitter, WrittenNest
from payload_ir.native.codegen.llvm.indices import register_of
from payload_ir.native.codegen.llvm.operands import NULL, WORD, Constant, Operand, Register, Symbol
from payload_ir.native.codegen.llvm.values import Buffer, Vec, renamed
from payload_ir.native.codegen.storage import Arena
from payload_ir.native.executable import Failure
from payload_ir.support.trampoline import Task


class Outline:
    """A function for one op, which sees the values that the op uses."""

    def __init__(self, outer: Emitter, op: Operation) -> None:
        self.inner = inner = Emitter(outer.unit, None if outer.arena is None else Arena(), outlined=True)
        self.scratch_bytes = 0
        self._outer, self._op = outer, op
        self._values = values = inputs_of(op)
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

    def function(self, write: Callable[[Emitter], Task[Sequence[Operand]]]) -> Task[Symbol]:
        """That of an equal op, or else a new one. `write` gives the parameters that it has added."""
        outer, failures = self._outer, self._outer.unit.failures
        locations = [op.location for op in self._op.walk()]
        key = structure(self._op, self._values), self._surroundings(), equalities(locations)
        if (nest := outer.nests.get(key)) is None:
            first = len(failures)
            function = self._define((yield write(self.inner)))
            peak = self.inner.arena.peak if self.inner.arena else 0
            nest = outer.nests[key] = WrittenNest(function, peak, failures[first:], locations)
            outer.code.on_leave(lambda: outer.nests.pop(key))  # it may rely on what is known only here
        else:
            moved = dict(zip(nest.locations, locations, strict=True))
            failures += [Failure(message, moved[location]) for message, location in nest.failures]
        self.scratch_bytes = nest.scratch_bytes
        return nest.function

    def _surroundings(self) -> Hashable:
        """Equal if the ops get the very same values, but for where their buffers lie."""
        found: list[Hashable] = []
        buffers = []
        for value in self._values:
            emitted = self._outer.values[value]
            if isinstance(emitted, Buffer):
                buffers.append(emitted)
                found.append((value.type, emitted.offset, *emitted.sizes, *emitted.strides))
            else:
                parts = (*emitted.pieces, *(emitted.counts or ())) if isinstance(emitted, Vec) else emitted
                found.append((value.type, parts, value.op and value.op.name))
        pointers = [NULL, *(pointer for buffer in buffers for pointer in (buffer.base, buffer.heap))]
        roots = [None, *(buffer.root for buffer in buffers)]
        named = tuple(roots) if self._outer.unit.has_variables else ()  # the op may reach those itself
        return tuple(found), equalities(pointers), equalities(roots), named

    def _define(self, own_parameters: Sequence[Operand]) -> Symbol:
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

    def write(inner: Emitter) -> Task[Sequence[Operand]]:
        if (task := inner.handle(op)) is not None:
            yield task
        return ()

    outline = Outline(e, op)
    function = yield outline.function(write)
    e.checked_call(function, outline.scratch(), *outline.arguments)
