"""Promoting whole operands of a structured op."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from attrs import evolve

from payload_ir.analysis.aliasing import Aliasing
from payload_ir.analysis.dependences import mark_operands_apart, ordered_effect, overlapping_buffer
from payload_ir.builders.tensors import cast
from payload_ir.core.ir import Operation
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_memref
from payload_ir.interfaces.boxes import extent_of, whole_box
from payload_ir.interfaces.structured import Structured
from payload_ir.interfaces.views import viewed
from payload_ir.rewrites.layout.pad import pad
from payload_ir.rewrites.layout.promote.local_copy import LocalCopy, is_shared_by_threads, partly_written
from payload_ir.rewrites.tiling.structured import StructuredTiler
from payload_ir.support.errors import Refusal


def promote_operands(
    rewriter: Rewriter,
    op: Operation,
    positions: Sequence[int] | None = None,
    copy_op: str = "memref.copy",
    padded: Collection[int] = (),
    only_slices: bool = False,
) -> list[Operation]:
    """Those operands, or all that are buffers. Returns the ops that fill and copy.

    Those in `padded` grow to their largest sizes, along each loop that indexes no other.
    """
    buffers = [position for position, operand in enumerate(op.operands) if is_memref(operand.type)]
    if not buffers:
        raise Refusal(f"`{op.name}` has no buffer to promote", op.location, help="on tensors, use `pack_operand`")
    for position in positions or ():
        if position not in buffers:
            raise Refusal(f"`{op.name}` has no buffer operand {position}", op.location, help=f"choose from {buffers}")
    if (writer := ordered_effect(op)) is not None:
        message = f"`{op.name}` cannot work on copies: `{writer.name}` in its body may write to memory"
        raise Refusal(message, op.location, help="use `to_loops`, and promote in the outermost loop")
    mark_operands_apart(rewriter, op)
    if overlapping_buffer(op) is not None:
        message = f"`{op.name}` cannot work on copies: it writes a buffer that may overlap another that it uses"
        raise Refusal(message, op.location, help="give it buffers that are apart in every call")
    chosen = buffers if positions is None else positions
    if only_slices:
        chosen = [position for position in chosen if viewed(op.operands[position], Shows.SLICE) is not None]
        if not chosen:
            raise Refusal(f"`{op.name}` has no subview to promote", op.location, help="`tile` it first")
    aliasing, operands = Aliasing(), op.operands
    copies: list[Operation] = []
    if whole := set(chosen).intersection(padded):
        view = Structured(op)
        tied = {loop for position, map in enumerate(view.maps) if position not in whole for loop in map.used_dims}
        free = {loop: 1 for loop in range(view.rank) if loop not in tied}
        op, fills, copies = pad(rewriter, op, free, nofold=[position in whole for position in range(len(operands))])
        copies = [*fills, *copies]
    for position in chosen:
        if op.operands[position] is operands[position]:
            twins = [other for other in buffers if aliasing.are_identical(op.operands[other], operands[position])]
            copies += _promote(rewriter, op, twins, copy_op)
    return copies


def _promote(rewriter: Rewriter, op: Operation, positions: Sequence[int], copy_op: str) -> list[Operation]:
    """One copy serves all of these operands, which are one buffer."""
    view, buffer = Structured(op), op.operands[positions[0]]
    first_init, box = len(view.inputs), whole_box(buffer)
    local = LocalCopy(rewriter, op, buffer, box, copy_op)
    if not all(at >= first_init and StructuredTiler(op).overwrites(at - first_init) for at in positions):
        local.copy_in()
    if positions[-1] >= first_init:
        map, counts = view.maps[positions[-1]], []
        if is_shared_by_threads(buffer, op):
            if not map.is_projected_permutation():
                raise partly_written(buffer, op)
            others = (loop for loop in range(view.rank) if loop not in map.positions)
            counts = [extent_of(*view.extent_sources(loop)[0]) for loop in others]
        local.copy_back(box, counts)
    with rewriter.before(op):
        for position in positions:
            type = evolve(local.value.shaped, shape=op.operands[position].shaped.shape)
            rewriter.set_operand(op, position, cast(rewriter, local.value, type))
    return local.copies
