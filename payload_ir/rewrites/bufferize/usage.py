"""How a function uses its tensors, whatever buffers they get: which are read when, and which are updated in turn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from payload_ir.analysis.footprints import always_runs
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.core.types import Type, is_tensor
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.bufferize.bufferizable import Role, TensorUse, accesses_of, tensor_positions
from payload_ir.rewrites.bufferize.coverage import Coverage
from payload_ir.rewrites.bufferize.summaries import Summary
from payload_ir.rewrites.bufferize.timeline import Moment, Timeline, handovers, is_branching


class Read(NamedTuple):
    until: int  # the last time at which it may still happen
    use: Use
    loop: Operation | None  # the outermost loop that repeats the read but not the definition of what it reads


class Usage:
    def __init__(
        self, timeline: Timeline, calls: Mapping[Operation, Summary], blanks: Collection[Value], returns: bool
    ) -> None:
        """`blanks` are views whose contents do not matter. `returns` is whether the function returns buffers."""
        self.timeline = timeline
        self.accesses: dict[Operation, list[TensorUse]] = {}
        """For each op that touches a tensor other than by passing it on."""
        self.opaque: dict[Operation, list[Type]] = {}
        """Those of them that stay on tensors, with their operands' types."""
        self.branching: set[Operation] = set()
        self.receivers: dict[Use, list[Value]] = defaultdict(list)
        self.senders: dict[Value, list[Use]] = defaultdict(list)
        self.undefined: set[Value] = set()
        self.origin: dict[Value, tuple[Value, bool]] = {}
        """The earliest value that this one is a later state of, and whether it was written on the way."""
        self.steady: dict[Value, bool] = {}
        """Loop arguments of which each trip yields a later state, and whether it writes them."""
        self._coverage = Coverage(self.accesses)
        self._calls, self._blanks, self._returns = calls, blanks, returns
        for moment, op, _ in timeline.events:
            if moment is Moment.ENTER:
                self._enter(op)
            elif moment is Moment.LEAVE:
                self._leave(op)
        self.reads = self._find_reads()
        """The reads of each value whose contents matter, by `until`."""
        self.reading = {read.use for reads in self.reads.values() for read in reads}
        written = [use.value for use, access in self._each_access() if access.role.writes]
        written += [use.value for use in self._coverage.overwritten]
        self.written = self._upstream_of([*written, *(value for value, writes in self.steady.items() if writes)])
        """Values whose buffer some op would like to write."""

    def origin_of(self, value: Value) -> tuple[Value, bool]:
        return self.origin.get(value) or (value, False)

    def _enter(self, op: Operation) -> None:
        passed = _loop_handovers(Loop(op)) if is_loop(op) else handovers(op) if op.regions or op.successors else ()
        for use, receiver in passed:
            if is_tensor(receiver.type):
                self.receivers[use].append(receiver)
                self.senders[receiver].append(use)
        if not any(is_tensor(value.type) for value in (*op.operands, *op.results)):
            return
        accesses = self._call_accesses(op) if op in self._calls else accesses_of(op)
        if accesses is None:
            unpassed = [position for position in tensor_positions(op) if Use(op, position) not in self.receivers]
            accesses = [TensorUse(position, Role.READ) for position in unpassed]
            if not unpassed and all(value in self.senders for value in op.results if is_tensor(value.type)):
                return
            if not (self._returns and op.has(Trait.RETURN)):
                self.opaque[op] = [operand.type for operand in op.operands]
        self.accesses[op] = accesses
        for position, role, result in accesses:
            if result is not None and (role is not Role.VIEW or op.definition.view):
                if role is not Role.VIEW or shown_by(op) is Shows.SAME:
                    origin, written = self.origin_of(op.operands[position])
                    self.origin[result] = origin, written or role.writes
                if role is Role.VIEW and (result in self._blanks or op.operands[position] in self.undefined):
                    self.undefined.add(result)
        if (op.definition.allocation and not op.regions and not accesses) or op.name == "ub.poison":
            self.undefined.add(op.result)

    def _call_accesses(self, call: Operation) -> list[TensorUse]:
        summary = self._calls[call]
        tied = {returned.argument: call.results[position] for position, returned in summary.results.items()}
        return [TensorUse(position, role, tied.get(position)) for position, role in summary.arguments.items()]

    def _leave(self, op: Operation) -> None:
        if is_loop(op):
            loop = Loop(op)
            for position, (init, argument, result) in enumerate(
                zip(loop.inits, loop.carried, loop.results, strict=True)
            ):
                if is_tensor(init.type):
                    yielded = op.body.terminator.operands
                    origin, written = (argument, True) if loop.is_parallel else self.origin_of(yielded[position])
                    if origin is argument:
                        self.steady[argument] = written
                        self._coverage.add(loop, position)
                        origin, written_before = self.origin_of(init)
                        self.origin[result] = origin, written or written_before
        elif is_branching(op):
            self.branching.add(op)
            for result in op.results:
                origins = [self.origin_of(use.value) for use in self.senders.get(result, ())]
                if len({origin for origin, _ in origins}) == 1 and not op.contains(origins[0][0]):
                    self.origin[result] = origins[0][0], any(written for _, written in origins)

    def _each_access(self) -> Iterable[tuple[Use, TensorUse]]:
        return ((Use(op, access.position), access) for op, accesses in self.accesses.items() for access in accesses)

    def _feeding(self, value: Value) -> list[Use]:
        """The uses that `value` is a view or a renaming of."""
        accesses = self.accesses.get(value.op, ()) if value.op else ()
        viewed = [Use(value.op, a.position) for a in accesses if a.role is Role.VIEW and value.op]
        return viewed or [use for use in self.senders.get(value, ()) if use not in self._coverage.overwritten]

    def _upstream_of(self, values: Iterable[Value], stop: Collection[Value] = ()) -> dict[Value, None]:
        found = {value: None for value in values if value not in stop}
        pending = list(found)
        while pending:
            for use in self._feeding(pending.pop()):
                if use.value not in found and use.value not in stop:
                    found[use.value] = None
                    pending.append(use.value)
        return found

    def _find_reads(self) -> dict[Value, list[Read]]:
        reading = [(use, use.value) for use, access in self._each_access() if access.role in (Role.READ, Role.UPDATE)]
        for argument in self.steady:
            owner = argument.block.op
            if owner is not None and Loop(owner).is_parallel:  # what an iteration does not insert into must survive it
                reading.append((Use(owner.body.terminator, -1), argument))
        needed = self._upstream_of((value for _, value in reading), stop=self.undefined)
        reading += [(use, use.value) for value in needed for use in self._feeding(value)]
        reads: dict[Value, list[Read]] = {value: [] for value in needed}
        for use, value in dict.fromkeys(reading):
            if value in needed:
                assert use.op.block is not None
                repeating = self.timeline.loops[use.op.block][len(self.timeline.loops[value.block]) :]
                until = self.timeline.end[repeating[0]] if repeating else self.timeline.start[use.op]
                reads[value].append(Read(until, use, repeating[0] if repeating else None))
        for listed in reads.values():
            listed.sort(key=lambda read: read.until)
        return reads


def _loop_handovers(loop: Loop) -> Iterable[tuple[Use, Value]]:
    op = loop.op
    runs = any(is_tensor(result.type) for result in op.results) and always_runs(loop)
    for position, (argument, result) in enumerate(zip(loop.carried, loop.results, strict=True)):
        init = loop.init_uses[position]
        yield init, argument
        if loop.is_parallel or not runs:
            yield init, result
        if not loop.is_parallel:
            yield Use(op.body.terminator, position), argument
            yield Use(op.body.terminator, position), result
