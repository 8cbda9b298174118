"""Whether a write would destroy something that is still to be read."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from payload_ir.analysis.control_flow import are_mutually_exclusive
from payload_ir.analysis.places import Place
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.boxes import Box, box_of
from payload_ir.interfaces.slices import dropped_dims, whole_of
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.bufferize.bufferizable import moves_in_step
from payload_ir.rewrites.bufferize.reports import Cause
from payload_ir.rewrites.bufferize.storage import Home
from payload_ir.rewrites.bufferize.usage import Read, Usage

_PATIENCE = 256  # pending reads examined for one write; past that it gets a copy, which keeps the time linear


class Residents:
    """Knows the home of each tensor defined so far."""

    def __init__(self, usage: Usage, copied: Collection[Use]) -> None:
        self.usage = usage
        self.homes: dict[Value, Home] = {}
        self.dropped: dict[Operation, list[int]] = {}
        self._boxes: dict[Operation, Box] = {}
        self._copied = copied

    def settle(self, value: Value, home: Home) -> None:
        self.homes[value] = home
        if value in self.usage.reads:
            home.storage.aliases.residents.append(value)

    def part(self, op: Operation, whole: Value) -> Home:
        """The part of `whole` that a slice op extracts, or inserts into."""
        if op not in self._boxes:
            self._boxes[op], self.dropped[op] = box_of(op), dropped_dims(op)
        home = self.homes[whole]
        return Home(home.storage, home.place.sliced(whole, self._boxes[op], self.dropped[op]))

    def obstacle(self, write: Use, target: Home) -> Cause | None:
        """Why the op cannot write `target` through this operand, if it cannot."""
        op, storage, timeline = write.op, target.storage, self.usage.timeline
        assert op.block is not None
        if not storage.writable:
            return Cause(f"`{op.name}` would write into a constant or another read-only buffer", op.location)
        if storage.claimed < timeline.fence[op.block]:
            return Cause(f"`{op.name}` would write into a buffer that other iterations or blocks share", op.location)
        if storage.aliases.loans:
            return Cause(f"`{op.name}` would write into a buffer that a loop or a memref holds", op.location)
        for examined, (value, read) in enumerate(self._pending_reads(target, timeline.start[op])):
            if examined >= _PATIENCE or self._destroys(write, target, value, read):
                reader = read.use.op
                return Cause(f"`{op.name}` would overwrite what `{reader.name}` reads", op.location, reader.location)
        return None

    def _pending_reads(self, target: Home, now: int) -> Iterator[tuple[Value, Read]]:
        residents = target.storage.aliases.residents
        for position in reversed(range(len(residents))):
            value = residents[position]
            reads = self.usage.reads[value]
            if not reads or reads[-1].until < now:
                residents[position] = residents[-1]
                residents.pop()
            for read in reversed(reads):
                if read.until < now:
                    break
                yield value, read

    def _destroys(self, write: Use, target: Home, value: Value, read: Read) -> bool:
        home, reader, start = self.homes[value], read.use.op, self.usage.timeline.start
        if read.loop is not None and start[read.loop] < start[write.op]:
            return home.may_overlap(target)  # a later trip reads it, with other counters and along any branch
        if reader is write.op:
            if read.use == write or read.use in self._copied:
                return False
            if home.is_same(target) and moves_in_step(reader, read.use.position, write.position):
                return False
        if any(spared.contains(target.place) for spared in self._unread_parts(value, read.use)):
            return False
        if shown_by(reader) is Shows.SLICE:
            home = self.part(reader, value)
        return home.may_overlap(target) and not are_mutually_exclusive(write.op, reader)

    def _unread_parts(self, value: Value, use: Use) -> Iterator[Place]:
        """The parts of `value` that this use leaves unread, because slices are inserted there."""
        op = use.op
        if op.name == "scf.forall.in_parallel":
            yield from (self.part(insert, value).place for insert in op.body if _inserts_into(insert, value))
        for _ in range(_PATIENCE):
            if use.op.name != "tensor.insert_slice" or use != use_of(use.op, "dest") or use.op.block is not op.block:
                return
            yield self.part(use.op, value).place
            reads = self.usage.reads.get(use.op.result, ())
            if len(reads) != 1:
                return
            use = reads[0].use


def _inserts_into(op: Operation, whole: Value) -> bool:
    return op.definition.subset is not None and whole_of(op) is whole
