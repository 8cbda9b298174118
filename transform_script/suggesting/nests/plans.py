"""Plans for a perfect nest. The first of `PLANS` that suits it, and that no step refuses, is taken."""

from __future__ import annotations

import math
from collections.abc import Callable

from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.nests.perfect import dependences_of
from payload_ir.rewrites.vectorize.hints import CACHE_LINE
from payload_ir.support.errors import Error
from transform_script.suggesting.nests import traffic
from transform_script.suggesting.nests.kernels import ROWS, Kernel
from transform_script.suggesting.nests.traffic import SHORT, trips
from transform_script.suggesting.recipes.product import BlockedProduct
from transform_script.suggesting.work import classify

_CHAINS = 8  # running values in flight that hide their latency
_SPARE_REGISTERS = 4
_TERMS = 256  # of a cache block
_TRANSPOSED_TILE = 8
_WORTH_A_COPY = 32  # uses of each element
_MOST_STREAMS = 16  # rows that a prefetcher follows at once

Plan = Callable[[Kernel], Callable[[], None] | None]
"""Gives the steps to try, unless the nest is not of its kind."""


def product(kernel: Kernel) -> Callable[[], None] | None:
    """A nest that spells out a matrix product or a convolution gets the recipe for those, with packing."""
    is_long = all(trips(loop) >= _WORTH_A_COPY for loop in kernel.points)

    def steps() -> None:
        (op,) = kernel.draft.step("raise_loops", kernel.band[0])
        if is_long:
            kernel.draft.try_step("distribute", op)
        work = classify(op)
        if work is None or work.product is None or not work.product.rows or work.structured.rank != len(kernel.band):
            raise Error("this is no product")
        kernel.draft.adopt(BlockedProduct(work, None).write, op)

    return steps if len(kernel.band) > 2 and kernel.terms and len(kernel.points) > 1 else None


def short_rows(kernel: Kernel) -> Callable[[], None] | None:
    """A few results lie side by side, as a pixel's channels do. Their loop joins the one around it, or is unrolled."""
    *outer, last = kernel.band
    count = Loop(last).span.trips.as_constant
    if not outer or last in kernel.terms or count is None or count > SHORT or max(map(trips, outer)) <= SHORT:
        return None
    strides = {(traffic.stride(each, outer[-1]), traffic.stride(each, last)) for each in kernel.accesses}

    def joined() -> None:
        kernel.draft.step("coalesce", kernel[outer[-1]], depth=2)
        if outer[1:]:
            kernel.share_out(outer[0])
        kernel.vectorize(last)

    def steps() -> None:
        if not (strides <= {(count, 1), (0, 0)} and kernel.draft.attempt(joined)):
            kernel.draft.step("unroll", kernel[last], count)
            kernel.draft.step("cse", kernel[outer[-1]])
            if not plan_kernel(Kernel(kernel.draft, [kernel.main(loop) for loop in outer], kernel.is_large)):
                raise Error("unrolling gains nothing")

    return steps


