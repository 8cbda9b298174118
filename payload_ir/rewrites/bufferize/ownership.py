"""Which buffers of a function may be the same allocation, and which of them are ours to free."""

from __future__ import annotations

from collections.abc import Mapping

from attrs import define, field, frozen

from payload_ir.analysis.call_graph import returns_of
from payload_ir.analysis.origins import global_of
from payload_ir.core.definition import EffectKind, Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.memory import Lifetime
from payload_ir.core.types import element_of, is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.bufferize.timeline import Moment, Timeline, handovers


@define(eq=False)
class AliasGroup:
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
class Custody:
    """What a function does with its buffers' lifetimes."""

    manual_arguments: frozenset[int]
    results: dict[int, Outcome]


class Ownership:
    def __init__(self, timeline: Timeline, calls: Mapping[Operation, Custody]) -> None:
        self.timeline = timeline
        self.calls = calls
        self.base: dict[Value, Value] = {}
        """The value that each buffer is a view of, or the buffer itself."""
        self.new: set[Value] = set()
        self.indirect: set[Value] = set()
        """Bases that are one of several buffers, chosen when the program runs."""
        self.users: dict[Value, list[Operation]] = {}
        """Of each base and its views, in order."""
        self._group: dict[Value, AliasGroup] = {}
        self._passed: dict[Use, list[Value]] = {}
        self._globals: dict[Value, tuple[Operation, ...]] = {}
        for moment, op, block in timeline.events:
            if moment is Moment.BLOCK:
                for argument in block.arguments:
                    if is_memref(argument.type) and argument not in self.base:
                        self._add(argument).manual = op is not timeline.unit
            elif moment is Moment.ENTER:
                self._visit(op)
        for base, group in self._group.items():
            last = timeline.start[self.users[base][-1]] if self.users[base] else -1
            group.last_use = max(group.last_use, last)
            if base in self.indirect:
                group.last_indirect_use = max(group.last_indirect_use, last)
        for group in set(self._group.values()):
            group.allocated_at.sort()

    def of(self, buffer: Value) -> AliasGroup:
        return self._group[self.base[buffer]]

    def is_managed(self, buffer: Value) -> bool:
        return buffer in self.base and not self.of(buffer).manual and bool(self.of(buffer).allocated_at)

    def _add(self, base: Value) -> AliasGroup:
        if base not in self.base:
            self.base[base], self.users[base], self._group[base] = base, [], AliasGroup([base])
        return self._group[base]

    def _join(self, result: Value, buffers: list[Value]) -> None:
        """`result` may be any of `buffers`."""
        self._add(result)
        self.indirect.add(result)
        for buffer in buffers:
            small, large = sorted((self.of(result), self.of(buffer)), key=lambda group: len(group.members))
            if small is not large:
                self._group.update(dict.fromkeys(small.members, large))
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
        elif results and (allocation := op.definition.allocation) is not None:
            self._add(op.result)
            if allocation.lifetime is Lifetime.HEAP:
                self._allocated(op.result, always=True)
            elif allocation.lifetime is Lifetime.GLOBAL:
                self._globals[op.result] = (op,)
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
        leaves_unseen = op.next is None and use not in self._passed and not op.has(Trait.RETURN)
        self.of(buffer).manual |= leaves_unseen or _lets_go(use)

    def _allocated(self, buffer: Value, always: bool) -> None:
        assert buffer.op is not None
        group = self._add(buffer)
        group.allocated_at.append(self.timeline.start[buffer.op])
        group.manual |= buffer.op.next is None
        if always:
            self.new.add(buffer)

    def _call(self, call: Operation, custody: Custody) -> None:
        for position in custody.manual_arguments:
            self.of(call.operands[position]).manual = True
        for position, outcome in custody.results.items():
            result = call.results[position]
            if not outcome.is_new:
                self._join(result, rivals(call, outcome))
            if outcome.may_be_new:
                self._allocated(result, outcome.is_new)
            self.of(result).manual |= outcome.manual
            self._globals[result] = outcome.globals

    def custody(self) -> Custody:
        function = self.timeline.unit
        arguments = [argument for argument in function.body.arguments if argument in self.base]
        returns = returns_of(function)
        positions = [i for i, value in enumerate(returns[0].operands) if value in self.base] if returns else []
        returned = {i: dict.fromkeys(self.of(op.operands[i]) for op in returns) for i in positions}
        results = {}
        for position, groups in returned.items():
            earlier = tuple(i for i in positions if i < position and any(f in groups for f in returned[i]))
            manual = any(group.manual for group in groups)
            is_new = not earlier and not manual and all(self.base[op.operands[position]] in self.new for op in returns)
            results[position] = Outcome(
                is_new,
                any(group.allocated_at for group in groups),
                tuple(argument.position for argument in arguments if self.of(argument) in groups),
                earlier,
                distinct_globals([op for f in groups for base in f.members for op in self._globals.get(base, ())]),
                manual,
            )
        return Custody(frozenset(argument.position for argument in arguments if self.of(argument).manual), results)


def _holds_buffers(op: Operation) -> bool:
    return any(is_memref(element_of(value.type)) for value in op.operands if is_memref(value.type))


def _lets_go(use: Use) -> bool:
    """Whether the op frees the buffer, or puts it where it cannot be followed."""
    op = use.op
    if any(effect.kind is EffectKind.FREE for effect in op.definition.effects(op) or ()):
        return True
    access = access_of(op) if op.definition.access and _holds_buffers(op) else None
    is_stored = access is not None and access.stored == use
    return is_stored or op.name in ("bufferization.to_tensor", "func.call_indirect")


def distinct_globals(references: list[Operation]) -> tuple[Operation, ...]:
    return tuple({global_of(op.result): op for op in references}.values())


def rivals(call: Operation, outcome: Outcome) -> list[Value]:
    """The values at a call that one of its results may be a view of."""
    return [*(call.operands[i] for i in outcome.arguments), *(call.results[i] for i in outcome.earlier_results)]
