"""The run-time sizes of tensors and buffers."""

from __future__ import annotations

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import INDEX, MemRefType, ShapedType
from payload_ir.interfaces.loops import Loop, is_loop
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.symbolic.constants import constant, integer_of
from payload_ir.symbolic.indices import Index, merge_mixed

_ALLOCATIONS = ("tensor.empty", "tensor.generate", "memref.alloc", "memref.alloca")


def same_shape_source(value: Value) -> Value | None:
    """An earlier value that is certain to have the same sizes."""
    op = value.op
    if op is None:
        owner = value.block.op
        return _shape_preserving_init(owner, value) if owner is not None and is_loop(owner) else None
    if op.name in ("tensor.cast", "memref.cast"):
        return op.operands[0] if isinstance(op.operands[0].type, ShapedType) else None
    if is_loop(op):
        return _shape_preserving_init(op, Loop(op).carried[value.position])
    destinations = op.destinations
    return destinations[value.position] if len(destinations) == len(op.results) else None


def _shape_preserving_init(op: Operation, carried: Value) -> Value | None:
    loop = Loop(op)
    position = carried.position - len(loop.counters)
    if position < 0:
        return None
    if loop.is_parallel or op.body.last is None or op.body.last.name != "scf.yield":
        return loop.inits[position]  # a loop still being built is one of ours, and keeps its shapes
    # A serial loop may yield another size on each trip, so follow the yielded value back to the argument.
    pending = [(op.body.terminator.operands[position], carried)]
    while pending:
        value, wanted = pending.pop()
        while value is not wanted:
            inner = value.op
            if inner is not None and inner.name == "scf.for":
                pending.append((inner.body.terminator.operands[value.position], Loop(inner).carried[value.position]))
                value = Loop(inner).inits[value.position]
            elif inner is not None and (source := same_shape_source(value)) is not None:
                value = source
            else:
                return None
    return loop.inits[position]


def trace_size(value: Value, dimension: int) -> Index | tuple[Value, int]:
    """A size as a number or an existing value or, failing that, as a dimension of the earliest value that has it."""
    while True:
        size = value.shaped.shape[dimension]
        if size is not None:
            return size
        op = value.op
        found: Index | None = None
        if op is not None and op.name in _ALLOCATIONS:
            found = op.operands[value.shaped.shape[:dimension].count(None)]
        elif op is not None and op.name in ("tensor.extract_slice", "memref.subview"):
            dropped = dropped_dims(op)
            found = [size for i, size in enumerate(Slice.of(op).sizes) if i not in dropped][dimension]
        elif op is not None and op.name in ("tensor.expand_shape", "memref.expand_shape"):
            found = merge_mixed(op.integers("static_output_shape"), op.operands[1:])[dimension]
        if found is not None:
            number = integer_of(found)
            return found if number is None else number
        source = same_shape_source(value)
        if source is None:
            return value, dimension
        value = source


def size_of(rewriter: Rewriter, value: Value, dimension: int) -> Index:
    """One size, with a new `dim` op only if no value holds it yet."""
    found = trace_size(value, dimension)
    if not isinstance(found, tuple):
        return found
    name = "memref.dim" if isinstance(found[0].type, MemRefType) else "tensor.dim"
    return rewriter.value(name, [found[0], constant(rewriter, IntegerAttr(found[1], INDEX), INDEX)], INDEX)


def sizes_of(rewriter: Rewriter, value: Value) -> list[Index]:
    return [size_of(rewriter, value, dimension) for dimension in range(value.shaped.rank)]
