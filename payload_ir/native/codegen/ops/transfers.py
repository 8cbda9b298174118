"""The vector ops that touch memory."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from payload_ir.call_convention.arrays import scalar_of
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import I1, I64, FloatType, VectorType, byte_size
from payload_ir.interfaces.transfers import Transfer
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import TRUE, Operand
from payload_ir.native.codegen.llvm.shuffles import from_scalars, rearranged, recut, scalars_of
from payload_ir.native.codegen.llvm.values import Buffer, Vec, common_width, dense_strides, fixed_shape, lanes_for
from payload_ir.native.codegen.llvm.windows import Window, gather, lane_pointers, scatter
from payload_ir.native.codegen.ops.elementwise import each_piece, require_none
from payload_ir.native.codegen.ops.memref import OUT_OF_BOUNDS, prefetch
from payload_ir.rewrites.vectorize.hints import CACHE_LINE, PREFETCH, is_nontemporal


def _window(
    e: Emitter, op: Operation, shape: tuple[int, ...], dims: Sequence[int | None], in_bounds: Sequence[bool]
) -> Window:
    """`dims` has the buffer's dimension for each of the vector's, but for those of elements that are vectors."""
    indices, buffer = e.indices, e.buffer(op.operand("base"))
    starts = e.index_list(op.group("indices"))
    inner = range(len(starts), len(starts) + len(shape) - len(dims))
    buffer, starts = buffer.of_scalars(), [*starts, *[Linear()] * len(inner)]
    dims, in_bounds = [*dims, *inner], [*in_bounds, *[True] * len(inner)]
    masks = op.group("mask") if any(group.name == "mask" for group in op.definition.operands) else ()
    mask = e.vector(masks[0]) if masks else e.mask
    masked_dims = sorted(dim for dim in dims if dim is not None and dim not in inner)  # a mask is in memory's order
    counts = dict(zip(masked_dims, mask.counts, strict=False)) if mask and mask.counts and masked_dims else None

    limits, lasts = [], list(starts)
    for size, dim, inside in zip(shape, dims, in_bounds, strict=True):
        bounds = [Linear(size)]
        if dim is not None and inside and mask is None:
            lasts[dim] += size - 1
        elif dim is not None:
            bounds += [buffer.sizes[dim] - starts[dim], *([counts[dim]] if counts and dim in counts else [])]
            lasts[dim] = buffer.sizes[dim] - 1
        limits.append(indices.minimum(*bounds))
    edges = [(Linear(), start) for start in starts] + [(a + 1, n) for a, n in zip(lasts, buffer.sizes, strict=True)]
    valid = e.code.all_of(indices.at_most(a, b) for a, b in edges)
    if valid != TRUE:
        e.require(e.code.any_of([valid, *(indices.at_most(limit, 0) for limit in limits)]), OUT_OF_BOUNDS)

    def spread(x: np.ndarray) -> np.ndarray:
        order = [masked_dims.index(dim) for dim in dims if dim in masked_dims]
        sizes = [size if dim in masked_dims else 1 for size, dim in zip(shape, dims, strict=True)]
        return np.broadcast_to((x.transpose(order) if order else x).reshape(sizes), shape)

    lanes_mask = rearranged(spread, mask) if mask and not counts else None
    strides = [Linear() if dim is None else buffer.strides[dim] for dim in dims]
    window = Window(indices, buffer, buffer.at(indices, starts), shape, strides, limits, lanes_mask, _read_width(e, op))
    if distance := op.find(PREFETCH, IntegerAttr):
        _prefetch_rows(e, window, distance.value)
    return window


def _read_width(e: Emitter, op: Operation) -> int | None:
    """A vector is loaded in the pieces that its users want, since a load can widen its lanes on the way."""
    widths = []
    for vector in op.results:
        for user in vector.users:
            elements = [each.type.element for each in (vector, *user.results) if isinstance(each.type, VectorType)]
            widths.append(common_width(e.code, elements, fixed_shape(vector.type)))
    return max(widths, default=None)


def _prefetch_rows(e: Emitter, window: Window, distance: int) -> None:
    """Each cache line of the window, as if it lay `distance` bytes further on."""
    size = byte_size(window.buffer.element)
    per_line = [max(1, CACHE_LINE // max(1, size * abs(stride.as_constant or CACHE_LINE))) for stride in window.strides]
    steps = [
        [stride * i for i in range(0, length, count)]
        for length, stride, count in zip(window.shape, window.strides, per_line, strict=True)
    ]
    for offset in dict.fromkeys(sum(row, window.offset) for row in itertools.product(*steps)):
        pointer, _ = window.buffer.address(e.indices, offset)
        prefetch(e, e.code.offset(pointer, distance))


def _transfer_window(e: Emitter, op: Operation) -> Window:
    transfer = Transfer(op)
    if scalar_of(transfer.base.type) != transfer.vector.shaped.element:
        raise Unsupported("a transfer that changes the element type")
    in_bounds = transfer.in_bounds or [False] * len(transfer.dims)
    return _window(e, op, fixed_shape(transfer.vector.type), transfer.dims, in_bounds)


def _write(e: Emitter, op: Operation, window: Window, vector: Vec) -> None:
    e.streams |= is_nontemporal(op)
    e.code.release_if_crowded(vector.pieces)
    window.write(vector, is_nontemporal(op))


def _may_divide(vector: Value) -> bool:
    """Whether its lanes could reach a divisor, where those past an edge must not happen to be 0."""
    return not isinstance(vector.shaped.element, FloatType)


@emits("vector.transfer_read")
def _transfer_read(e: Emitter, op: Operation) -> Vec:
    padding, window = op.operand("padding"), _transfer_window(e, op)
    if padding.defined_by("ub.poison") and not _may_divide(op.result):
        return window.read()
    if not isinstance(padding.type, VectorType):
        return window.read(e.scalar(padding))
    fill = rearranged(lambda x: np.broadcast_to(x, window.shape), e.vector(padding))
    return each_piece(Lanes.select, [window.existing(), window.read(), fill], [fill.lanes.element])[0]


@emits("vector.transfer_write")
def _transfer_write(e: Emitter, op: Operation) -> None:
    _write(e, op, _transfer_window(e, op), e.vector(op.operand("valueToStore")))


def _minor_window(e: Emitter, op: Operation, type: object) -> Window:
    """Along the last dimensions. What lies past their ends is left alone."""
    assert isinstance(type, VectorType)
    base = op.operand("base").shaped
    rank = 0 if isinstance(base.element, VectorType) else type.rank
    if rank > base.rank:
        raise Unsupported("a vector with more dimensions than its base")
    return _window(e, op, fixed_shape(type), range(base.rank - rank, base.rank), [False] * rank)


@emits("vector.load")
def _load(e: Emitter, op: Operation) -> Vec:
    return _minor_window(e, op, op.result.type).read()


@emits("vector.maskedload")
def _masked_load(e: Emitter, op: Operation) -> Vec:
    vectors = [
        e.vector(op.operand("mask")),
        _minor_window(e, op, op.result.type).read(),
        e.vector(op.operand("pass_thru")),
    ]
    return each_piece(Lanes.select, vectors, [op.result.shaped.element])[0]


@emits("vector.store", "vector.maskedstore")
def _store(e: Emitter, op: Operation) -> None:
    value = op.operand("valueToStore")
    _write(e, op, _minor_window(e, op, value.type), e.vector(value))


def _pointers(e: Emitter, buffer: Buffer, starts: Sequence[Linear], steps: Vec, mask: Vec) -> list[Operand]:
    """Of the elements that lie `steps` past a position, counted in row-major order."""
    indices, words = e.indices, steps.lanes.of(I64)
    dense = dense_strides(indices, buffer.sizes)
    first = sum((indices.product(a, b) for a, b in zip(starts, dense, strict=True)), Linear())
    start, count = (words.splat(indices.register(form)) for form in (first, indices.product(*buffer.sizes)))
    places = [words.op("add", steps.lanes.resize(piece, words, True), start) for piece in steps.pieces]
    outside = [words.compare("uge", place, count) for place in places]
    faults = [mask.lanes.select(live, bad, 0) for live, bad in zip(mask.pieces, outside, strict=True)]
    require_none(e, Vec(mask.lanes, mask.shape, faults), OUT_OF_BOUNDS)

    def offset(place: Operand) -> Operand:
        if list(buffer.strides) == dense:
            return place
        total = words.constant(0)
        for size, stride in zip(reversed(buffer.sizes), reversed(buffer.strides), strict=True):
            length = words.splat(indices.register(indices.maximum(size, Linear(1))))
            step = words.op("mul", words.op("urem", place, length), words.splat(indices.register(stride)))
            total, place = words.op("add", total, step), words.op("udiv", place, length)
        return total

    origin, _ = buffer.address(indices, buffer.offset)
    return [lane_pointers(words, buffer, origin, offset(place)) for place in places]


def _live_lanes(mask: Vec) -> list[Operand]:
    lanes = mask.lanes
    return [lanes.select(lanes.constants([1] * mask.used_lanes(i)), piece, 0) for i, piece in enumerate(mask.pieces)]


def _indexed(e: Emitter, op: Operation) -> tuple[Buffer, list[Operand], Vec]:
    """The buffer, the lanes' pointers and the mask of a gather or a scatter, or of their packed kin."""
    buffer, mask = e.buffer(op.operand("base")), e.vector(op.operand("mask"))
    if e.mask is not None:
        (mask,) = each_piece(lambda lanes, a, b: lanes.op("and", a, b), [mask, e.mask], [I1])
    if any(group.name == "offsets" for group in op.definition.operands):
        starts, steps = e.index_list(op.group("offsets")), e.vector(op.operand("indices"))
    else:
        words = e.lanes(I64)
        counts = [words.constant(0)]
        for flag in scalars_of(mask)[:-1]:
            counts.append(words.op("add", counts[-1], words.select(flag, 1, 0)))
        starts, steps = e.index_list(op.group("indices")), from_scalars(words, mask.shape, counts)
    width = min(lanes_for(e.code, element, mask.shape).width for element in (buffer.element, I1))
    steps, mask = recut(steps, width), recut(mask, width)
    return buffer, _pointers(e, buffer, starts, steps, mask), mask


@emits("vector.gather", "vector.expandload")
def _gather(e: Emitter, op: Operation) -> Vec:
    buffer, pointers, mask = _indexed(e, op)
    other = recut(e.vector(op.operand("pass_thru")), mask.lanes.width)
    lanes, parts = other.lanes, zip(pointers, _live_lanes(mask), other.pieces, strict=True)
    return Vec(lanes, other.shape, [lanes.select(on, gather(lanes, buffer, at, on), rest) for at, on, rest in parts])


@emits("vector.scatter", "vector.compressstore")
def _scatter(e: Emitter, op: Operation) -> None:
    buffer, pointers, mask = _indexed(e, op)
    value = recut(e.vector(op.operand("valueToStore")), mask.lanes.width)
    for at, live, piece in zip(pointers, _live_lanes(mask), value.pieces, strict=True):
        scatter(value.lanes, buffer, at, live, piece)
