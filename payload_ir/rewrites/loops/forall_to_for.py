"""Running a parallel loop's iterations one after another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.builders.loops import build_nest
from payload_ir.builders.slices import insert_slice
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.loops.lower_affine import lowered
from payload_ir.support.errors import Refusal


def forall_to_for(rewriter: Rewriter, op: Operation) -> list[Operation]:
    """Returns one `scf.for` for each counter, outermost first."""
    if not is_loop(op) or not Loop(op).is_parallel:
        raise Refusal(f"`{op.name}` is not a parallel loop", op.location, help="name an `scf.forall`")
    op = lowered(rewriter, op)
    loop = Loop(op)
    inits, trip = (op.group("initVals"), _reducing_trip) if loop.reduces else (loop.inits, _inserting_trip)
    with rewriter.before(op):
        nest = build_nest(rewriter, loop.ranges, inits, partial(trip, rewriter, loop))
    for counter, new in zip(loop.counters, nest.loops, strict=True):
        new.counter.name = counter.name
    rewriter.succeed(op, [new.op for new in nest.loops[:1]])
    rewriter.replace(op, nest.results)
    return [new.op for new in nest.loops]


def _move_body(rewriter: Rewriter, loop: Loop, counters: Sequence[Value]) -> None:
    for old, new in zip(loop.counters, counters, strict=True):
        rewriter.replace_uses(old, new)
    for op in loop.body.without_terminator():
        rewriter.move(op)


def _reducing_trip(rewriter: Rewriter, loop: Loop, counters: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
    _move_body(rewriter, loop, counters)
    end = loop.body.terminator
    steps = zip(end.regions, totals, end.operands, strict=True)
    return [rewriter.inline_block(region.blocks[0], pair)[0] for region, *pair in steps]


def _inserting_trip(rewriter: Rewriter, loop: Loop, counters: Sequence[Value], carried: Sequence[Value]) -> list[Value]:
    inserts, updated = list(loop.parallel_inserts) if carried else [], list(carried)
    targets = [loop.carried.index(insert.operand("dest")) for insert in inserts]
    for position, shared in enumerate(loop.carried):
        # An iteration sees the initial tensor. In the part that it alone writes, the carried one is the same.
        own = [Slice.of(insert) for insert, target in zip(inserts, targets, strict=True) if target == position]
        for use in list(shared.uses):
            seen = carried if _reads_part(use.op, own) else loop.inits
            rewriter.set_operand(use.op, use.position, seen[position])
    _move_body(rewriter, loop, counters)
    for insert, target in zip(inserts, targets, strict=True):
        updated[target] = insert_slice(rewriter, insert.operand("source"), updated[target], Slice.of(insert))
    return updated


def _reads_part(op: Operation, parts: Sequence[Slice]) -> bool:
    return op.name == "tensor.extract_slice" and any(map(Slice.of(op).same_as, parts))
