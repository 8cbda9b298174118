"""Takes a nest apart into perfect ones where that pays, and plans for those that must stay as they are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.core.ir import Operation
from payload_ir.interfaces.loops import is_serial_loop
from payload_ir.rewrites.nests.perfect import dependences_of
from transform_script.suggesting.nests import traffic
from transform_script.suggesting.nests.draft import Draft
from transform_script.suggesting.nests.kernels import (
    ROWS,
    WORTH_THREADS,
    Kernel,
    share_out,
    vectorize_jammed,
)
from transform_script.suggesting.nests.plans import plan_kernel
from transform_script.suggesting.nests.sweeps import fuse_sweeps

_OUTER_LANES = 64  # a multiple of the lanes that any loop gets, with one running value


def plan_nest(draft: Draft, root: Operation) -> None:
    pending = [(draft.follow(root), True)]
    for loop in reversed(traffic.loops_in(root)):
        # The plans reorder serial loops, and give the threads to whichever is then outermost and shown to be free.
        if not is_serial_loop(loop) and not loop.results and not dependences_of(loop).carried_by(loop):
            draft.try_step("forall_to_for", loop)
    while pending:
        handle, may_thread = pending.pop()
        for loop in draft.now(handle):
            for part in _distributed(draft, loop):
                inside, threads_are_free = _plan(draft, part, may_thread and is_serial_loop(part))
                pending += [(draft.follow(*inside), threads_are_free)]


def _walks_badly(root: Operation) -> bool:
    return any(
        not traffic.is_smooth(loop, traffic.accesses_in(loop)) for loop in _serial(traffic.innermost_loops(root))
    )


def _serial(loops: Sequence[Operation]) -> list[Operation]:
    return list(filter(is_serial_loop, loops))


def _distributed(draft: Draft, root: Operation) -> list[Operation]:
    """From the inside out. Two loops that read memory in order are left together, or it would be read twice."""
    handle = draft.follow(root)
    if traffic.depth(root) > 2 or _walks_badly(root):
        for loop in reversed(_serial(traffic.loops_in(root))):
            if traffic.inner_loops(loop) and len(traffic.band_at(loop)) == 1:
                draft.try_step("distribute", loop)
    return draft.now(handle)


def _plan(draft: Draft, root: Operation, may_thread: bool) -> tuple[Sequence[Operation], bool]:
    """Returns the loops inside it that are still to be planned, and whether they may use the threads."""
    if not is_serial_loop(root):
        return traffic.inner_loops(root), False
    band = traffic.band_at(root)
    if not traffic.inner_loops(band[-1]):
        is_done = plan_kernel(Kernel(draft, band, may_thread))
        parts = draft.follow(band[-1])
        return draft.now(parts) if not is_done and draft.try_step("distribute", parts) else (), False
    may_thread &= traffic.iterations(root) >= WORTH_THREADS
    if any(draft.attempt(partial(_in_lanes, draft, band, lane, may_thread)) for lane in _outer_lanes(band)):
        return (), False
    if _walks_badly(root) and (turned := _turned_inside_out(draft, band[-1])):
        return turned, False
    if traffic.revisits(band[-1], traffic.accesses_in(root)) and (sweeps := fuse_sweeps(draft, band[-1])):
        return sweeps, False
    inside, row = draft.follow(*traffic.inner_loops(band[-1])), draft.follow(band[-1])
    loops = traffic.innermost_loops(root)
    shares = traffic.depth(band[-1]) == 2 and all(traffic.shares(band[-1], op, traffic.accesses_in(op)) for op in loops)
    is_shared_out = may_thread and share_out(draft, root, ROWS if shares and root is band[-1] else None)
    if shares:
        draft.try_step("unroll_and_jam", row, ROWS)
    return draft.now(inside), may_thread and not is_shared_out


def _outer_lanes(band: Sequence[Operation]) -> list[Operation]:
    """The loops along which an imperfect nest walks memory better than its innermost loops do."""
    accesses = traffic.accesses_in(*traffic.innermost_loops(band[-1]))
    return [loop for loop in reversed(band) if traffic.is_smooth(loop, accesses)] if _walks_badly(band[-1]) else []


def _in_lanes(draft: Draft, band: Sequence[Operation], lane: Operation, may_thread: bool) -> None:
    accesses, handle = traffic.accesses_in(*traffic.innermost_loops(lane)), draft.follow(lane)
    rows = [draft.follow(loop) for loop in band[: band.index(lane)][-1:] if traffic.shares(loop, lane, accesses)]
    if may_thread:
        share_out(draft, band[0], _OUTER_LANES if lane is band[0] else ROWS)

    def in_rows() -> None:
        draft.step("unroll_and_jam", rows[0], ROWS)
        vectorize_jammed(draft, handle)

    if not (rows and draft.attempt(in_rows)):
        draft.step("vectorize", handle)


def _turned_inside_out(draft: Draft, loop: Operation) -> list[Operation]:
    """A loop that walks along memory, around one that jumps and the statements that finish it, goes inside that."""
    inner, handle = traffic.inner_loops(loop), draft.follow(loop)
    if len(inner) != 1 or traffic.depth(loop) != 2 or not traffic.is_smooth(loop, traffic.accesses_in(*inner)):
        return []

    def steps() -> None:
        draft.step("sink", handle)
        draft.step("interchange", handle, order=[1, 0])
        draft.step("unswitch", handle)

    return draft.now(handle) if draft.attempt(steps) else []
