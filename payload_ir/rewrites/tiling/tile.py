"""Replace an op by loops over its tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.bounds import is_nonnegative
from payload_ir.analysis.dependences import mark_operands_apart
from payload_ir.analysis.footprints import divides
from payload_ir.builders.boxes import BoxBuilder, write_back
from payload_ir.builders.loops import build_forall, build_nest
from payload_ir.builders.tensors import cast
from payload_ir.core.attributes import ArrayAttr, Attribute
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX
from payload_ir.interfaces.boxes import ONE, Span, form_of, whole_box
from payload_ir.interfaces.loops import Loop, Range
from payload_ir.rewrites.reordering import allow_reordering
from payload_ir.rewrites.tiling import Tiler, tiler_of
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.indices import Index


class Tiled(NamedTuple):
    """The op that computes one tile, and the new loops around it, outermost first."""

    op: Operation
    loops: list[Operation]


def tile(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[Index],
    order: Sequence[int] | None = None,
    parallel: bool = False,
    *,
    count_tiles: bool = False,
    mapping: Attribute | None = None,
) -> Tiled:
    """Make an `scf.for` for each size that is not 0 or, if `parallel`, one `scf.forall` for them all.

    `order` lists the op's loops, outermost first; those that it leaves out follow. With `count_tiles`, each
    number says how many tiles there are at most, and not how large they are.
    """
    tiler = tiler_of(op)
    if tiler is None:
        raise Refusal(
            f"`{op.name}` cannot be tiled",
            op.location,
            help="tile a linalg op or a `tensor.pad`, or `decompose` this op",
        )
    whole = tiler.domain()
    tiled = tiled_loops(tiler, sizes, order or (), len(whole))
    if not tiled:
        return Tiled(op, [])
    if isinstance(mapping, ArrayAttr) and len(mapping.items) != len(tiled):
        raise tiler.refuse(f"gets {len(tiled)} parallel loops, but the mapping has {len(mapping.items)} entries")
    unit = [loop for loop in tiled if sizes[loop] == 1 and not count_tiles]
    mark_operands_apart(rewriter, op)
    tiler.check_loops(tiled, unit, parallel)
    allow_reordering(rewriter, op, tiled, unit)
    tiler.check_strides()

    with rewriter.before(op):
        builder = BoxBuilder(rewriter)
        extents = [whole[loop].size for loop in tiled]
        steps = [tile_step(builder, sizes[loop], whole[loop].size, count_tiles) for loop in tiled]
        inits = op.destinations if op.results else ()
        inits = inits or tuple(builder.empty(result, whole_box(result)) for result in op.results)
        loops, spans = (parallel_nest if parallel else serial_nest)(builder, extents, steps, inits)
    if parallel:
        rewriter.set_attribute(loops[0].op, "mapping", mapping)
    domain = tuple(spans[tiled.index(loop)] if loop in tiled else full for loop, full in enumerate(whole))
    innermost = loops[-1]
    with rewriter.before(innermost.body.terminator):
        builder = BoxBuilder(rewriter)
        boxes = [tiler.result_box(result.position, domain) for result in op.results]
        given = {
            position: builder.extract(carried, box)
            for result, (carried, box) in enumerate(zip(innermost.carried, boxes, strict=True))
            if (position := tiler.destination_position(result)) is not None
        }
        made = tiler.build(builder, domain, given)
    for result, (value, box) in enumerate(zip(made.values, boxes, strict=True)):
        write_back(rewriter, innermost, result, value, box)
    rewriter.succeed(op, [made.op])
    with rewriter.before(op):
        results = [cast(rewriter, new, old.type) for new, old in zip(loops[0].op.results, op.results, strict=True)]
    rewriter.replace(op, results)
    return Tiled(made.op, [loop.op for loop in loops])


def tiled_loops(tiler: Tiler, sizes: Sequence[Index], order: Sequence[int], rank: int) -> list[int]:
    """The loops that get a size, outermost first."""
    if any(size != 0 for size in sizes[rank:]):
        raise tiler.refuse(f"has {rank} loops, but {len(sizes)} sizes are given", f"give at most {rank} sizes")
    if len(set(order)) != len(order) or not set(order) <= set(range(rank)):
        raise tiler.refuse(
            f"has {rank} loops, and {list(order)} is no order of them", f"list loops from 0 to {rank - 1}, each once"
        )
    for size in sizes:
        if isinstance(size, int) and not 0 <= size < 1 << 62:
            raise tiler.refuse(f"cannot have tiles of size {size}", "give a positive size, or 0 to leave a loop whole")
        if isinstance(size, Value) and (size.type != INDEX or not dominates(size, tiler.op)):
            raise tiler.refuse("needs each tile size to be an `index` that is computed before it")
    loops = [*order, *(loop for loop in range(rank) if loop not in order)]
    return [loop for loop in loops if loop < len(sizes) and sizes[loop] != 0]


def tile_step(builder: BoxBuilder, size: Index, extent: Linear, count_tiles: bool) -> Linear:
    """The distance between tiles. One that is known only at run time counts as 1 if it is less."""

    def positive(form: Linear) -> Linear:
        return form if is_nonnegative(form - 1) else builder.maximum(form, ONE)

    return positive(extent.ceildiv(positive(form_of(size))) if count_tiles else form_of(size))


def _span(builder: BoxBuilder, offset: Linear, step: Linear, extent: Linear) -> Span:
    if divides(step, extent):
        return Span(offset, step)
    if not extent.terms and not step.terms and extent.constant < step.constant:
        return Span(offset, extent)
    return Span(offset, builder.minimum(step, extent - offset))


def serial_nest(
    builder: BoxBuilder, extents: Sequence[Linear], steps: Sequence[Linear], inits: Sequence[Value]
) -> tuple[list[Loop], list[Span]]:
    rewriter = builder.rewriter
    ranges = [Range(0, builder.index(extent), builder.index(step)) for extent, step in zip(extents, steps, strict=True)]
    loops, spans = build_nest(rewriter, ranges, inits).loops, []
    for loop, extent, step in zip(loops, extents, steps, strict=True):
        with rewriter.at_start(loop.body):
            spans.append(_span(BoxBuilder(rewriter), Linear.atom(loop.counter), step, extent))
    return loops, spans


def parallel_nest(
    builder: BoxBuilder, extents: Sequence[Linear], steps: Sequence[Linear], inits: Sequence[Value]
) -> tuple[list[Loop], list[Span]]:
    rewriter = builder.rewriter
    ranges = [Range(0, builder.index(extent.ceildiv(step)), 1) for extent, step in zip(extents, steps, strict=True)]
    loop = build_forall(rewriter, ranges, inits)
    with rewriter.before(loop.body.terminator):
        inside = BoxBuilder(rewriter)
        return [loop], [
            _span(inside, Linear.atom(counter) * step, step, extent)
            for counter, step, extent in zip(loop.counters, steps, extents, strict=True)
        ]
