"""The tensor ops. A tensor is an array that nobody writes while another value can see it: see `lifetimes`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import Type
from payload_ir.evaluate.bodies import Body, boxes, grids
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import Fault
from payload_ir.evaluate.memory import check_indices
from payload_ir.evaluate.numbers import Lanes, check_sizes, dtype_for, element_shape, sized, sizes_of
from payload_ir.interfaces.padding import Pad
from payload_ir.interfaces.reshapes import output_sizes, reassociation_of
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.support.trampoline import Task


class RunTimeSlice:
    """The part of a tensor or buffer that a slice op names."""

    def __init__(self, evaluator: Evaluator, op: Operation) -> None:
        self.evaluator = evaluator
        self.slice = Slice.of(op)
        self.dropped = dropped_dims(op)

    def within(self, whole: Sequence[int]) -> list[tuple[int, int, int]]:
        """The offset, size and stride along each dimension of something of these sizes."""
        parts = (self.slice.offsets, self.slice.sizes, self.slice.strides)
        found = list(zip(*map(self.evaluator.numbers, parts), strict=True))
        is_empty = any(size == 0 for _, size, _ in found)
        for dimension, ((offset, size, stride), limit) in enumerate(zip(found, whole, strict=False)):
            if size < 0 or not (is_empty or (0 <= offset < limit and 0 <= offset + (size - 1) * stride < limit)):
                part = f"offset {offset}, size {size} and stride {stride}"
                raise Fault(f"is out of bounds: {part} in dimension {dimension}, whose size is {limit}")
        return found

    def _index(self, tensor: Array) -> tuple[tuple[Any, ...], tuple[int, ...]]:
        """A NumPy index, and the shape of the part without its dropped dimensions."""
        parts = self.within(tensor.shape)
        kept = [size for dimension, (_, size, _) in enumerate(parts) if dimension not in self.dropped]
        shape = (*kept, *tensor.shape[len(parts) :])
        if 0 in shape:
            return (slice(0, 0),), shape
        if any(stride <= 0 for _, _, stride in parts):
            return np.ix_(*(offset + np.arange(size) * stride for offset, size, stride in parts)), shape
        return (*(slice(offset, offset + size * stride, stride) for offset, size, stride in parts), ...), shape

    def load(self, tensor: Array) -> Array:
        index, shape = self._index(tensor)
        part: Array = tensor[index]
        return part.reshape(shape)

    def store(self, tensor: Array, tile: Array) -> Any:
        """Returns the index of what it wrote."""
        index, shape = self._index(tensor)
        if tile.shape != shape:
            raise Fault(f"inserts a tensor of sizes {list(tile.shape)} into a slice of sizes {list(shape)}")
        if self.evaluator.heap.holds_data:
            tensor[index] = tile.reshape(tensor[index].shape)
        return index


@runs("tensor.extract_slice")
def _extract_slice(evaluator: Evaluator, op: Operation) -> Function:
    window = RunTimeSlice(evaluator, op)
    return lambda tensor, *_: evaluator.heap.copy(window.load(tensor))


@runs("tensor.insert_slice")
def _insert_slice(evaluator: Evaluator, op: Operation) -> Function:
    window, own = RunTimeSlice(evaluator, op), evaluator.owner_of(op, op.operand("dest"))

    def insert(tile: Array, tensor: Array, *_: Lanes) -> Array:
        result: Array = own(tensor)
        window.store(result, tile)
        return result

    return insert


def element_at(array: Array, indices: Sequence[Lanes]) -> Lanes:
    """Or the elements, for arrays of indices."""
    check_indices(indices, array.shape)
    element = array[tuple(indices)]
    return element.copy() if element.ndim else element


@runs("tensor.extract")
def _extract(evaluator: Evaluator, op: Operation) -> Function:
    return lambda tensor, *indices: element_at(tensor, indices)


@runs("tensor.insert")
def _insert(evaluator: Evaluator, op: Operation) -> Function:
    own = evaluator.owner_of(op, op.operand("dest"))

    def insert(element: Lanes, tensor: Array, *indices: Lanes) -> Array:
        check_indices(indices, tensor.shape)
        result: Array = own(tensor)
        result[indices] = element
        return result

    return insert


@runs_directly("tensor.empty")
def _empty(evaluator: Evaluator, op: Operation, *sizes: Lanes) -> Array:
    return evaluator.heap.uninitialized(sized(op.result.shaped, sizes), op.result.type)


@runs_directly("tensor.splat")
def _splat(evaluator: Evaluator, op: Operation, element: Lanes, *sizes: Lanes) -> Array:
    return np.broadcast_to(element, _empty(evaluator, op, *sizes).shape)


@runs_directly("tensor.from_elements", "vector.from_elements")
def _from_elements(evaluator: Evaluator, op: Operation, *elements: Lanes) -> Array:
    type = op.result.shaped
    return np.array(elements, dtype_for(type)).reshape(type.static_shape + element_shape(type))


@runs_directly("tensor.cast")
def _cast(evaluator: Evaluator, op: Operation, tensor: Array) -> Array:
    check_sizes(sizes_of(tensor, op.result.type), op.result.type)
    return tensor


def size_at(sizes: Sequence[int], dimension: Lanes) -> Lanes:
    if not np.all((dimension >= 0) & (dimension < len(sizes))):
        raise Fault(f"asks for dimension {dimension} of something of rank {len(sizes)}")
    return np.array(sizes, np.int64)[dimension]


@runs_directly("tensor.dim")
def _dim(evaluator: Evaluator, op: Operation, tensor: Array, dimension: Lanes) -> Lanes:
    return size_at(sizes_of(tensor, op.operand("source").type), dimension)


@runs_directly("tensor.rank")
def _rank(evaluator: Evaluator, op: Operation, tensor: Array) -> Lanes:
    return np.int64(len(sizes_of(tensor, op.operand("tensor").type)))


def collapsed_sizes(op: Operation, expanded: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(expanded[dimension] for dimension in group) for group in reassociation_of(op))


def expanded_sizes(evaluator: Evaluator, op: Operation, collapsed: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(evaluator.numbers(output_sizes(op)))
    if min(sizes, default=0) < 0 or collapsed_sizes(op, sizes) != tuple(collapsed):
        raise Fault(f"cannot expand sizes {list(collapsed)} to {list(sizes)}")
    return sizes


def check_reshape(before: Sequence[int], after: tuple[int, ...], type: Type) -> None:
    if min(after, default=0) < 0 or math.prod(after) != math.prod(before):
        raise Fault(f"cannot reshape sizes {list(before)} to {list(after)}")
    check_sizes(after, type)


@runs_directly("tensor.collapse_shape", "tensor.expand_shape", "tensor.reshape")
def _reshape(evaluator: Evaluator, op: Operation, tensor: Array, *others: Lanes) -> Array:
    before = sizes_of(tensor, op.result.type)
    if op.name == "tensor.reshape":
        after = tuple(others[0].tolist())
    else:
        after = (
            expanded_sizes(evaluator, op, before) if op.name == "tensor.expand_shape" else collapsed_sizes(op, before)
        )
    check_reshape(before, after, op.result.type)
    return tensor.reshape(after + element_shape(op.result.type))


@runs_directly("tensor.concat")
def _concat(evaluator: Evaluator, op: Operation, *tensors: Array) -> Array:
    axis = op.attribute("dim", IntegerAttr).value
    if len({tensor.shape[:axis] + tensor.shape[axis + 1 :] for tensor in tensors}) > 1:
        raise Fault(f"joins tensors whose other sizes differ: {', '.join(str(list(t.shape)) for t in tensors)}")
    evaluator.heap.make_room(sum(tensor.nbytes for tensor in tensors))
    result: Array = _cast(evaluator, op, np.concatenate(tensors, axis))
    return result


@runs("tensor.generate")
def _generate(evaluator: Evaluator, op: Operation) -> Function:
    body = Body(evaluator, op.body)

    def generate(*dynamic: Lanes) -> Task[list[Array]]:
        result = evaluator.heap.copy(_empty(evaluator, op, *dynamic))
        yield from _fill(body, result, [range(size) for size in sizes_of(result, op.result.type)])
        return [result]

    return generate


def _fill(body: Body, tensor: Array, part: Sequence[range]) -> Task[None]:
    """Sets each element of the part to what the body yields for its indices."""
    for box in boxes(part, body.most_points):
        indices = grids(box) if body.is_lanewise else [np.int64(span.start) for span in box]
        (elements,) = yield from body.run(indices)
        tensor[tuple(slice(span.start, span.stop) for span in box)] = elements


@runs("tensor.pad")
def _pad(evaluator: Evaluator, op: Operation) -> Function:
    body = Body(evaluator, op.body)

    def pad(source: Array, *_: Lanes) -> Task[list[Array]]:
        sizes, inner = padded_sizes(evaluator, op, source)
        result = evaluator.heap.copy(evaluator.heap.uninitialized(sizes, op.result.type))
        result[tuple(slice(span.start, span.stop) for span in inner)] = source
        for axis, span in enumerate(inner):  # the margin, as two slabs per dimension
            for margin in (range(span.start), range(span.stop, sizes[axis])):
                yield from _fill(body, result, [*inner[:axis], margin, *map(range, sizes[axis + 1 :])])
        return [result]

    return pad


def padded_sizes(evaluator: Evaluator, op: Operation, source: Array) -> tuple[tuple[int, ...], list[range]]:
    """The sizes of a pad's result, and where the source lies in it."""
    low, high = evaluator.numbers(Pad(op).low), evaluator.numbers(Pad(op).high)
    if min(low + high, default=0) < 0:
        raise Fault(f"pads by a negative amount: low {low}, high {high}")
    inner = [range(before, before + size) for before, size in zip(low, source.shape, strict=False)]
    sizes = tuple(span.stop + after for span, after in zip(inner, high, strict=True))
    check_sizes(sizes, op.result.type)
    return sizes, inner


