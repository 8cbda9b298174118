"""Merging `linalg.pack` and `linalg.unpack` with the ops beside them, or spelling out those of one tile."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.builders.packing import build_pack, build_unpack
from payload_ir.builders.padding import uniform_padding
from payload_ir.builders.tensors import empty_tensor
from payload_ir.core.ir import Operation
from payload_ir.core.rewriter import Rewriter
from payload_ir.interfaces.packing import PACKING_OPS, Packing, packed_side, padding_of
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.layout.lower_packing import lower_pack, lower_unpack
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.symbolic.constants import splat_of

FOLDING = pattern_set("packing", "A pack or an unpack takes over the pad, the slice or the transpose beside it.")
DECOMPOSING = pattern_set(
    "decompose_packing", "A pack or an unpack of one tile becomes a pad, a transpose and a slice."
)


@DECOMPOSING.on(*PACKING_OPS)
def spell_out_one_tile(rewriter: Rewriter, op: Operation) -> None:
    packing, shape = Packing.of(op), packed_side(op).shaped.shape
    if all(shape[packing.order.index(dimension)] == 1 for dimension in packing.dims):
        (lower_pack if op.name == "linalg.pack" else lower_unpack)(rewriter, op)


@FOLDING.on("linalg.pack")
def pad_while_packing(rewriter: Rewriter, op: Operation) -> Replacement:
    """Only if the pad adds no whole tile."""
    pad = op.operand("source").defined_by("tensor.pad")
    if pad is None or "nofold" in pad.attributes or not op.result.shaped.is_static:
        return None
    view, packing, own = Pad(pad), Packing.of(op), padding_of(op)
    if (value := view.uniform_value) is None or set(view.low) - {0}:
        return None
    is_same = own is None or own is value or (splat_of(own) is not None and str(splat_of(own)) == str(splat_of(value)))
    only_grows = all(isinstance(amount, int) and amount >= 0 for amount in view.high)
    if not is_same or not only_grows or packing.packed_shape(view.source.shaped.shape) != op.result.shaped.shape:
        return None
    return build_pack(rewriter, view.source, packing, uniform_padding(rewriter, view), op.operand("dest")).result


@FOLDING.on("tensor.extract_slice")
def cut_while_unpacking(rewriter: Rewriter, op: Operation) -> Replacement:
    """Only if the slice drops no whole tile."""
    unpack, part, type = op.operand("source").defined_by("linalg.unpack"), Slice.of(op), op.result.shaped
    if unpack is None or not type.is_static or dropped_dims(op) or part != Slice.dense([0] * type.rank, part.sizes):
        return None
    packing, packed = Packing.of(unpack), unpack.operand("source")
    if not packed.shaped.is_static or packing.packed_shape(type.shape) != packed.shaped.shape:
        return None
    return build_unpack(rewriter, packed, packing, empty_tensor(rewriter, part.sizes, type.element)).result


def _with_plain_dims(packing: Packing, renamed: Sequence[int]) -> Packing:
    """The same packed tensor, from a plain one whose dimension `renamed[d]` is this one's `d`."""
    return Packing(tuple(renamed[d] for d in packing.dims), packing.tiles, tuple(renamed[d] for d in packing.order))


def _with_packed_dims(packing: Packing, order: Sequence[int]) -> Packing | None:
    """The packing whose dimension `d` is this one's `order[d]`, if that keeps the counts before the tiles."""
    rank = len(packing.order)
    if any(position >= rank for position in order[:rank]):
        return None
    cuts = [position - rank for position in order[rank:]]
    dims, tiles = tuple(packing.dims[cut] for cut in cuts), tuple(packing.tiles[cut] for cut in cuts)
    return Packing(dims, tiles, tuple(packing.order[position] for position in order[:rank]))


def _inverse(order: Sequence[int]) -> list[int]:
    return [order.index(position) for position in range(len(order))]


@FOLDING.on(*PACKING_OPS)
def take_over_the_transpose_before(rewriter: Rewriter, op: Operation) -> Replacement:
    transpose = op.operand("source").defined_by("linalg.transpose")
    if transpose is None:
        return None
    source, order, dest = transpose.operand("input"), transpose.integers("permutation"), op.operand("dest")
    if op.name == "linalg.pack":
        return build_pack(rewriter, source, _with_plain_dims(Packing.of(op), order), padding_of(op), dest).result
    packing = _with_packed_dims(Packing.of(op), _inverse(order))
    return None if packing is None else build_unpack(rewriter, source, packing, dest).result


@FOLDING.on("linalg.transpose")
def take_over_the_transpose_after(rewriter: Rewriter, op: Operation) -> Replacement:
    inner = op.operand("input").defined_by(*PACKING_OPS)
    if inner is None:
        return None
    source, order, dest = inner.operand("source"), op.integers("permutation"), op.operand("init")
    if inner.name == "linalg.unpack":
        return build_unpack(rewriter, source, _with_plain_dims(Packing.of(inner), _inverse(order)), dest).result
    packing = _with_packed_dims(Packing.of(inner), order)
    return None if packing is None else build_pack(rewriter, source, packing, padding_of(inner), dest).result
