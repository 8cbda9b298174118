"""Which buffers of a function may be the same allocation, and which of them are ours to free."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import define, field, frozen

from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import is_memref
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.bufferize.timeline import Moment, Timeline, handovers

ALLOCATIONS = ("memref.alloc", "memref.realloc", "bufferization.clone")
_RELEASES = ("memref.dealloc", "memref.realloc", "bufferization.dealloc", "bufferization.to_tensor")


@define(eq=False)
class Family:
    """Buffers that may alias."""

    members: list[Value] = field(factory=list)  # the bases, each no view of another
    manual: bool = False
    """Whether the program frees one itself, or lets one go where it cannot be followed. We then free none."""
    allocated_at: list[int] = field(factory=list)
    last_use: int = -1
    last_indirect_use: int = -1  # through a value that may be any of several


@frozen
class Outcome:
    """What one buffer result of a function may be."""

    is_new: bool  # it is always a new allocation, and no earlier result
    may_be_new: bool
    arguments: tuple[int, ...] = ()
    earlier_results: tuple[int, ...] = ()
    globals: tuple[Operation, ...] = ()  # a `memref.get_global` of each
    manual: bool = False


@frozen
class Interface:
    """What a function does with its buffers' lifetimes."""

    manual_arguments: frozenset[int]
    results: dict[int, Outcome]


class Families:
    def __init__(self, timeline: Timeline, calls: Mapping[Operation, Interface]) -> None:
        self.timeline = timeline
        self.calls = calls
        self.base: dict[Value, Value] = {}
        """The value that each buffer is a view of, or the buffer itself."""
        self.new: set[Value] = set()
        self.indirect: set[Value] = set()
        """Bases that are one of several buffers, chosen when the program runs."""
        self.users: dict[Value, list[Operation]] = {}
        """Of each base and its views, in order."""
        self._family: dict[Value, Family] = {}
        self._passed: dict[Use, list[Value]] = {}
        self._globals: dict[Value, tuple[Operation, ...]] = {}
        for moment, op, block in timeline.events:
            if moment is Moment.BLOCK:
                for argument in block.arguments:
                    if is_memref(argument.type) and argument not in self.base:
                        self._add(argument).manual = op is not timeline.unit
            elif moment is Moment.ENTER:
                self._visit(op)
        for base, family in self._family.items():
            last = timeline.start[self.users[base][-1]] if self.users[base] else -1
            family.last_use = max(family.last_use, last)
            if base in self.indirect:
                family.last_indirect_use = max(family.last_indirect_use, last)
        for family in set(self._family.values()):
            family.allocated_at.sort()

    def of(self, buffer: Value) -> Family:
        return self._family[self.base[buffer]]

    def is_managed(self, buffer: Value) -> bool:
        return buffer in self.base and not self.of(buffer).manual and bool(self.of(buffer).allocated_at)

    def _add(self, base: Value) -> Family:
        if base not in self.base:
            self.base[base], self.users[base], self._family[base] = base, [], Family([base])
        return self._family[base]

    def _join(self, result: Value, buffers: list[Value]) -> None:
        """`result` may be any of `buffers`."""
        self._add(result)
        self.indirect.add(result)
        for buffer in buffers:
            small, large = sorted((self.of(result), self.of(buffer)), key=lambda family: len(family.members))
            if small is not large:
                self._family.update(dict.fromkeys(small.members, large))
                large.members += small.members
                large.allocated_at += small.allocated_at
                large.manual |= small.manual

    def _visit(self, op: Operation) -> None:
        for use, receiver in handovers(op) if op.regions or op.successors else ():
            if is_memref(receiver.type):
                self._passed.setdefault(use, []).append(receiver)
                self._join(receiver, [])
        operands = []
        for position, operand in enumerate(op.operands):
            if is_memref(operand.type):
                operands.append(operand)
                self._use(Use(op, position))
        results = [result for result in op.results if is_memref(result.type) and result not in self.base]
        if op in self.calls:
            self._call(op, self.calls[op])
        elif op.definition.view is not None:
            self.base.update({result: self.base[source] for result in results if (source := viewed(result))})
        elif op.name in ALLOCATIONS:
            self._allocated(op.result, always=True)
        elif op.name in ("memref.alloca", "memref.get_global"):
            self._add(op.result)
            self._globals[op.result] = (op,) if op.name == "memref.get_global" else ()
        else:
            for result in results:
                self._join(result, operands)
                self.of(result).manual |= op.name != "arith.select"

    def _use(self, use: Use) -> None:
        op, buffer = use.op, use.value
        if buffer not in self.base:  # defined later, in a region whose order means nothing
            self._add(buffer).manual = True
        self.users[self.base[buffer]].append(op)
        for receiver in self._passed.get(use, ()):
            self._join(receiver, [buffer])
        leaves_unseen = op.next is None and use not in self._passed and op.name != "func.return"
        is_stored = op.name == "memref.store" and use.position == 0
        self.of(buffer).manual |= op.name in _RELEASES or op.name == "func.call_indirect" or leaves_unseen or is_stored

    def _allocated(self, buffer: Value, always: bool) -> None:
        assert buffer.op is not None
        family = self._add(buffer)
        family.allocated_at.append(self.timeline.start[buffer.op])
        family.manual |= buffer.op.next is None
        if always:
            self.new.add(buffer)

    def _call(self, call: Operation, interface: Interface) -> None:
        for position in interface.manual_arguments:
            self.of(call.operands[position]).manual = True
        for position, outcome in interface.results.items():
            result = call.results[position]
            if not outcome.is_new:
                self._join(result, rivals(call, outcome))
            if outcome.may_be_new:
                self._allocated(result, outcome.is_new)
            self.of(result).manual |= outcome.manual
            self._globals[result] = outcome.globals

    def interface(self) -> Interface:
        function = self.timeline.unit
        arguments = [argument for argument in function.body.arguments if argument in self.base]
        returns = [block.terminator for block in function.regions[0].blocks if block.terminator.name == "func.return"]
        positions = [i for i, value in enumerate(returns[0].operands) if value in self.base] if returns else []
        returned = {i: dict.fromkeys(self.of(op.operands[i]) for op in returns) for i in positions}
        results = {}
        for position, families in returned.items():
            earlier = tuple(i for i in positions if i < position and any(f in families for f in returned[i]))
            manual = any(family.manual for family in families)
            is_new = not earlier and not manual and all(self.base[op.operands[position]] in self.new for op in returns)
            results[position] = Outcome(
                is_new,
                any(family.allocated_at for family in families),
                tuple(argument.position for argument in arguments if self.of(argument) in families),
                earlier,
                distinct_globals([op for f in families for base in f.members for op in self._globals.get(base, ())]),
                manual,
            )
        return Interface(frozenset(argument.position for argument in arguments if self.of(argument).manual), results)


def distinct_globals(references: list[Operation]) -> tuple[Operation, ...]:
    return tuple({op.attributes["name"]: op for op in references}.values())


def rivals(call: Operation, outcome: Outcome) -> list[Value]:
    """The values at a call that one of its results may be a view of."""
    return [*(call.operands[i] for i in outcome.arguments), *(call.results[i] for i in outcome.earlier_results)]