def _picked(op: Operation, attribute: str, tensor: Array, indices: Array) -> tuple[Array, tuple[Array, ...]]:
    """A view with the gathered or scattered dimensions first, and the index into those."""
    dims = op.integers(attribute)
    moved, columns = np.moveaxis(tensor, dims, range(len(dims))), tuple(np.moveaxis(indices, -1, 0))
    check_indices(columns, moved.shape)
    return moved, columns


@runs_directly("tensor.gather")
def _gather(evaluator: Evaluator, op: Operation, source: Array, indices: Array) -> Array:
    moved, columns = _picked(op, "gather_dims", source, indices)
    found: Array = moved[columns]
    if found.ndim == op.result.shaped.rank:
        return found
    return np.expand_dims(found, [indices.ndim - 1 + dimension for dimension in op.integers("gather_dims")])


@runs_directly("tensor.scatter")
def _scatter(evaluator: Evaluator, op: Operation, source: Array, tensor: Array, indices: Array) -> Array:
    result = evaluator.heap.copy(tensor)
    moved, columns = _picked(op, "scatter_dims", result, indices)
    if source.size != moved[columns].size:
        raise Fault(f"scatters a tensor of sizes {list(source.shape)} to {list(moved[columns].shape)} places")
    moved[columns] = source.reshape(moved[columns].shape)
    return result
