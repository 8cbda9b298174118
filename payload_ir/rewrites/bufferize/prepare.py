"""Rewrites on tensors that leave bufferization fewer ops to know, and fewer conflicts."""

from __future__ import annotations

from collections.abc import Collection

from payload_ir.analysis.origins import restricted_pairs
from payload_ir.core.definition import Trait
from payload_ir.core.dominance import reverse_post_order
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_tensor
from payload_ir.interfaces.arguments import mark_apart
from payload_ir.interfaces.boxes import is_blank_tensor
from payload_ir.interfaces.loops import is_loop
from payload_ir.interfaces.shapes import same_shape_source
from payload_ir.interfaces.slices import Slice, whole_of
from payload_ir.rewrites.algebra.decompose import can_decompose, decompose
from payload_ir.rewrites.bufferize.empty_tensors import eliminate_empty_tensors
from payload_ir.rewrites.bufferize.restricted import copy_where_overwritten
from payload_ir.rewrites.bufferize.timeline import anchor


def prepare(rewriter: Rewriter, root: Operation) -> set[Value]:
    """Returns the views whose contents do not matter."""
    for op in root.walk_post_order():
        for region in op.regions:
            if len(region.blocks) > 1:
                reached = set(reverse_post_order(region))
                rewriter.erase_blocks([block for block in region.blocks if block not in reached])
    while composite := [op for op in root.walk_post_order() if _is_composite(op)]:
        for op in composite:
            decompose(rewriter, op)
    for op in list(root.walk()):
        if op.has(Trait.FUNCTION) and op.regions[0].blocks:
            for pair in restricted_pairs(op):
                mark_apart(rewriter, *pair)
        elif op.name == "linalg.fill" and is_blank_tensor(op.operand("outputs").op):
            _fill_for_each_writer(rewriter, op)
    blanks = eliminate_empty_tensors(rewriter, root)
    copy_where_overwritten(rewriter, root)
    return blanks


def _is_composite(op: Operation) -> bool:
    if op.name == "arith.select":
        return is_tensor(op.operand("condition").type)
    return can_decompose(op) and bool(op.results)


def _is_destination(use: Use) -> bool:
    op = use.op
    if op.definition.destinations is not None:
        return use.position in op.group_range(op.definition.destinations)
    return is_loop(op)


def _fill_for_each_writer(rewriter: Rewriter, fill: Operation) -> None:
    """A filled tensor that several ops update is filled anew for each, just when it is needed."""
    uses = list(fill.result.uses)
    for use in filter(_is_destination, uses):
        if len(uses) > 1 or use.op.block is not fill.block:
            with rewriter.before(anchor(use.op)):
                if len(fill.result.uses) == 1:
                    rewriter.move(fill)
                else:
                    rewriter.set_operand(*use, rewriter.clone(fill).result)


def copy_before_updating(rewriter: Rewriter, unit: Operation, writable: Collection[int]) -> None:
    """A read-only argument that a slice is taken from and put back into is copied first, and then updated in place."""
    for argument in (a for block in unit.regions[0].blocks[:1] for a in block.arguments if a.position not in writable):
        inserts = [use for use in argument.uses if use.op.name == "tensor.insert_slice" and _is_destination(use)]
        extract = _sliced_from(inserts[0].op) if len(inserts) == 1 else None
        if extract is not None:
            with rewriter.before(extract):
                rewriter.location = inserts[0].op.location
                copy = rewriter.value("bufferization.alloc_tensor", {"copy": argument}, argument.type)
            rewriter.set_operands(extract, {"source": copy})
            rewriter.set_operand(*inserts[0], copy)


def _sliced_from(insert: Operation) -> Operation | None:
    """The slice of an insert's destination, in its block, that the inserted tile is a later state of."""
    tile = insert.operand("source")
    while (source := same_shape_source(tile)) is not None:
        tile = source
    extract = tile.defined_by("tensor.extract_slice")
    if extract is None or whole_of(extract) is not whole_of(insert) or extract.block is not insert.block:
        return None
    return extract if Slice.of(extract).same_as(Slice.of(insert)) else None
