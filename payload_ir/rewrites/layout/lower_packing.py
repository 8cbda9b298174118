"""Spells `linalg.pack` and `linalg.unpack` out as padding, a reshape and a transpose."""

from __future__ import annotations

from typing import NamedTuple

from payload_ir.builders.padding import build_pad
from payload_ir.builders.reshapes import collapse_shape, expand_shape
from payload_ir.builders.sizes import size_of, sizes_of
from payload_ir.builders.slices import extract_slice, insert_slice
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import FloatType, IndexType, IntegerType, Shape, Type
from payload_ir.dialects.linalg.named import build_named, build_transpose
from payload_ir.dialects.shape_checks import is_rank_reduction
from payload_ir.interfaces.packing import Packing, packed_side, padding_of, plain_side
from payload_ir.interfaces.reshapes import collapsed_shape, consecutive_groups
from payload_ir.interfaces.slices import Slice
from payload_ir.rewrites.replacing import replace_with_cast
from payload_ir.support.errors import Refusal
from payload_ir.symbolic.constants import constant
from payload_ir.symbolic.indices import Index, emit, linear, static_shape


class LoweredPack(NamedTuple):
    pad: Operation
    expand_shape: Operation | None = None
    transpose: Operation | None = None


class LoweredUnpack(NamedTuple):
    empty: Operation | None
    transpose: Operation | None
    collapse_shape: Operation | None
    extract_slice: Operation | None


class _StripMined(NamedTuple):
    """The packed dimensions in the plain tensor's order: each tile right after its count."""

    order: list[int]
    groups: list[tuple[int, ...]]

    @staticmethod
    def of(packing: Packing) -> _StripMined:
        rank = len(packing.order)
        tile_positions = {dimension: [rank + number] for number, dimension in enumerate(packing.dims)}
        runs = [[packing.order.index(dimension), *tile_positions.get(dimension, ())] for dimension in range(rank)]
        return _StripMined([position for run in runs for position in run], consecutive_groups(map(len, runs)))


def _expect(op: Operation, name: str) -> Packing:
    if op.name != name:
        raise Refusal(f"expected `{name}`, but found `{op.name}`", op.location)
    return Packing.of(op)


def _packed_sizes(rewriter: Rewriter, op: Operation) -> list[Index]:
    """As static as either side shows them to be."""
    derived = Packing.of(op).packed_shape(plain_side(op).shaped.shape)
    return [size_of(rewriter, packed_side(op), d) if size is None else size for d, size in enumerate(derived)]


def _is_one_tile(packing: Packing, packed: Shape) -> bool:
    """Whether packing moves nothing, and so only pads."""
    return packing.dims == tuple(range(len(packing.dims))) and set(packed[: len(packing.order)]) <= {1}


def _any_element(rewriter: Rewriter, type: Type) -> Value:
    is_number = isinstance(type, IntegerType | IndexType | FloatType)
    return constant(rewriter, 0, type) if is_number else rewriter.value("ub.poison", (), type)


def lower_pack(rewriter: Rewriter, op: Operation, insert_single_tile: bool = True) -> LoweredPack:
    """Pad, expand and transpose. With `insert_single_tile`, a pack into one tile is a pad and a slice insertion."""
    packing = _expect(op, "linalg.pack")
    source, dest = op.operand("source"), op.operand("dest")
    strips = _StripMined.of(packing)
    with rewriter.before(op):
        sizes = _packed_sizes(rewriter, op)
        strip_sizes = [sizes[position] for position in strips.order]
        high: list[Index] = [0] * source.shaped.rank
        for dimension in packing.dims:
            count, tile = (linear(strip_sizes[position]) for position in strips.groups[dimension])
            high[dimension] = emit(rewriter, count * tile - linear(size_of(rewriter, source, dimension)))
        shape = collapsed_shape(static_shape(strip_sizes), strips.groups)
        loosened = (None if padded is None else size for size, padded in zip(source.shaped.shape, shape, strict=True))
        source = cast(rewriter, source, source.shaped.with_shape(loosened))
        padding = padding_of(op) or _any_element(rewriter, source.shaped.element)
        pad = build_pad(rewriter, source, [0] * len(high), high, padding, shape)
        packed_shape = static_shape(sizes)
        dest = cast(rewriter, dest, dest.shaped.with_shape(packed_shape))
        if insert_single_tile and _is_one_tile(packing, packed_shape) and is_rank_reduction(packed_shape, shape):
            lowered = LoweredPack(pad)
            result = insert_slice(rewriter, pad.result, dest, Slice.dense([0] * len(sizes), sizes))
        else:
            expanded = expand_shape(rewriter, pad.result, strips.groups, strip_sizes)
            transpose = build_transpose(rewriter, expanded, dest, [strips.order.index(d) for d in range(len(sizes))])
            lowered, result = LoweredPack(pad, expanded.op, transpose), transpose.result
        replace_with_cast(rewriter, op, [result])
    return lowered


def lower_unpack(rewriter: Rewriter, op: Operation, extract_single_tile: bool = True) -> LoweredUnpack:
    """Transpose, collapse, cut off the padding and copy. With `extract_single_tile`, one tile is just a slice."""
    packing = _expect(op, "linalg.unpack")
    source, dest = op.operand("source"), op.operand("dest")
    rank, strips = dest.shaped.rank, _StripMined.of(packing)
    with rewriter.before(op):
        plain = sizes_of(rewriter, dest)
        if extract_single_tile and _is_one_tile(packing, source.shaped.shape) and len(packing.dims) == rank:
            result = extract_slice(rewriter, source, Slice.dense([0] * 2 * rank, [*[1] * rank, *plain]), range(rank))
            lowered = LoweredUnpack(None, None, None, result.op)
        else:
            sizes = sizes_of(rewriter, source)
            source = cast(rewriter, source, source.shaped.with_shape(static_shape(sizes)))
            empty = empty_tensor(rewriter, [sizes[position] for position in strips.order], source.shaped.element)
            transpose = build_transpose(rewriter, source, empty, strips.order)
            collapsed = collapse_shape(rewriter, transpose.result, strips.groups)
            unpadded = extract_slice(rewriter, collapsed, Slice.dense([0] * rank, plain))
            result = build_named(rewriter, "linalg.copy", [unpadded], dest).result
            lowered = LoweredUnpack(empty.op, transpose, collapsed.op, unpadded.op)
        replace_with_cast(rewriter, op, [result])
    return lowered
