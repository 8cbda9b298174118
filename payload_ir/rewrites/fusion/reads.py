"""Following a producer's results to where a loop reads them, through slices and loop-carried values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from attrs import frozen

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.boxes import Subarray, shows_subarray, whole_box
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.slices import dropped_dims
from payload_ir.interfaces.views import shown_by
from payload_ir.rewrites.fusion.carried import carried_position, partition
from payload_ir.rewrites.fusion.motion import answer_size
from payload_ir.rewrites.tiling import Tiler, is_overwritten, tiler_of
from payload_ir.support.errors import Refusal


class View(NamedTuple):
    """A value that is a subarray of a result of the producer."""

    value: Value
    subarray: Subarray
    is_tile: bool = False
    """Whether it was sliced inside the nest, which is where the search ends."""
    slot: Subarray | None = None
    """The part of a carried tensor that it stands for, which now holds the producer's destination."""


@frozen(eq=False)
class Read:
    """Uses inside the nest of one view. Its box is known to be in bounds just before `place`."""

    view: View
    uses: Sequence[Use]
    place: Operation


class Search:
    """Finds the reads of a producer in a nest, given outermost loop first.

    Where a loop's initial value is the producer's and each trip owns one tile of it, that tile is a slice of
    the producer. The search rewrites it so, starts the loop from the producer's destination, and goes on.
    """

    def __init__(self, rewriter: Rewriter, tiler: Tiler, nest: Sequence[Operation], spare: bool = True) -> None:
        """With `spare`, an op that only overwrites the producer's result gets another destination, and no tile."""
        self._spare = spare
        self.rewriter, self.tiler, self.top = rewriter, tiler, nest[0]
        self.reads: list[Read] = []
        self.stale: list[Operation | None] = []
        """Ops that may be dead once the reads are served."""
        self.obstacles: list[tuple[Operation, Refusal]] = []
        """Loops whose carried value could not be followed."""
        self.freed_destinations = False
        """Whether some op that only overwrote the producer's result now has another destination."""
        self._entered = {*nest, *self.top.ancestors()}
        self._pending = [View(result, Subarray.whole(result)) for result in reversed(tiler.op.results)]
        while self._pending:
            self._visit(self._pending.pop())
        # Entering a loop may have erased a slice op that an earlier read was for.
        self.reads = [read for read in self.reads if all(use in read.view.value.uses for use in read.uses)]

    def _visit(self, view: View) -> None:
        self.stale.append(view.value.op)
        uses = [use for use in list(view.value.uses) if not self._follow(view, use) and self.top.contains(use.op)]
        if view.is_tile and uses:
            assert view.value.op is not None
            self.reads.append(Read(view, uses, view.value.op))
        else:
            places = ((use, use.op.ancestor_in(self.top.regions[0].blocks[0]) or use.op) for use in uses)
            self.reads += [Read(view, [use], place) for use, place in places]

    def _follow(self, view: View, use: Use) -> bool:
        """Deal with a use that is no read of elements. False if it is one."""
        user, position = use.op, carried_position(use)
        if user.has(Trait.SIZE_QUERY):
            self.stale.append(user)
            return answer_size(self.rewriter, user)
        if position is not None and user in self._entered:
            return self._enter(view, Loop(user), position, use)
        if shows_subarray(user) and shown_by(user) is Shows.SAME:
            self._pending.append(view._replace(value=user.result))
        elif shows_subarray(user) and not view.is_tile:
            self._pending.append(View(user.result, view.subarray.through(user), self.top.contains(user)))
        elif self._spare and is_overwritten(use) and self.top.contains(user):
            with self.rewriter.before(user):
                self.rewriter.set_operand(user, use.position, self._destination(view, fresh=True))
            self.freed_destinations = True
        else:
            return False
        return True

    def _enter(self, view: View, loop: Loop, position: int, use: Use) -> bool:
        rewriter = self.rewriter
        try:
            update = partition(rewriter, loop, position)
        except Refusal as refusal:
            self.obstacles.append((loop.op, refusal))
            return False
        with rewriter.before(loop.op):
            rewriter.set_operand(loop.op, use.position, self._destination(view))
        self.freed_destinations |= not update.reads
        for read in update.reads:
            subarray = view.subarray.through(read)
            with rewriter.before(read):
                part = extract_slice(
                    rewriter, subarray.root, BoxBuilder(rewriter).slice(subarray.box), subarray.dropped
                )
                same = cast(rewriter, part, read.result.type)
            slot = Subarray(loop.carried[position], update.box, frozenset(dropped_dims(read)))
            rewriter.replace(read, [same])
            self._pending.append(View(part, subarray, loop.op is self.top or self.top.contains(loop.op), slot))
        return True

    def _destination(self, view: View, fresh: bool = False) -> Value:
        """What the producer's destination holds where `view` looks or, if `fresh`, any tensor of that size."""
        builder, subarray = BoxBuilder(self.rewriter), view.subarray
        if view.slot:
            part = builder.extract(view.slot.root, view.slot.box, view.slot.dropped)
        elif fresh or (start := starting_value(self.tiler, subarray.root.position)) is None:
            part = builder.empty(subarray.root, subarray.box, subarray.dropped)
        elif not subarray.dropped and subarray.box == whole_box(start):
            part = start
        else:
            part = builder.destination(start, subarray.box, subarray.dropped)
        return cast(self.rewriter, part, view.value.type)


def starting_value(tiler: Tiler, result: int) -> Value | None:
    """The tensor that a loop should start from to build up this result; None if a new one will do.

    A destination that is only overwritten is not worth waiting for, if another op computes it.
    """
    position = tiler.destination_position(result)
    if position is None:
        return None
    destination = tiler.op.operands[position]
    source = Subarray.behind(destination).root.op
    is_computed = source is not None and source.definition.allocation is None and tiler_of(source) is not None
    return None if is_computed and tiler.overwrites(result) else destination
