"""Allocations, the buffers that view them, and the checks on both."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from attrs import define, evolve, field

from payload_ir.call_convention.arrays import Array
from payload_ir.call_convention.limits import MAX_RUN_BYTES
from payload_ir.core.ir import Operation
from payload_ir.core.layouts import strided_layout
from payload_ir.core.types import MemRefType, Type
from payload_ir.evaluate.faults import Fault
from payload_ir.evaluate.numbers import Lanes, dtype_for, element_shape, garbage

_TRACKED_BYTES = 1 << 16  # smaller tensors are not worth a finalizer


@define(eq=False)
class Allocation:
    data: Array  # flat
    origin: Operation
    kind: str  # "heap", "stack", "argument", "tensor", "global" or "constant"
    serial: int
    freed_by: Operation | None = None


@define(eq=False)
class Buffer:
    """The value of a memref. `offset` and `strides` count elements from the byte `start` of the allocation."""

    allocation: Allocation
    type: Type  # only its element counts
    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    start: int = 0
    _array: Array | None = field(default=None, init=False)

    @property
    def element_bytes(self) -> int:
        return dtype_for(self.type).itemsize * math.prod(element_shape(self.type))

    def view(self, offset: int, sizes: Sequence[int], strides: Sequence[int]) -> Buffer:
        return evolve(self, offset=offset, sizes=tuple(sizes), strides=tuple(strides))

    def holding(self, type: Type, array: Array, start: int) -> Buffer:
        """A row-major buffer in the same allocation, from that byte on, with a copy of the array."""
        sizes = array.shape[: array.ndim - len(element_shape(type))]
        buffer = Buffer(self.allocation, type, _place(type, sizes)[0], sizes, row_major(sizes))
        buffer.start = start - buffer.offset * buffer.element_bytes
        buffer.array[...] = array
        return buffer

    def check_alive(self) -> None:
        freed_by = self.allocation.freed_by
        if freed_by is not None:
            raise Fault(f"uses a buffer after `{freed_by.name}` at {freed_by.location} freed it")

    @property
    def array(self) -> Array:
        """The elements, to be read. `Heap.write` writes them."""
        self.check_alive()
        if self._array is None:
            self._array = self.over(self.allocation.data, dtype_for(self.type))
        return self._array

    def over(self, data: Array, dtype: np.dtype[Any]) -> Array:
        """This view of `data`, which has an entry for each of the allocation's."""
        inner, ours = element_shape(self.type), dtype_for(self.type).itemsize
        if 0 in self.sizes:
            return np.empty(self.sizes + inner, dtype)
        strides = [*(s * self.element_bytes for s in self.strides), *(s * ours for s in row_major(inner))]
        first, *strides = (
            distance // self.allocation.data.itemsize * data.itemsize
            for distance in (self.start + self.offset * self.element_bytes, *strides)
        )
        try:
            return np.ndarray(self.sizes + inner, dtype, data, first, strides)
        except (ValueError, TypeError, OverflowError):
            where = f"offset {self.offset}, sizes {list(self.sizes)} and strides {list(self.strides)}"
            raise Fault(f"is out of bounds: a view with {where} reaches outside its allocation") from None


def contents(operand: Array | Buffer) -> Array:
    return operand.array if isinstance(operand, Buffer) else operand


def row_major(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(sizes[dimension + 1 :]) for dimension in range(len(sizes)))


def check_indices(indices: Sequence[Lanes], sizes: Sequence[int]) -> None:
    """Each index may be an array of them."""
    for dimension, (index, size) in enumerate(zip(indices, sizes, strict=False)):
        extremes = (index,) if not index.ndim else (index.min(), index.max()) if index.size else ()
        for extreme in extremes:
            if not 0 <= extreme < size:
                raise Fault(f"is out of bounds: index {extreme} in dimension {dimension}, whose size is {size}")


@define
class ParallelRun:
    """One execution of a parallel loop. Iterations count from 1."""

    loop: Operation
    first_serial: int
    iteration: int = 0
    marks: dict[Allocation, Array] = field(factory=dict)

    def claim(self, writers: Array, index: Any) -> None:
        """Record that this iteration writes these elements. `writers` has who wrote each so far, or 0."""
        before = writers[index]
        if ((before != 0) & (before != self.iteration)).any():
            raise Fault(
                f"writes an element that another iteration of the `{self.loop.name}` at {self.loop.location} writes",
                "parallel iterations must write different elements",
            )
        writers[index] = self.iteration