def register_tile(kernel: Kernel) -> Callable[[], None] | None:
    """Results run along the lanes and stay in registers while their terms go by. Several rows share each vector."""
    lane = next((loop for loop in reversed(kernel.smooth) if loop in kernel.points), None)
    if lane is None or not kernel.terms:
        return None
    rows, target = kernel.partners(lane)[-1:], kernel.draft.target
    count, panel = math.prod(map(trips, kernel.terms)), [each for each in kernel.accesses if traffic.moves(each, lane)]
    across = (trips(loop) for loop in kernel.terms if any(traffic.jumps(each, loop) for each in panel))
    if (
        not rows
        and math.prod(across) > _MOST_STREAMS
        and traffic.footprint(panel, [lane, *kernel.terms]) > target.l2_bytes
    ):
        return None
    results = sum(access.is_write for access in kernel.accesses)
    registers = min(_CHAINS, (target.vector_registers - _SPARE_REGISTERS) // (results * (ROWS if rows else 1)))
    width = kernel.lanes * max(1, registers)
    columns = target.l2_bytes // 2 // (min(count, _TERMS) * traffic.element_bytes(panel))

    def steps() -> None:
        order = kernel.reorder(*rows, lane, *kernel.terms)
        sizes = {lane: (columns, width), kernel.terms[0]: (_TERMS, 1)}
        if not (rows and kernel.block(order[order.index(rows[0]) :], sizes)):
            kernel.share_out(order[0], ROWS if order[0] in rows else width if order[0] is lane else None)
        for loop in rows:
            kernel.jam(loop, ROWS)
        kernel.vectorize(lane)

    return steps


def dot_products(kernel: Kernel) -> Callable[[], None] | None:
    """Terms run along the lanes, and a few results at a time share the vectors that they read."""
    lane = next((loop for loop in reversed(kernel.smooth) if loop in kernel.terms), None)
    if lane is None:
        return None
    target, sharing = kernel.draft.target, kernel.partners(lane)[-2:]
    streams = sum(not access.is_write and traffic.moves(access, lane) for access in kernel.accesses)
    room = (target.vector_registers - _SPARE_REGISTERS) // (ROWS * max(1, streams - 1))
    factors = [ROWS, max(1, min(ROWS, room))][: len(sharing)]
    row_bytes = traffic.footprint(kernel.accesses, [lane])

    def steps() -> None:
        order = kernel.reorder(*sharing, *(loop for loop in kernel.terms if loop is not lane), lane)
        sizes = {sharing[1]: (target.l2_bytes // 2 // row_bytes, factors[1])} if sharing[1:] else {}
        if not (sizes and kernel.block(order[order.index(sharing[0]) :], sizes)):
            kernel.share_out(order[0], ROWS if order[0] in sharing else None)
        for loop, factor in zip(sharing, factors, strict=True):
            if factor > 1:
                kernel.jam(loop, factor)
        kernel.vectorize(lane)

    return steps


def streams(kernel: Kernel) -> Callable[[], None] | None:
    """The loop that walks through memory goes innermost. A few rows go at once if they share anything."""
    lane = next((loop for loop in reversed(kernel.smooth) if loop in kernel.points), None)
    if lane is None:
        return None
    outer = kernel.band[:-1] if lane is kernel.band[-1] else kernel.terms
    jammed = [loop for loop in outer[-1:] if traffic.shares(loop, lane, kernel.accesses) and trips(loop) > ROWS]

    def steps() -> None:
        order = kernel.reorder(*jammed, lane)
        kernel.share_out(order[0], kernel.lanes * _CHAINS if order[0] is lane else ROWS if order[0] in jammed else None)
        for loop in jammed:
            kernel.draft.try_step("unroll_and_jam", kernel.main(loop), ROWS)
        kernel.vectorize(lane)

    return steps


def transposition(kernel: Kernel) -> Callable[[], None] | None:
    """Whichever loop is innermost, some access jumps. In square tiles, each cache line is still used whole."""
    if kernel.smooth or len(kernel.band) < 2:
        return None
    sizes = [_TRANSPOSED_TILE] * 2

    def as_structured() -> None:
        (raised,) = kernel.draft.step("raise_loops", kernel.band[-2])
        op, maps = kernel.draft.follow(raised), Structured(raised).input_maps
        if kernel.is_large and kernel.band[-2:] == kernel.points:
            kernel.draft.step("tile", op, sizes=sizes[:1], parallel=True)
        kernel.draft.step("tile", op, sizes=sizes)
        for operand in (at for at, map in enumerate(maps) if map.positions == (1, 0)):
            kernel.draft.try_step("prefetch", op, operand=operand, ahead=CACHE_LINE)  # for the next strip
        kernel.draft.step("vectorize", op)

    def steps() -> None:
        if not kernel.draft.attempt(as_structured):
            kernel.draft.step("tile", kernel[kernel.band[-2]], sizes=[4 * size for size in sizes])
            kernel.vectorize(kernel.band[-1])

    return steps


def as_written(kernel: Kernel) -> Callable[[], None] | None:
    """Lanes for the innermost loop as it stands. If its accesses jump, that still frees a sum from its own latency."""
    lane = kernel.band[-1]

    def steps() -> None:
        if lane is not kernel.band[0]:
            kernel.share_out(kernel.band[0])
        kernel.vectorize(lane)

    return steps if lane in kernel.smooth or lane in kernel.terms else None


def wavefront(kernel: Kernel) -> Callable[[], None] | None:
    """Each trip waits for the last, so several rows go abreast, each far enough behind the one above."""
    if len(kernel.band) < 2:
        return None
    lane = next(reversed(kernel.smooth), kernel.band[-1])
    row = next(loop for loop in reversed(kernel.band) if loop is not lane)
    arrays = {access.array.value for access in kernel.accesses}

    def steps() -> None:
        order = kernel.reorder(row, lane)
        outer, inner = kernel.main(row), kernel.main(lane)
        dependences = dependences_of(outer)
        if dependences.carried_by(outer):
            least = dependences.skew_factor(Loop(outer).counter, Loop(inner).counter)
            kernel.draft.step("skew", inner, by=outer, factor=(least or 0) + 1)
        else:
            kernel.share_out(order[0], _CHAINS if order[0] is row else None)
        kernel.jam(row, _CHAINS if len(arrays) < 3 else ROWS)

    return steps


PLANS: list[Plan] = [product, short_rows, register_tile, dot_products, streams, transposition, as_written, wavefront]


def plan_kernel(kernel: Kernel) -> bool:
    """Returns whether a plan was taken."""
    return any((steps := plan(kernel)) and kernel.draft.attempt(steps) for plan in PLANS)
