"""Splits a reduction into partial results that do not depend on each other, and a step that merges them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.analysis.combiners import Combiner, accumulation_of, combiner_of
from payload_ir.analysis.dependences import carrying_loops, mark_operands_apart
from payload_ir.builders.boxes import BoxBuilder, write_back
from payload_ir.builders.structured import build_fill
from payload_ir.builders.tensors import cast, release
from payload_ir.core.affine import AffineMap, Dim
from payload_ir.core.attributes import Attribute, DenseArrayAttr
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.boxes import ONE, ZERO, Span, whole_box
from payload_ir.interfaces.flags import drop_promises
from payload_ir.interfaces.structured import Structured
from payload_ir.rewrites.algebra.generalize import generalize, set_indexing, structured_view
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.rewrites.tiling.tile import parallel_nest, serial_nest, tile_step, tiled_loops
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index


class TiledReduction(NamedTuple):
    """`fills` and `merges` have an op for each result."""

    fills: list[Operation]
    op: Operation
    merges: list[Operation]
    loops: list[Operation]


def tile_reduction(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[Index],
    parallel: bool = False,
    *,
    reductions: Sequence[int] = (),
    count_tiles: bool = False,
    mapping: Attribute | None = None,
) -> TiledReduction:
    """Tile as `tile` does, but give the tiled reduction loops (or those in `reductions`) partial results.

    A serial loop keeps one for each position in a tile, so that a tile reduces nothing. A parallel loop keeps one
    for each tile.
    """
    view = structured_view(op, "split the reduction of")
    tiler = StructuredTiler(op)
    tiled = tiled_loops(tiler, sizes, (), view.rank)
    split = _split_loops(tiler, tiled, reductions)
    combiners = regrouping_combiners(tiler)
    mark_operands_apart(rewriter, op)
    tiler.check_strides()
    tiler.check_whole_buffers()
    tiler.check_loops([loop for loop in tiled if loop not in split], (), parallel)
    if not parallel:
        op = generalize(rewriter, op)
        tiler = StructuredTiler(op)
    whole = tiler.domain()
    with rewriter.before(op):
        builder = BoxBuilder(rewriter)
        steps = {loop: tile_step(builder, sizes[loop], whole[loop].size, count_tiles) for loop in tiled}
        room = [Span(ZERO, whole[loop].size.ceildiv(steps[loop]) if parallel else steps[loop]) for loop in split]
        fills = [
            build_fill(rewriter, _neutral(rewriter, combiner), builder.empty(init, (*whole_box(init), *room)))
            for init, combiner in zip(view.inits, combiners, strict=True)
        ]
        nest = parallel_nest if parallel else serial_nest
        starts = [result for fill in fills for result in fill.results]
        loops, spans = nest(builder, [whole[loop].size for loop in tiled], [*steps.values()], starts)
    buffers = [] if op.results else [fill.destinations[0] for fill in fills]
    if parallel:
        rewriter.set_attribute(loops[0].op, "mapping", mapping)
    domain = tuple(spans[tiled.index(loop)] if loop in tiled else full for loop, full in enumerate(whole))
    innermost = loops[-1]
    slots = [
        Span(Linear.atom(innermost.counters[tiled.index(loop)]), ONE) if parallel else Span(ZERO, domain[loop].size)
        for loop in split
    ]
    boxes = [(*tiler.result_box(number, domain), *slots) for number in range(len(fills))]
    drops = [range(len(box) - len(slots), len(box)) if parallel else () for box in boxes]
    with rewriter.before(innermost.body.terminator):
        builder = BoxBuilder(rewriter)
        partials = map(builder.extract, buffers or innermost.carried, boxes, drops)
        tile = tiler.build(builder, domain, dict(enumerate(partials, len(view.inputs)))).op
    drop_combiner_flags(rewriter, Structured(tile))
    if not parallel:
        _keep_apart(rewriter, Structured(tile), split)
    for result, box, drop in zip(tile.results, boxes, drops, strict=False):
        write_back(rewriter, innermost, result.position, result, box, drop)
    with rewriter.before(op):
        finished = zip(buffers or loops[0].results, view.inits, combiners, strict=True)
        merges = [_merge(rewriter, *each) for each in finished]
        release(rewriter, *buffers)
    replace_with_cast(rewriter, op, [result for merge in merges for result in merge.results], [tile])
    return TiledReduction(fills, tile, merges, [loop.op for loop in loops])


def _split_loops(tiler: StructuredTiler, tiled: Sequence[int], wanted: Sequence[int]) -> list[int]:
    view = tiler.view
    reducing = sorted(carrying_loops(view) | {loop for loop in range(view.rank) if view.reductions[loop]})
    if not reducing:
        raise tiler.refuse("has no reduction loop", "use `tile`")
    if not set(wanted) <= set(reducing):
        raise tiler.refuse(f"reduces along loops {reducing}, not {list(wanted)}")
    split = [loop for loop in tiled if loop in (wanted or reducing)]
    if not split:
        raise tiler.refuse(
            "gets no size for a reduction loop", f"give a size to one of loops {list(wanted or reducing)}"
        )
    return split


def regrouping_combiners(tiler: StructuredTiler) -> list[Combiner]:
    combiners = []
    for number in range(len(tiler.view.inits)):
        combiner = combiner_of(tiler.view, number)
        if combiner is None and (narrow := accumulation_of(tiler.view, number)):
            raise tiler.refuse(
                f"keeps result {number} in {narrow.operand.type}, so the order of its terms shows",
                "accumulate in f32, or allow another order with `fast_math`",
            )
        if combiner is None:
            raise tiler.refuse(
                f"does not accumulate result {number} with one associative operation, so its terms cannot be regrouped",
                "only a sum, product, minimum, maximum, `and`, `or` or `xor` can be split; `tile` keeps the order",
            )
        combiners.append(combiner)
    return combiners


def _neutral(rewriter: Rewriter, combiner: Combiner) -> Value:
    return constant(rewriter, combiner.neutral, combiner.operand.type)


def drop_combiner_flags(rewriter: Rewriter, tile: Structured) -> None:
    """A partial sum may overflow where the whole does not, and a neutral element may be infinite."""
    for value in tile.yielded:
        assert value.op is not None
        drop_promises(rewriter, value.op)


def _keep_apart(rewriter: Rewriter, tile: Structured, split: Sequence[int]) -> None:
    """Make the split loops parallel: they index the last dimensions of the partial results."""
    inits = (AffineMap(map.dims, 0, (*map.results, *(Dim(loop) for loop in split))) for map in tile.init_maps)
    reductions = tuple(reduces and loop not in split for loop, reduces in enumerate(tile.reductions))
    set_indexing(rewriter, tile.op, Indexing((*tile.input_maps, *inits), reductions))


def _merge(rewriter: Rewriter, partial: Value, init: Value, combiner: Combiner) -> Operation:
    rank, element = init.shaped.rank, init.shaped.element
    init = cast(rewriter, init, init.shaped.with_shape(partial.shaped.shape[:rank]))
    dimensions = DenseArrayAttr(tuple(range(rank, partial.shaped.rank)))
    types = [init.type] if is_tensor(init.type) else []
    merge = rewriter.create("linalg.reduce", [partial, init], types, {"dimensions": dimensions}, regions=1)
    with rewriter.at_end(rewriter.add_block(merge.regions[0], [element, element])):
        rewriter.create("linalg.yield", [combiner.combine(rewriter, *merge.body.arguments)])
    return merge
