"""The sweeps of a stencil's time step, fused, and several time steps taken while their rows are in cache."""

from __future__ import annotations

from payload_ir.core.ir import Operation
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.nests.perfect import dependences_of
from payload_ir.support.errors import Error
from transform_script.interpreter.handles import Handle
from transform_script.suggesting.nests import traffic
from transform_script.suggesting.nests.draft import Draft

_MAX_SHIFT = 4
_MAX_TIME_STEPS = 16
_CACHES = 8  # what the last level of cache is taken to hold for one core, in sizes of the second


def fuse_sweeps(draft: Draft, time: Operation) -> list[Operation]:
    """Returns the loops inside the sweeps, and those that were no sweeps; none if nothing was done."""
    cache, loops = _CACHES * draft.target.l2_bytes, traffic.inner_loops(time)
    sweeps = [loop for loop in loops if traffic.depth(loop) > 1]
    sizes = [traffic.footprint(traffic.accesses_in(loop), traffic.loops_in(loop)) for loop in sweeps]
    if len(sweeps) < 2 or max(sizes) <= cache or not all(map(_is_smooth, sweeps)):
        return []
    rest = draft.follow(
        *(inner for loop in loops for inner in (traffic.inner_loops(loop) if loop in sweeps else [loop]))
    )
    first, *others = map(draft.follow, sweeps)
    outer, slab = draft.follow(time), max(sizes) // traffic.trips(sweeps[0])

    def fuse() -> None:
        for other in others:
            if not any(draft.try_step("fuse_loops", first, other, shift=n or None) for n in range(_MAX_SHIFT)):
                raise Error("the sweeps cannot be fused")

    if not draft.attempt(fuse):
        return []
    draft.attempt(lambda: _tile_time(draft, outer, first, cache // slab))
    return draft.now(rest)


def _is_smooth(sweep: Operation) -> bool:
    return all(traffic.is_smooth(loop, traffic.accesses_in(loop)) for loop in traffic.innermost_loops(sweep))


def _tile_time(draft: Draft, time: Handle, sweep: Handle, slabs: int) -> None:
    """`slabs` is how many trips of the sweep the cache has room for."""
    if len(traffic.band_at(*draft.now(time))) == 1:
        draft.step("sink", time)
    (outer,), (inner,) = draft.now(time), draft.now(sweep)
    factor = dependences_of(outer).skew_factor(Loop(outer).counter, Loop(inner).counter)
    steps = min(slabs // (2 * (factor or 1)), _MAX_TIME_STEPS)
    if steps < 2:
        raise Error("the cache is too small for two time steps")
    if factor:
        draft.step("skew", sweep, by=time, factor=factor)
    draft.step("tile", time, sizes=[draft.param("time_steps", steps), 1])
