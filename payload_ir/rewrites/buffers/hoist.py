"""Allocating a buffer once, before the loops or the branches that use it."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.bounds import lower_bound, upper_bound
from payload_ir.analysis.buffer_uses import uses_of_buffer
from payload_ir.analysis.footprints import always_runs, needed_before
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.guards import guard_of
from payload_ir.interfaces.loops import Loop, is_serial_loop
from payload_ir.rewrites.buffers.allocations import lifetime_of
from payload_ir.rewrites.nests.distribute import may_end_the_run

_HARMLESS_SIZE = 1 << 12


def hoist_buffers(rewriter: Rewriter, root: Operation, branches: bool = False) -> None:
    """Out of the serial loops inside `root` or, with `branches`, out of its `if`s. New contents are undefined, so a
    trip cannot tell that it gets what the last one left.
    """
    for op in [op for op in root.walk() if lifetime_of(op)]:
        uses = uses_of_buffer(op.result)
        if uses.escape is not None or any(free.block is not op.block for free in uses.frees):
            continue
        while (outer := op.parent) is not None and outer is not root:
            if not (guard_of(outer) is not None if branches else is_serial_loop(outer)):
                break
            if not _move_out(rewriter, op, uses.frees, outer):
                break


def _move_out(rewriter: Rewriter, op: Operation, frees: Sequence[Operation], outer: Operation) -> bool:
    needed = needed_before(op.operands, outer)
    if needed is None or not (_has_harmless_sizes(op) or _is_reached(op, outer)):
        return False
    with rewriter.before(outer):
        for each in [*needed, op]:
            rewriter.move(each)
    with rewriter.after(outer):
        for free in frees:
            rewriter.set_operands(free, [op.result])
            rewriter.move(free)
    return True


def _has_harmless_sizes(op: Operation) -> bool:
    """A size that is negative or enormous ends the run, and may be just what a guard is there for."""
    floors, ceilings = ([bound(size) for size in op.operands] for bound in (lower_bound, upper_bound))
    return all(floor is not None and floor >= 0 for floor in floors) and all(
        ceiling is not None and ceiling <= _HARMLESS_SIZE for ceiling in ceilings
    )


def _is_reached(op: Operation, outer: Operation) -> bool:
    runs = is_serial_loop(outer) and always_runs(Loop(outer))
    return runs and not any(may_end_the_run(earlier) for earlier in outer.body if earlier.is_before(op))
