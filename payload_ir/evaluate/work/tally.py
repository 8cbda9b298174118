"""The counts, and how they add up."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from attrs import define, field

from payload_ir.core.ir import Block, Operation
from payload_ir.interfaces.costs import cost_of


class Totals(NamedTuple):
    """`peak` and `kept` are bytes beyond those held at the start: the most at once, and at the end."""

    ops: int = 0
    peak: int = 0
    kept: int = 0

    def then(self, other: Totals, times: int = 1) -> Totals:
        """These, followed by `other` at least once."""
        peak = self.kept + other.peak + max(other.kept, 0) * (times - 1)
        return Totals(self.ops + other.ops * times, max(self.peak, peak), self.kept + other.kept * times)


@define
class Work:
    totals: Totals = field(factory=Totals)
    """Of all but the ops that are left open."""
    counts: Counter[Block | Operation] = field(factory=Counter)
    """How often each block runs, and at how many points in all each op whose cost has extents does."""
    left_open: set[Operation] = field(factory=set)

    def add(self, other: Work, times: int = 1) -> None:
        self.totals = self.totals.then(other.totals, times)
        for counted, count in other.counts.items():
            self.counts[counted] += count * times
        self.left_open |= other.left_open

    def runs_of(self, op: Operation) -> int | None:
        """How many times the op runs; None if that is not known."""
        for outer in op.ancestors():
            cost = cost_of(outer)
            if outer in self.left_open or (cost.covers_regions and not (cost.runs_body and outer is op.parent)):
                return None
        return 1 if op.block is None else self.counts[op.block]

    def ops_in(self, root: Operation) -> int:
        """The operations in all runs of the op and of those inside it, but for any that are left open."""
        total, pending = 0, [root]
        for op in pending:
            cost = cost_of(op)
            total += cost.ops * (self.counts[op] if cost.extents else self.counts[op.block] if op.block else 1)
            for block in (block for region in op.regions if not cost.covers_regions for block in region.blocks):
                total += self.counts[block]
                pending += block.without_terminator()
        return total

    def flops_of(self, op: Operation) -> int | None:
        """The float operations in all runs of the op, without those of the ops inside it."""
        cost = cost_of(op)
        if not cost.flops:
            return cost.flops
        runs = self.runs_of(op)
        if runs is None or op in self.left_open:
            return None
        return cost.flops * (self.counts[op] if cost.extents else runs)
