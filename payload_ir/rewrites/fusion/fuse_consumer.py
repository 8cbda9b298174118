"""Run the op that reads a loop's result inside that loop, on each tile as it is finished."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.analysis.effects import is_pure
from payload_ir.analysis.footprints import is_fixed_before, needed_before
from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import insert_slice
from payload_ir.builders.tensors import cast
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.boxes import Box, Subarray, shape_of, values_in, whole_box
from payload_ir.interfaces.loops import Loop
from payload_ir.interfaces.slices import Slice, dropped_dims, part_of, whole_of
from payload_ir.interfaces.views import base_of
from payload_ir.rewrites.fusion.carried import Outlet, Revisited, Update, loops_from, partition, stop_carrying
from payload_ir.rewrites.fusion.motion import answer_size, erase_unused, hoist
from payload_ir.rewrites.fusion.reads import starting_value
from payload_ir.rewrites.tiling import Tiler, tiler_of
from payload_ir.support.errors import Note, Refusal


class _Stream(NamedTuple):
    """How a result of the nest is made: its update in each loop, and the tile of the innermost."""

    levels: list[tuple[Loop, Update]]
    tile: Value
    parts: list[Subarray]
    """What one trip of each loop makes."""


def fuse_consumer(rewriter: Rewriter, consumer: Operation, into: Operation) -> Operation:
    """Returns the tile, which has the consumer's handles. A result that only the consumer read is not built up."""
    tiler = tiler_of(consumer)
    if tiler is None or not consumer.results or not is_pure(consumer):
        raise Refusal(
            f"`{consumer.name}` cannot be computed tile by tile",
            consumer.location,
            help="the consumer must be a linalg op on tensors, without effects",
        )
    if not (loops := loops_from(consumer.block, into)):
        raise tiler.refuse(
            "does not follow this loop, or a nest around it, in the same block",
            "give the loop whose result it reads, or one inside that",
        )
    top = loops[0].op
    results = dict.fromkeys(operand for operand in consumer.operands if operand.op is top)
    if not results:
        raise tiler.refuse(
            "reads no result of this loop", "first fuse the ops between them, from the first to the last"
        )
    for dim in [user for result in top.results for user in result.users if user.has(Trait.SIZE_QUERY)]:
        if answer_size(rewriter, dim):
            rewriter.erase(dim)
    streams = {result: _stream_of(rewriter, tiler, loops, result) for result in results}
    fed = {position: streams[value] for position, value in enumerate(consumer.operands) if value in streams}
    _move_operands_up(rewriter, tiler, top, [value for value in consumer.operands if value not in streams])
    builder = BoxBuilder(rewriter)
    domains = [
        _trip_domain(builder, tiler, {position: stream.parts[level].box for position, stream in fed.items()}, anchor)
        for level, anchor in enumerate([*(loop.op for loop in loops[1:]), into.body.terminator])
    ]

    with rewriter.before(into.body.terminator):
        rewriter.location = consumer.location
        tile = tiler.build(
            builder, domains[-1], {position: _full_rank(builder, stream) for position, stream in fed.items()}
        )
    replacements = []
    for result, value in zip(consumer.results, tile.values, strict=True):
        regions = [tiler.result_box(result.position, domain) for domain in domains]
        is_fed = tiler.destination_position(result.position) in fed
        with rewriter.before(top):
            init = None if is_fed else starting_value(tiler, result.position)
            init = cast(rewriter, init or BoxBuilder(rewriter).empty(result, whole_box(result)), result.type)
        outlet = Outlet(rewriter, loops, regions, init)
        if not is_fed or tiler.overwrites(result.position):
            outlet.host(value)
        replacements.append(outlet.store(value))
    sources = [operand.op for operand in consumer.operands if operand.op is not top]
    rewriter.succeed(consumer, [tile.op])
    rewriter.replace(consumer, replacements)
    erase_unused(rewriter, sources)
    for stream in streams.values():
        _drop_if_unused(rewriter, stream)
    return tile.op


def _stream_of(rewriter: Rewriter, tiler: Tiler, loops: Sequence[Loop], result: Value) -> _Stream:
    levels, value, parts = [], result, [Subarray.whole(result)]
    for depth, loop in enumerate(loops):
        if value.op is not loop.op:
            raise tiler.refuse("reads tiles that are finished only after this loop", "fuse it into a loop further out")
        try:
            update = partition(rewriter, loop, value.position)
        except Refusal as cause:
            help = f"fuse it into the loop {len(loops) - depth} further out" if depth else cause.help
            what = "are not final yet" if isinstance(cause, Revisited) else "may not be final, or not be all of it"
            message = f"`{tiler.op.name}` would read tiles that {what}"
            raise Refusal(message, tiler.op.location, [Note(cause.location, cause.message)], help) from None
        levels.append((loop, update))
        parts.append(parts[-1].part(update.box, dropped_dims(update.write)))
        value = part_of(update.write)
        if depth + 1 < len(loops):
            value = base_of(value, Shows.SAME)
    return _Stream(levels, value, parts[1:])


def _trip_domain(builder: BoxBuilder, tiler: Tiler, boxes: Mapping[int, Box], anchor: Operation) -> Box:
    """The consumer's iterations that read these boxes of its operands, known before `anchor`."""
    domains: set[Box | None] = set()
    if all(is_fixed_before(box, anchor) for box in boxes.values()):
        hoist(builder.rewriter, [span for box in boxes.values() for span in box], anchor)
        with builder.rewriter.before(anchor):
            domains = {tiler.domain_reading(builder, position, box) for position, box in boxes.items()}
    if len(domains) != 1 or (domain := domains.pop()) is None:
        raise tiler.refuse(
            "needs more of the loop's result at once than one trip makes",
            "fuse it into a loop further out, or leave whole the dimensions that it reduces or reorders",
        )
    return domain


def _full_rank(builder: BoxBuilder, stream: _Stream) -> Value:
    """The stream's tile, with the dimensions of size 1 that its slices left out."""
    subarray, tile = stream.parts[-1], stream.tile
    box = subarray.box
    if subarray.dropped:
        sizes = [builder.index(span.size) for span in box]
        tile = cast(builder.rewriter, tile, tile.shaped.with_shape(shape_of(box, subarray.dropped)))
        part = Slice.dense([0] * len(box), sizes)
        tile = insert_slice(builder.rewriter, tile, builder.empty(subarray.root, box), part)
    return cast(builder.rewriter, tile, tile.shaped.with_shape(shape_of(box)))


def _move_operands_up(rewriter: Rewriter, tiler: Tiler, top: Operation, operands: Sequence[Value]) -> None:
    boxes = [whole_box(value) for value in tiler.op.operands if isinstance(value.type, ShapedType)]
    sizes = values_in(span for box in boxes for span in box)
    needed = needed_before([*operands, *tiler.op.captured(), *sizes], top, is_pure)
    if needed is None:
        raise tiler.refuse(
            "has another operand that cannot be computed before the loop",
            "if that operand is computed from the loop's result too, fuse its producer first",
        )
    with rewriter.before(top):
        for op in needed:
            rewriter.move(op)


def _drop_if_unused(rewriter: Rewriter, stream: _Stream) -> None:
    for loop, update in stream.levels:
        position = loop.carried.index(whole_of(update.write))
        if loop.op.results[position].uses:
            return
        stored = part_of(update.write)
        stop_carrying(rewriter, loop, position, update)
        erase_unused(rewriter, [stored.defined_by("tensor.cast")])
