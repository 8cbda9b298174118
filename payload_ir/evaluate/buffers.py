"""The memref and bufferization ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve

from payload_ir.call_convention.arrays import Array
from payload_ir.core.attributes import AffineMapAttr, DenseElementsAttr, DenseResourceAttr, IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.layouts import strided_layout
from payload_ir.core.types import MemRefType, Type
from payload_ir.evaluate.control import symbol_of
from payload_ir.evaluate.elementwise import arithmetic
from payload_ir.evaluate.evaluator import Evaluator, Function, runs, runs_directly
from payload_ir.evaluate.faults import Fault, unsupported
from payload_ir.evaluate.memory import Allocation, Buffer, check_indices, row_major
from payload_ir.evaluate.numbers import Lanes, check_sizes, constant_value, is_native, sized
from payload_ir.evaluate.tensors import (
    RunTimeSlice,
    check_reshape,
    collapsed_sizes,
    element_at,
    expanded_sizes,
    size_at,
)
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.support.trampoline import Task
from payload_ir.symbolic.indices import merge_mixed

_ATOMIC_KINDS = (
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf", "minnumf", "minsi", "minui",
    "mulf", "muli", "ori", "xori",
)  # fmt: skip
_ADDRESS_SHIFT = 40  # an allocation's made-up address is its serial number, so shifted


def _conforming(buffer: Buffer, type: Type) -> Buffer:
    """Native code believes what a type says of sizes, offset and strides, so that must be true."""
    check_sizes(buffer.sizes, type)
    layout = strided_layout(type) if isinstance(type, MemRefType) else None
    if layout is not None and 0 not in buffer.sizes:
        wanted = row_major(buffer.sizes) if isinstance(type, MemRefType) and type.layout is None else layout.strides
        steps = zip(wanted, buffer.strides, buffer.sizes, strict=True)
        if layout.offset not in (None, buffer.offset) or any(n > 1 and want not in (None, s) for want, s, n in steps):
            raise Fault(f"gives offset {buffer.offset} and strides {list(buffer.strides)}, unlike a `{type}`")
    return buffer


@runs_directly("memref.alloc")
def _alloc(evaluator: Evaluator, op: Operation, *sizes: Lanes) -> Buffer:
    return evaluator.heap.allocate(op, op.result.type, sized(op.result.shaped, sizes))


@runs_directly("memref.alloca")
def _alloca(evaluator: Evaluator, op: Operation, *sizes: Lanes) -> Buffer:
    if op in evaluator.stack:  # in a loop, native code has one slot for all trips
        evaluator.heap.release(evaluator.stack[op])
    buffer = evaluator.heap.allocate(op, op.result.type, sized(op.result.shaped, sizes), "stack")
    evaluator.stack[op] = buffer.allocation
    return buffer


@runs_directly("memref.dealloc")
def _dealloc(evaluator: Evaluator, op: Operation, buffer: Buffer) -> None:
    evaluator.heap.free(buffer, op)


@runs_directly("memref.realloc")
def _realloc(evaluator: Evaluator, op: Operation, old: Buffer, *sizes: Lanes) -> Buffer:
    new: Buffer = _alloc(evaluator, op, *sizes)
    kept = min(old.sizes[0], new.sizes[0])
    if evaluator.heap.holds_data:
        new.array[:kept] = old.array[:kept]
    evaluator.heap.free(old, op)
    return new


@runs_directly("memref.get_global")
def _get_global(evaluator: Evaluator, op: Operation) -> Buffer:
    definition, type = symbol_of(op, "name"), op.result.shaped
    if definition not in evaluator.globals:
        initial = definition.attributes.get("initial_value")
        if initial is None:
            raise Fault("names a global that is defined outside the payload")
        kind = "constant" if "constant" in definition.attributes else "global"
        if isinstance(initial, DenseElementsAttr | DenseResourceAttr):
            evaluator.globals[definition] = evaluator.heap.holding(definition, type, constant_value(initial), kind)
        else:
            evaluator.globals[definition] = evaluator.heap.allocate(definition, type, type.static_shape, kind)
    return evaluator.globals[definition]


@runs("memref.load")
def _load(evaluator: Evaluator, op: Operation) -> Function:
    return lambda buffer, *indices: element_at(buffer.array, indices)


@runs_directly("memref.store")
def _store(evaluator: Evaluator, op: Operation, element: Lanes, buffer: Buffer, *indices: Lanes) -> None:
    check_indices(indices, buffer.sizes)
    evaluator.heap.write(buffer, indices, element)


def _copy_into(evaluator: Evaluator, source: Array, target: Buffer) -> None:
    if source.shape != target.array.shape:
        raise Fault(f"copies sizes {list(source.shape)} into sizes {list(target.array.shape)}")
    evaluator.heap.write(target, ..., source)


@runs_directly("memref.copy")
def _copy(evaluator: Evaluator, op: Operation, source: Buffer, target: Buffer) -> None:
    _copy_into(evaluator, source.array, target)


@runs_directly("memref.atomic_rmw")
def _atomic(evaluator: Evaluator, op: Operation, operand: Lanes, buffer: Buffer, *indices: Lanes) -> Lanes:
    kind, old = _ATOMIC_KINDS[op.attribute("kind", IntegerAttr).value], element_at(buffer.array, indices)
    buffer.array[indices] = operand if kind == "assign" else arithmetic(f"arith.{kind}", op.result.type)(old, operand)
    return old


@runs_directly("memref.generic_atomic_rmw")
def _generic_atomic(evaluator: Evaluator, op: Operation, buffer: Buffer, *indices: Lanes) -> Task[list[Lanes]]:
    old = element_at(buffer.array, indices)
    (buffer.array[indices],) = yield from evaluator.run_block(op.body, [old])
    return [old]  # as upstream's lowering gives, and as `memref.atomic_rmw` does


@runs_directly("memref.prefetch", "bufferization.dealloc_tensor")
def _nothing(evaluator: Evaluator, op: Operation, *operands: Any) -> None:
    pass


@runs_directly("memref.assume_alignment", "memref.memory_space_cast", "memref.distinct_objects")
def _same(evaluator: Evaluator, op: Operation, *buffers: Buffer) -> Any:
    return buffers[0] if len(buffers) == 1 else buffers


@runs_directly("memref.cast")
def _cast(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Buffer:
    return _conforming(buffer, op.result.type)


@runs_directly("memref.dim")
def _dim(evaluator: Evaluator, op: Operation, buffer: Buffer, dimension: Lanes) -> Lanes:
    return size_at(buffer.sizes, dimension)


@runs_directly("memref.rank")
def _rank(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Lanes:
    return np.int64(len(buffer.sizes))


@runs_directly("memref.extract_aligned_pointer_as_index")
def _address(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Lanes:
    return np.int64(buffer.allocation.serial << _ADDRESS_SHIFT)


@runs_directly("memref.extract_strided_metadata")
def _metadata(evaluator: Evaluator, op: Operation, buffer: Buffer) -> list[Any]:
    return [buffer.view(0, (), ()), *map(np.int64, (buffer.offset, *buffer.sizes, *buffer.strides))]


@runs("memref.subview")
def _subview(evaluator: Evaluator, op: Operation) -> Function:
    window = RunTimeSlice(evaluator, op)

    def subview(buffer: Buffer, *_: Lanes) -> Buffer:
        parts = list(zip(window.within(buffer.sizes), buffer.strides, strict=True))
        offset = buffer.offset + sum(start * stride for (start, _, _), stride in parts)
        kept = [(size, step * stride) for d, ((_, size, step), stride) in enumerate(parts) if d not in window.dropped]
        return _conforming(buffer.view(offset, [size for size, _ in kept], [s for _, s in kept]), op.result.type)

    return subview


@runs_directly("memref.reinterpret_cast")
def _reinterpret(evaluator: Evaluator, op: Operation, buffer: Buffer, *_: Lanes) -> Buffer:
    (offset,), sizes, strides = (
        evaluator.numbers(merge_mixed(op.integers(f"static_{part}"), op.group(part)))
        for part in ("offsets", "sizes", "strides")
    )
    return _conforming(buffer.view(offset, sizes, strides), op.result.type)


@runs_directly("memref.transpose")
def _transpose(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Buffer:
    order = [position or 0 for position in op.attribute("permutation", AffineMapAttr).value.positions]
    return buffer.view(buffer.offset, [buffer.sizes[d] for d in order], [buffer.strides[d] for d in order])


@runs_directly("memref.expand_shape")
def _expand(evaluator: Evaluator, op: Operation, buffer: Buffer, *_: Lanes) -> Buffer:
    sizes = expanded_sizes(evaluator, op, buffer.sizes)
    strides = [1] * len(sizes)
    for group, stride in zip(reassociation_of(op), buffer.strides, strict=True):
        strides[group[0] : group[-1] + 1] = [stride * step for step in row_major([sizes[d] for d in group])]
    return _conforming(buffer.view(buffer.offset, sizes, strides), op.result.type)


@runs_directly("memref.collapse_shape")
def _collapse(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Buffer:
    strides = []
    for group in reassociation_of(op):
        moving = [d for d in group if buffer.sizes[d] != 1] or group[-1:]
        strides.append(buffer.strides[moving[-1]])
        wanted = [strides[-1] * step for step in row_major([buffer.sizes[d] for d in moving])]
        if wanted != [buffer.strides[d] for d in moving] and 0 not in buffer.sizes:
            raise Fault(f"merges dimensions {list(group)}, which are not contiguous: strides {list(buffer.strides)}")
    return _conforming(buffer.view(buffer.offset, collapsed_sizes(op, buffer.sizes), strides), op.result.type)


@runs_directly("memref.reshape")
def _reshape(evaluator: Evaluator, op: Operation, buffer: Buffer, shape: Buffer) -> Buffer:
    sizes = tuple(shape.array.tolist())
    check_reshape(buffer.sizes, sizes, op.result.type)
    return buffer.view(buffer.offset, sizes, row_major(sizes))


@runs_directly("memref.view")
def _view(evaluator: Evaluator, op: Operation, raw: Buffer, shift: Lanes, *dynamic: Lanes) -> Buffer:
    type, sizes = op.result.shaped, sized(op.result.shaped, dynamic)
    if not is_native(type):
        raise unsupported(f"it does not hold a `{type.element}` as plain bytes")
    return Buffer(raw.allocation, type, 0, sizes, row_major(sizes), raw.start + raw.offset + int(shift))


@runs_directly("vector.type_cast")
def _as_one_vector(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Buffer:
    outer = buffer.sizes[: op.result.shaped.rank]
    start = buffer.start + buffer.offset * buffer.element_bytes
    return evolve(buffer, type=op.result.type, offset=0, sizes=outer, strides=row_major(outer), start=start)


@runs_directly("bufferization.alloc_tensor")
def _alloc_tensor(evaluator: Evaluator, op: Operation, *operands: Lanes) -> Array:
    if op.group("copy"):
        return evaluator.heap.copy(evaluator.values[op.operand("copy")])
    return evaluator.heap.uninitialized(sized(op.result.shaped, operands), op.result.type)


@runs_directly("bufferization.to_tensor")
def _to_tensor(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Array:
    return evaluator.heap.copy(buffer.array)


@runs_directly("bufferization.to_buffer")
def _to_buffer(evaluator: Evaluator, op: Operation, tensor: Array) -> Buffer:
    return evaluator.heap.holding(op, op.result.type, tensor, "tensor")


@runs_directly("bufferization.clone")
def _clone(evaluator: Evaluator, op: Operation, buffer: Buffer) -> Buffer:
    return evaluator.heap.holding(op, op.result.type, buffer.array)


@runs_directly("bufferization.materialize_in_destination")
def _materialize(evaluator: Evaluator, op: Operation, source: Array, destination: Array | Buffer) -> Array:
    if isinstance(destination, Buffer):
        _copy_into(evaluator, source, destination)
    elif source.shape != destination.shape:
        raise Fault(f"copies sizes {list(source.shape)} into sizes {list(destination.shape)}")
    return source


@runs_directly("bufferization.dealloc")
def _dealloc_unless_retained(evaluator: Evaluator, op: Operation, *operands: Any) -> Any:
    count = len(op.group("memrefs"))
    pairs = zip(operands[:count], operands[count : 2 * count], strict=True)
    owned = {buffer.allocation: buffer for buffer, condition in pairs if condition}
    retained: Sequence[Allocation] = [buffer.allocation for buffer in operands[2 * count :]]
    for allocation, buffer in owned.items():
        if allocation not in retained:
            evaluator.heap.free(buffer, op)
    ownerships = [np.bool_(allocation in owned) for allocation in retained]
    return ownerships[0] if len(ownerships) == 1 else ownerships
