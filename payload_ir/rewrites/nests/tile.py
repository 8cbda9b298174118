"""Cutting the loops of a perfect nest into loops over tiles and loops within a tile."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop
from payload_ir.rewrites.loops.ranges import opened, varies_in
from payload_ir.rewrites.loops.split_loop import divisor_of
from payload_ir.rewrites.loops.unroll import trips_of
from payload_ir.rewrites.nests.interchange import check_order, check_times
from payload_ir.rewrites.nests.parallelize import parallelize_all
from payload_ir.rewrites.nests.perfect import name_of, perfect_nest
from payload_ir.rewrites.nests.scanning import Axis, axis_of, inequalities_of, scan
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index

MAX_TILE_TRIPS = 1 << 32


def tile(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[Index],
    order: Sequence[int] | None = None,
    parallel: bool = False,
    count_tiles: bool = False,
    mapping: Attribute | None = None,
) -> list[Operation]:
    """Returns the loops over tiles, outermost first. The nest's handles keep the loops inside a tile."""
    order = order or range(len(sizes))
    check_order(op, order, max(len(order), len(sizes)))
    tiled = [position for position in order if position < len(sizes) and sizes[position] != 0]
    if not tiled:
        return []
    nest = perfect_nest(rewriter, op, max(tiled) + 1, "tile")
    facts, points, tiles = inequalities_of(nest), [axis_of(nest, loop) for loop in nest], []
    for position in tiled:
        point = points[position]
        tiles.append(_tile_axis(nest[0].op, point, _trips_per_tile(point.like, sizes[position], count_tiles)))
        counter, origin = Linear.atom(point.variable), Linear.atom(tiles[-1].variable)
        facts += [counter - origin, origin + tiles[-1].step - 1 - counter]
        if tiles[-1].base == point.base:
            points[position] = point._replace(starts=(*point.starts, origin))
        if tiles[-1].base == opened(point.like.span.lower):
            facts += [origin - start for start in point.base.choices("max")]
    if tiled != [0]:  # which keeps the order
        check_times(rewriter, nest, _times(tiles), "these loops cannot be tiled")
    loops = scan(rewriter, nest, [*tiles, *points], facts)[: len(tiles)]
    for loop in (loops := parallelize_all(rewriter, loops)) if parallel else ():
        rewriter.set_attribute(loop.op, "mapping", mapping)
    return [loop.op for loop in loops]


def _tile_axis(root: Operation, point: Axis, trips: int) -> Axis:
    """It counts through the first value of each tile. Where the range moves, the tiles lie on a fixed grid."""
    base = Linear(0) if varies_in(root, point.base) else point.base
    name = f"{point.name}_tile" if point.name else None
    return Axis(("tile", point.variable), point.like, name, base, divisor_of(point.like) * trips)


def _times(tiles: Sequence[Axis]) -> list[list[Linear]]:
    """Nothing can be said of a quotient by a run-time step. But any tiles will do if no dependence goes backwards."""
    if any(axis.step.terms for axis in tiles):
        return [[Linear.atom(axis.like.counter)] for axis in tiles]
    return [[(Linear.atom(axis.like.counter) - axis.base) // axis.step for axis in tiles]]


def _trips_per_tile(loop: Loop, size: Index, counts: bool) -> int:
    if not isinstance(size, int):
        raise Refusal("a loop's tile size must be a number", loop.op.location, help="give one, or a `param`")
    if not counts:
        return min(size, MAX_TILE_TRIPS)
    if (trips := trips_of(loop).as_constant) is None:
        message = f"the number of trips of `%{name_of(loop)}` is not a constant, to be shared out"
        raise Refusal(message, loop.op.location, help="give tile sizes, without `counts`")
    return max(1, -(-trips // size))
