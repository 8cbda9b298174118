"""Going straight to the tensor or buffer behind a slice or another view."""

from __future__ import annotations

from payload_ir.analysis.failures import can_fail, lies_inside
from payload_ir.builders.padding import uniform_padding
from payload_ir.builders.slices import extract_slice
from payload_ir.builders.transfers import build_read, build_write
from payload_ir.core.ir import Operation
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import is_memref
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.slices import Slice, dropped_dims, is_insertion
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.interfaces.views import locate, shown_by, viewed
from payload_ir.rewrites.driver import Replacement
from payload_ir.rewrites.patterns.sets import pattern_set
from payload_ir.symbolic.indices import as_value, emit, linear

SLICES = pattern_set("slices", "A slice of a slice becomes one slice, and so does an insertion of an insertion.")
ACCESSES = pattern_set("accesses", "A load, a store or a vector transfer goes to the array behind a view.")
PADS = pattern_set("reads_of_pads", "A vector read of a padded tensor reads the source, and pads by itself.")


def _kept_dims(slice_op: Operation) -> list[int]:
    dropped = dropped_dims(slice_op)
    return [dimension for dimension in range(len(Slice.of(slice_op).sizes)) if dimension not in dropped]


def _composed(rewriter: Rewriter, outer_op: Operation, inner_op: Operation) -> tuple[Slice, list[int]]:
    """The inner op's slice of the outer op's, in the outer whole; and the dimensions that its small side leaves out."""
    outer, inner, kept = Slice.of(outer_op), Slice.of(inner_op), _kept_dims(outer_op)
    offsets, sizes, strides = list(outer.offsets), list(outer.sizes), list(outer.strides)
    for at, offset, size, stride in zip(kept, inner.offsets, inner.sizes, inner.strides, strict=True):
        offsets[at] = emit(rewriter, linear(offsets[at]) + linear(offset) * linear(strides[at]))
        sizes[at], strides[at] = size, emit(rewriter, linear(strides[at]) * linear(stride))
    return Slice(offsets, sizes, strides), sorted([*dropped_dims(outer_op), *(kept[d] for d in dropped_dims(inner_op))])


@SLICES.on(lambda op: shown_by(op) is Shows.SLICE)
def slice_once(rewriter: Rewriter, op: Operation) -> Replacement:
    middle = viewed(op.result)
    whole = middle and viewed(middle, Shows.SLICE)
    if middle is None or whole is None or middle.op is None:
        return None
    return extract_slice(rewriter, whole, *_composed(rewriter, middle.op, op))


@SLICES.on(is_insertion)
def insert_once(rewriter: Rewriter, op: Operation) -> None:
    """The inner insertion must fill its destination, as when it only adds dimensions of size 1."""
    inner = op.operand("source").defined_by("tensor.insert_slice")
    if inner is None or not inner.operand("source").shaped.is_static or not inner.result.shaped.is_static:
        return
    shape = inner.result.shaped.static_shape
    if Slice.of(inner) == Slice.dense([0] * len(shape), shape):
        rewriter.set_operands(op, {"source": inner.group("source")})


@SLICES.on("tensor.extract_slice")
def skip_added_unit_dimensions(rewriter: Rewriter, op: Operation) -> Replacement:
    inner = op.operand("source").defined_by("tensor.insert_slice")
    if inner and inner.operand("source").type == op.result.type and Slice.of(inner).same_as(Slice.of(op)):
        return inner.operand("source")
    return None


@ACCESSES.on("memref.load", "memref.store", "tensor.extract")
def access_an_element_behind_views(rewriter: Rewriter, op: Operation) -> None:
    """Not if it may lie outside the view: that is an error, even inside the array behind."""
    access = access_of(op)
    assert access is not None
    array, subscripts = locate(access.array.value, access.subscripts)
    if array is not access.array.value and array.shaped.element == access.value.type and not can_fail(op):
        indices = [as_value(rewriter, subscript) for subscript in subscripts]
        rewriter.set_operands(op, [*op.operands[: access.array.position], array, *indices])


def _lies_inside(transfer: Transfer) -> bool:
    access = access_of(transfer.op)
    return access is not None and lies_inside(access)


def _in_whole(transfer: Transfer, slice_op: Operation) -> tuple[list[Linear], list[int | None]] | None:
    """The offsets and dimensions of a transfer on a slice's small side, in its whole."""
    part, kept = Slice.of(slice_op), _kept_dims(slice_op)
    if not transfer.is_plain or set(part.strides) - {1} or not _lies_inside(transfer):
        return None
    offsets = [linear(offset) for offset in part.offsets]
    for dimension, offset in zip(kept, transfer.offsets, strict=True):
        offsets[dimension] += offset
    return offsets, [None if dimension is None else kept[dimension] for dimension in transfer.dims]


@ACCESSES.on(READ, WRITE)
def transfer_behind_a_slice(rewriter: Rewriter, op: Operation) -> Replacement:
    transfer = Transfer(op)
    whole, slice_op = viewed(transfer.base, Shows.SLICE), transfer.base.op
    if whole is None or slice_op is None or not transfer.dims or (place := _in_whole(transfer, slice_op)) is None:
        return None
    offsets, dims = place
    if op.name == READ:
        shape = transfer.vector.shaped.shape
        return build_read(rewriter, whole, offsets, shape, dims, transfer.in_bounds, op.operand("padding"))
    if is_memref(whole.type):
        return build_write(rewriter, transfer.vector, whole, offsets, dims, transfer.in_bounds).results
    return None


@ACCESSES.on("tensor.insert_slice")
def write_a_whole_tile_in_place(rewriter: Rewriter, op: Operation) -> Replacement:
    write = op.operand("source").defined_by(WRITE)
    if write is None or not (transfer := Transfer(write)).dims or (place := _in_whole(transfer, op)) is None:
        return None
    if tuple(transfer.sizes) != transfer.base.shaped.shape:
        return None
    return build_write(rewriter, transfer.vector, op.operand("dest"), *place, transfer.in_bounds).result


@PADS.on(READ)
def read_the_source_of_a_pad(rewriter: Rewriter, op: Operation) -> Replacement:
    read = Transfer(op)
    pad = read.base.defined_by("tensor.pad")
    if pad is None or not read.is_plain or not read.dims or not _lies_inside(read):
        return None
    view = Pad(pad)
    padded = {dimension for dimension, amount in enumerate(view.high) if amount != 0}
    starts_inside = all(read.offsets[dimension] == 0 and dimension in read.dims for dimension in padded)
    if set(view.low) - {0} or not starts_inside or (padding := uniform_padding(rewriter, view)) is None:
        return None
    in_bounds = [dimension not in padded for dimension in read.dims]
    return build_read(rewriter, view.source, read.offsets, read.vector.shaped.shape, read.dims, in_bounds, padding)