class Heap:
    holds_data = True

    def __init__(self) -> None:
        self.live: dict[Allocation, None] = {}
        self.buffer_bytes = 0
        self.peak_bytes = 0
        """The most that buffers from the payload's own allocations took at once."""
        self._tensor_bytes = 0
        self._serial = 0
        self._parallel: list[ParallelRun] = []

    def make_room(self, count: int) -> None:
        total = self.buffer_bytes + self._tensor_bytes + count
        if total > MAX_RUN_BYTES:
            raise Fault(f"takes the memory in use to {total:,} bytes, past the limit of {MAX_RUN_BYTES:,}")

    def _checked_bytes(self, sizes: Sequence[int], type: Type) -> int:
        count = dtype_for(type).itemsize * math.prod(element_shape(type))
        self.make_room(count * math.prod(size or 1 for size in sizes))
        return count * math.prod(sizes)

    def uninitialized(self, sizes: Sequence[int], type: Type) -> Array:
        """A tensor or vector of garbage, which takes no memory."""
        self._checked_bytes(sizes, type)
        return np.broadcast_to(garbage(type), (*sizes, *element_shape(type)))

    def copy(self, array: Lanes) -> Array:
        """A new, writable tensor."""
        self.make_room(array.nbytes)
        copy = np.array(array, order="C")
        if copy.nbytes >= _TRACKED_BYTES:
            self._count_tensor(copy.nbytes)
            weakref.finalize(copy, self._count_tensor, -copy.nbytes)
        return copy

    def _count_tensor(self, count: int) -> None:
        self._tensor_bytes += count

    def allocate(self, op: Operation, type: Type, sizes: Sequence[int], kind: str = "heap") -> Buffer:
        """A buffer of garbage, with the type's layout."""
        offset, strides = _place(type, sizes)
        ends = [offset + sum(pick(0, (n - 1) * s) for n, s in zip(sizes, strides, strict=True)) for pick in (min, max)]
        before = max(0, -ends[0])
        count = 0 if 0 in sizes else before + ends[1] + 1
        self._checked_bytes(sizes, type)
        size = self._checked_bytes([count], type)
        self._serial += 1
        allocation = Allocation(self.storage(size // dtype_for(type).itemsize, type), op, kind, self._serial)
        if kind in ("heap", "stack"):
            self.live[allocation] = None
            self.buffer_bytes += size
            self.peak_bytes = max(self.peak_bytes, self.buffer_bytes)
        return Buffer(allocation, type, offset, tuple(sizes), strides, before * (size // max(count, 1)))

    def adopt(self, allocation: Allocation) -> None:
        """Give an allocation of an earlier call a number that is free in this one."""
        self._serial += 1
        allocation.serial = self._serial

    def storage(self, count: int, type: Type) -> Array:
        return np.full(count, garbage(type))

    def holding(self, op: Operation, type: Type, array: Lanes, kind: str = "heap") -> Buffer:
        """A new buffer with a copy of the array."""
        buffer = self.allocate(op, type, array.shape[: array.ndim - len(element_shape(type))], kind)
        buffer.array[...] = array
        return buffer

    def release(self, allocation: Allocation) -> None:
        """Stop counting an allocation's bytes."""
        if allocation in self.live:
            del self.live[allocation]
            self.buffer_bytes -= allocation.data.nbytes

    def free(self, buffer: Buffer, op: Operation) -> None:
        allocation = buffer.allocation
        if allocation.freed_by is not None:
            raise Fault(f"frees a buffer twice: first at {allocation.freed_by.location}")
        if allocation.kind != "heap":
            raise Fault(f"frees {allocation.kind} memory, which no `memref.alloc` gave")
        allocation.freed_by = op
        self.release(allocation)

    def write(self, buffer: Buffer, index: Any, values: Lanes) -> None:
        self.writable(buffer, index)[index] = values

    def writable(self, buffer: Buffer, index: Any) -> Array:
        """The buffer's array, once it is clear that these elements may be written now."""
        array, allocation = buffer.array, buffer.allocation
        if allocation.kind == "constant":
            raise Fault(f"writes to the constant at {allocation.origin.location}")
        for run in self._parallel:
            if allocation.serial < run.first_serial:
                if allocation not in run.marks:
                    run.marks[allocation] = np.zeros(allocation.data.size, np.int32)
                marks = run.marks[allocation]
                run.claim(buffer.over(marks, marks.dtype), index)
        return array

    @contextmanager
    def in_parallel(self, loop: Operation) -> Iterator[ParallelRun]:
        self._parallel.append(ParallelRun(loop, self._serial + 1))
        try:
            yield self._parallel[-1]
        finally:
            self._parallel.pop()


def _place(type: Type, sizes: Sequence[int]) -> tuple[int, tuple[int, ...]]:
    """An offset and strides that the type allows. Dynamic strides step over all else."""
    layout = strided_layout(type) if isinstance(type, MemRefType) and type.layout is not None else None
    if layout is None:
        return 0, row_major(sizes)
    span = 1 + sum(abs(stride or 0) * max(size - 1, 0) for stride, size in zip(layout.strides, sizes, strict=True))
    strides = []
    for stride, size in zip(reversed(layout.strides), reversed(sizes), strict=True):
        strides.append(span if stride is None else stride)
        span *= max(size, 1) if stride is None else 1
    return layout.offset or 0, tuple(reversed(strides))
