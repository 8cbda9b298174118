"""Pads the tiles of all trips before the loops that read them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from payload_ir.builders.boxes import BoxBuilder
from payload_ir.builders.slices import insert_slice
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.dialects.linalg.named import build_transpose
from payload_ir.interfaces.boxes import whole_box
from payload_ir.interfaces.loops import is_loop
from payload_ir.rewrites.fusion.motion import erase_unused
from payload_ir.rewrites.layout.pack_operand import loops_between, packed_tile
from payload_ir.rewrites.layout.transpose_operand import check_order, transposed
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal


class Hoisted(NamedTuple):
    pad: Operation
    loops: list[Operation]
    """Those around the new pad that were made for it, outermost first."""


def hoist_pad(
    rewriter: Rewriter, op: Operation, outermost: Operation, order: Sequence[int] = (), replace: bool = True
) -> Hoisted:
    """The tiles are kept with their dimensions in `order`. Without `replace`, the loops still pad for themselves."""
    if op.name != "tensor.pad":
        raise Refusal(f"`{op.name}` is not a `tensor.pad`", op.location, help="`pack_operand` hoists any operand")
    if not outermost.contains(op):
        raise Refusal("the pad is not inside this loop", op.location, help="give a loop around it")
    rank = op.result.shaped.rank
    order = check_order(op, rank, order or range(rank))
    is_turned = order != sorted(order)

    def put(tile: Value, slot: Value) -> tuple[Operation, Value]:
        builder, box = BoxBuilder(rewriter), tuple(whole_box(tile)[dimension] for dimension in order)
        if is_turned:
            tile = build_transpose(rewriter, tile, builder.extract(slot, box), order).result
        filled = insert_slice(rewriter, builder.extract(tile, whole_box(tile)), slot, builder.slice(box))
        assert filled.op is not None
        return filled.op, filled

    loops = loops_between(op, next(outermost.ancestors()))
    tile, _, clones = packed_tile(rewriter, op, op.result, loops, order, put, parallel=False)
    hoisted = clones[op]
    made = [loop for loop in hoisted.ancestors() if is_loop(loop) and not loop.contains(outermost)]
    if replace:
        with rewriter.before(op):
            tile = transposed(rewriter, tile, [*map(order.index, range(rank))]) if is_turned else tile
        sources = [operand.op for operand in op.operands]
        replace_with_cast(rewriter, op, [tile], [hoisted])
        erase_unused(rewriter, sources, clones)
    return Hoisted(hoisted, made[::-1])
