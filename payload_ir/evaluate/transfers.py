"""The vector ops that read and write tensors and buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array
from payload_ir.core.ir import Operation
from payload_ir.core.types import is_tensor
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import Fault, unsupported
from payload_ir.evaluate.memory import Buffer, check_indices, contents, row_major
from payload_ir.evaluate.numbers import Lanes, dtype_for, element_shape
from payload_ir.interfaces.transfers import Transfer


class Reach:
    """The elements of its base that a transfer touches, as a block with the base's order of dimensions."""

    def __init__(self, evaluator: Evaluator, op: Operation) -> None:
        self.evaluator, self.op = evaluator, op
        view = Transfer(op)
        dtype_for(view.vector.type)
        if view.base.shaped.element not in (view.vector.shaped.element, *_vector_elements(view)):
            raise unsupported("its vector and its base have different elements")
        self.shape, self.inner = view.vector.shaped.static_shape, element_shape(view.base.type)
        self.dims, self.indices, self.masks = view.dims, op.group("indices"), op.group("mask")
        along = dict(zip(self.dims, zip(self.shape, view.in_bounds, strict=False), strict=True))
        self.sizes = [along.get(dimension, (1, True))[0] for dimension in range(view.base.shaped.rank)]
        self.promised = [along.get(dimension, (1, True))[1] for dimension in range(view.base.shaped.rank)]
        self.moving = [dimension for dimension in self.dims if dimension is not None]

    def select(self, base: Array) -> tuple[Any, Any]:
        """NumPy indices of the live elements: in the base, and in the block."""
        starts = self.evaluator.numbers(self.indices)
        mask = self.evaluator.values[self.masks[0]] if self.masks else self.evaluator.mask
        spans = list(zip(starts, self.sizes, base.shape, strict=False))
        if mask is None and all(0 <= start <= limit - size for start, size, limit in spans):
            return tuple(slice(start, start + size) for start, size, _ in spans), ...
        live = np.ones(self.sizes, bool) if mask is None else mask.reshape(self.sizes).copy()
        places = np.ix_(*(start + np.arange(size) for start, size, _ in spans))
        for place, (_, _, limit), promised in zip(places, spans, self.promised, strict=True):
            if not promised:
                live &= place < limit
        index = tuple(np.broadcast_to(place, live.shape)[live] for place in places)
        check_indices(index, base.shape)
        return index or live, live

    def to_vector(self, block: Array) -> Array:
        ordered = block.reshape([*(self.sizes[d] for d in sorted(self.moving)), *self.inner])
        axes = [sorted(self.moving).index(dimension) for dimension in self.moving]
        ordered = ordered.transpose([*axes, *range(len(axes), ordered.ndim)])
        sizes = [1 if dimension is None else self.sizes[dimension] for dimension in self.dims]
        return np.broadcast_to(ordered.reshape([*sizes, *self.inner]), self.shape)

    def to_block(self, vector: Array) -> Array:
        axes = [*np.argsort(self.moving), *range(len(self.moving), vector.ndim)]
        return vector.transpose(axes).reshape([*self.sizes, *self.inner])


def _vector_elements(view: Transfer) -> list[Any]:
    """The vector types whose values tile the transfer's vector."""
    type = view.vector.shaped
    return [type.with_shape(type.shape[len(view.dims) :])]


@runs("vector.transfer_read")
def _read(evaluator: Evaluator, op: Operation) -> Function:
    reach, padding = Reach(evaluator, op), op.operand("padding")

    def read(base: Array | Buffer, *_: Lanes) -> Array:
        array = contents(base)
        there, here = reach.select(array)
        block = np.full([*reach.sizes, *reach.inner], evaluator.values[padding])
        block[here] = array[there]
        return reach.to_vector(block)

    return read


@runs("vector.transfer_write")
def _write(evaluator: Evaluator, op: Operation) -> Function:
    reach = Reach(evaluator, op)
    own = evaluator.owner_of(op, op.operand("base"))

    def write(vector: Array, base: Any, *_: Lanes) -> Array:
        there, here = reach.select(contents(base))
        array: Array = own(base) if is_tensor(op.operand("base").type) else evaluator.heap.writable(base, there)
        array[there] = reach.to_block(vector)[here]
        return array

    return write


def _lanes(
    base: Array | Buffer, starts: Sequence[Lanes], steps: Sequence[Array], live: Lanes, wraps: bool
) -> tuple[Array, ...]:
    """The index of each live lane, which is `steps` from `starts` along the last dimensions.

    If it `wraps`, a step past the end of a row goes on into the next, if rows are contiguous.
    """
    sizes = base.sizes if isinstance(base, Buffer) else base.shape
    if len(steps) > len(sizes):
        raise unsupported("its vector has more dimensions than its base")
    offsets = [0] * (len(starts) - len(steps)) + list(steps)
    index = tuple(np.broadcast_to(start + step, live.shape)[live] for start, step in zip(starts, offsets, strict=True))
    if wraps and len(sizes) > 1 and (not isinstance(base, Buffer) or base.strides == row_major(sizes)):
        flat = sum(each * stride for each, stride in zip(index, row_major(sizes), strict=True))
        if np.any((flat < 0) | (flat >= np.prod(sizes))):
            raise Fault(f"is out of bounds: it reaches outside sizes {list(sizes)} from {[int(s) for s in starts]}")
        return np.unravel_index(flat, sizes)
    check_indices(index, sizes)
    return index


def _selection(evaluator: Evaluator, op: Operation, shape: tuple[int, ...]) -> tuple[Any, Any]:
    """For a load, store, gather or scatter: NumPy indices of the live lanes, in the base and in the vector."""
    values, base = evaluator.values, op.operand("base")
    is_indexed = op.name in ("vector.gather", "vector.scatter")
    is_packed = op.name in ("vector.expandload", "vector.compressstore")
    starts = [values[index] for index in op.group("offsets" if is_indexed else "indices")]
    if len(shape) > len(starts) and not is_indexed and not element_shape(base.type):
        raise unsupported("its vector has more dimensions than its base")
    if element_shape(base.type) or not starts:
        check_indices(starts, contents(values[base]).shape)
        return tuple(starts), ...
    live = np.ones(shape, bool) if op.name in ("vector.load", "vector.store") else values[op.operand("mask")]
    live = live if evaluator.mask is None else live & evaluator.mask
    if is_indexed:
        steps = [values[op.operand("indices")].astype(np.int64)]
    elif is_packed:
        steps = [np.cumsum(live).reshape(shape) - 1]
    else:
        steps = list(np.ix_(*map(np.arange, shape)))
    return _lanes(values[base], starts, steps, live, is_indexed or is_packed), live


@runs_directly("vector.load", "vector.maskedload", "vector.expandload", "vector.gather")
def _load(evaluator: Evaluator, op: Operation, base: Array | Buffer, *others: Lanes) -> Array:
    type = op.result.shaped
    result = np.empty(type.static_shape, dtype_for(type)) if op.name == "vector.load" else np.array(others[-1])
    there, here = _selection(evaluator, op, result.shape)
    result[here] = contents(base)[there]
    return result


@runs_directly("vector.store", "vector.maskedstore", "vector.compressstore", "vector.scatter")
def _store(evaluator: Evaluator, op: Operation, *_: Any) -> Array:
    base, vector = (evaluator.values[op.operand(name)] for name in ("base", "valueToStore"))
    there, here = _selection(evaluator, op, vector.shape)
    array = evaluator.heap.writable(base, there) if isinstance(base, Buffer) else evaluator.heap.copy(base)
    array[there] = vector[here]
    return array
