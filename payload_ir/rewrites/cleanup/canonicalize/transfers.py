"""Passing a vector straight from the transfer that writes it to the one that reads it, in a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.places import boxes_are_apart
from payload_ir.builders.transfers import build_read, with_padding
from payload_ir.builders.vectors import broadcast, extract_lane, extract_part, shape_cast, transpose
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import ShapedType, is_tensor
from payload_ir.interfaces.boxes import Span
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.rewrites.cleanup.canonicalize.rules import rule
from payload_ir.rewrites.driver import Patterns, Replacement
from payload_ir.symbolic.indices import linear

FORWARDING = Patterns()
"""These rules alone, which `vectorize` applies."""
_WRITES_SEARCHED = 64

Box = Sequence[tuple[Linear, int]]


def _box(transfer: Transfer) -> Box:
    return list(zip(transfer.offsets, transfer.sizes, strict=True))


def _spans(box: Box) -> tuple[Span, ...]:
    return tuple(Span(start, Linear(size)) for start, size in box)


def _position_in(outer: Box, inner: Box) -> list[int] | None:
    """Where `inner` starts within `outer`, if it is known to lie wholly there."""
    shifts = []
    for (start, size), (inner_start, inner_size) in zip(outer, inner, strict=True):
        shift = inner_start - start
        if shift.terms or not 0 <= shift.constant <= size - inner_size:
            return None
        shifts.append(shift.constant)
    return shifts


def _source_of(tensor: Value, box: Box) -> tuple[Transfer, list[int]] | Value | None:
    """The last write that covers the box, and the box's place in it; or the scalar that fills the tensor."""
    for _ in range(_WRITES_SEARCHED):
        if (cast := tensor.defined_by("tensor.cast")) and isinstance(cast.operand("source").type, ShapedType):
            tensor = cast.operand("source")
        elif fill := tensor.defined_by("linalg.fill"):
            return fill.operand("inputs") if fill.operand("inputs").type == tensor.shaped.element else None
        elif (op := tensor.defined_by(WRITE)) and (write := Transfer(op)).is_plain:
            if (shifts := _position_in(_box(write), box)) is not None:
                return write, shifts
            if not boxes_are_apart(_spans(_box(write)), _spans(box)):
                return None
            tensor = write.base
        else:
            break
    return None


def _rearranged(rewriter: Rewriter, vector: Value, dims: Sequence[int | None], read: Transfer) -> Value:
    """A vector that runs along `dims` of a tensor, in the arrangement that `read` gives the same elements."""
    shape = read.vector.shaped.static_shape
    stored = [dim for dim, size in zip(dims, vector.shaped.shape, strict=True) if size != 1]
    wide = [i for i, dim in enumerate(read.dims) if dim in stored]
    if not wide:
        return broadcast(rewriter, extract_lane(rewriter, vector, [0] * len(dims)), shape)
    vector = shape_cast(rewriter, vector, [size for size in vector.shaped.shape if size != 1])
    vector = transpose(rewriter, vector, [stored.index(read.dims[i]) for i in wide])
    return broadcast(
        rewriter, shape_cast(rewriter, vector, [n if i in wide else 1 for i, n in enumerate(shape)]), shape
    )


@rule(READ)
@FORWARDING.on(READ)
def read_what_was_written(rewriter: Rewriter, op: Operation) -> Replacement:
    read = Transfer(op)
    if not read.is_plain or not is_tensor(read.base.type) or not read.dims:
        return None
    source = _source_of(read.base, _box(read))
    if source is None:
        return None
    if isinstance(source, Value):
        stored = broadcast(rewriter, source, read.vector.shaped.shape)
    else:
        write, shifts = source
        if write.dims == read.dims and write.vector.type == read.vector.type:
            stored = write.vector
        else:
            along = [dim for dim in write.dims if dim is not None]
            part = extract_part(rewriter, write.vector, [shifts[d] for d in along], [read.sizes[d] for d in along])
            stored = _rearranged(rewriter, part, along, read)
    return with_padding(rewriter, read, stored, read.base)


@rule("tensor.extract")
@FORWARDING.on("tensor.extract")
def extract_what_was_written(rewriter: Rewriter, op: Operation) -> Replacement:
    source = _source_of(op.operand("tensor"), [(linear(index), 1) for index in op.group("indices")])
    if not isinstance(source, tuple):
        return source
    write, shifts = source
    return extract_lane(rewriter, write.vector, [shifts[dim] for dim in write.dims if dim is not None])


@rule(WRITE)
@FORWARDING.on(WRITE)
def skip_what_is_overwritten(rewriter: Rewriter, op: Operation) -> None:
    write = Transfer(op)
    earlier = write.base.defined_by(WRITE)
    if earlier and write.is_plain and _position_in(_box(write), _box(Transfer(earlier))) is not None:
        rewriter.set_operand(op, 1, Transfer(earlier).base)


@rule("vector.transpose")
@FORWARDING.on("vector.transpose")
def read_in_the_order_wanted(rewriter: Rewriter, op: Operation) -> Replacement:
    source = op.operand("vector").defined_by(READ)
    if source is None or len(source.result.uses) > 1:
        return None
    read, order = Transfer(source), op.integers("permutation")
    if not read.is_plain or not is_tensor(read.base.type) or None not in read.dims:
        return None
    dims, in_bounds = [read.dims[i] for i in order], [read.in_bounds[i] for i in order]
    padding = source.operand("padding")
    with rewriter.before(source):
        return build_read(rewriter, read.base, read.offsets, op.result.shaped.shape, dims, in_bounds, padding)
