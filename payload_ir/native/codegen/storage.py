"""Where temporaries live: how long each is needed, and its place in a function's share of the arena."""

from __future__ import annotations

import bisect

from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import is_memref
from payload_ir.native.executable import ALIGNMENT

TOO_LARGE = f"more than the limit of {MAX_RUN_BYTES >> 30} GiB"


def aligned(size: int) -> int:
    return max(1, -(-size // ALIGNMENT)) * ALIGNMENT


class Arena:
    """First fit. Code is written in the order that it runs in, so a place is free once it is given back."""

    def __init__(self) -> None:
        self.peak = 0
        self._taken: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        size, start = aligned(size), 0
        for begin, end in self._taken:
            if start + size <= begin:
                break
            start = end
        bisect.insort(self._taken, (start, start + size))
        self.peak = max(self.peak, start + size)
        return start

    def give_back(self, start: int) -> None:
        del self._taken[bisect.bisect_left(self._taken, (start, 0))]


def last_user(allocation: Operation) -> Operation | None:
    """The last op of the allocation's block that may use its memory; None if the memory may outlive the block."""
    block, last = allocation.block, allocation
    assert block is not None
    aliases: set[Value] = {allocation.result}
    pending = [allocation.result]
    while pending:
        for user in pending.pop().users:
            outer = user.ancestor_in(block)
            if outer is None or outer.has(Trait.TERMINATOR):
                return None
            if user.name != "memref.dealloc" and last.is_before(outer):
                last = outer
            owner = user.parent if user.has(Trait.TERMINATOR) else user
            assert owner is not None
            arguments = (value for region in owner.regions for inner in region.blocks for value in inner.arguments)
            found = [value for value in (*owner.results, *arguments) if is_memref(value.type) and value not in aliases]
            aliases.update(found)
            pending += found
    return last
