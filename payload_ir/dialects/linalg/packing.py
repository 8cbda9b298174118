"""What makes `linalg.pack` and `linalg.unpack` valid, and when they undo each other."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.attributes import Attribute, dense
from payload_ir.core.ir import Operation, Value
from payload_ir.dialects.shape_checks import are_distinct_dims, invalid, shape_text, shapes_agree, verify_mixed
from payload_ir.interfaces.packing import Packing, packed_side, padding_of, plain_side
from payload_ir.symbolic.constants import constant_of, integer_of, splat_of
from payload_ir.symbolic.indices import same_index


def verify_layout(op: Operation) -> None:
    plain, packed = plain_side(op).shaped, packed_side(op).shaped
    if op.result.type != op.operand("dest").type or plain.element != packed.element:
        raise invalid(op, "must keep the element type, and give its destination's type")
    verify_mixed(op, "static_inner_tiles", "inner_tiles", len(op.integers("inner_dims_pos")))
    packing = Packing.of(op)
    if not are_distinct_dims(packing.dims, plain.rank):
        raise invalid(op, f"needs distinct dimensions of {plain} in `inner_dims_pos`")
    if sorted(packing.order) != list(range(plain.rank)):
        raise invalid(op, f"needs a permutation of the dimensions of {plain} in `outer_dims_perm`")
    if any((size := integer_of(tile)) is not None and size <= 0 for tile in packing.tiles):
        raise invalid(op, "needs tiles of positive size")
    wanted = packing.packed_shape(plain.shape)
    if not shapes_agree(wanted, packed.shape) or wanted[plain.rank :] != packed.shape[plain.rank :]:
        raise invalid(op, f"pairs {plain} with {packed}, but its tiles give the shape {shape_text(wanted)}")


def verify_pack(op: Operation) -> None:
    verify_layout(op)
    plain, packing, padding = op.operand("source").shaped, Packing.of(op), padding_of(op)
    if padding is not None:
        if padding.type != plain.element:
            raise invalid(op, f"needs a padding value of type {plain.element}, but has {padding.type}")
        return
    for dimension, tile in zip(packing.dims, packing.tiles, strict=True):
        size = plain.shape[dimension]
        factor = integer_of(tile) or op.result.shaped.shape[packing.order.index(dimension)]
        if size is not None and factor and size % factor:
            raise invalid(op, f"needs a `padding_value`, since whole tiles do not make up dimension {dimension}")


def _undoes(op: Operation, name: str) -> Operation | None:
    """The op before this one, if it has that name and the same packing, and started from this op's type."""
    earlier = op.operand("source").defined_by(name)
    if earlier is None or earlier.operand("source").type != op.result.type:
        return None
    ours, theirs = Packing.of(op), Packing.of(earlier)
    is_same = (ours.dims, ours.order) == (theirs.dims, theirs.order) and all(map(same_index, ours.tiles, theirs.tiles))
    return earlier if is_same else None


def _splat(op: Operation, padding: Value | None) -> Sequence[Attribute] | None:
    element, type = splat_of(op.operand("source")), op.result.shaped
    if element is None or not type.is_static or not type.count:
        return None
    return [dense(type, [element])] if padding is None or constant_of(padding) == element else None


def fold_pack(op: Operation) -> Sequence[Value | Attribute] | None:
    unpack = _undoes(op, "linalg.unpack") if padding_of(op) is None else None
    return unpack.group("source") if unpack else _splat(op, padding_of(op))


def fold_unpack(op: Operation) -> Sequence[Value | Attribute] | None:
    pack = _undoes(op, "linalg.pack") if op.result.shaped.is_static else None  # or it might keep some padding
    return pack.group("source") if pack else _splat(op, None)
