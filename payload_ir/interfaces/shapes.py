"""The run-time sizes of tensors and buffers."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.memory import Shows
from payload_ir.core.types import ShapedType
from payload_ir.interfaces.loops import Loop, is_loop, is_serial_loop
from payload_ir.interfaces.slices import Slice, dropped_dims
from payload_ir.interfaces.views import viewed
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import Index


def same_shape_source(value: Value) -> Value | None:
    """An earlier value that is certain to have the same sizes."""
    op = value.op
    if op is None:
        owner = value.block.op
        return _shape_preserving_init(owner, value) if owner is not None and is_loop(owner) else None
    if (source := viewed(value, Shows.SAME)) is not None:
        return source if isinstance(source.type, ShapedType) else None
    if is_loop(op) and not Loop(op).reduces:
        return _shape_preserving_init(op, Loop(op).carried[value.position])
    destinations = op.destinations
    return destinations[value.position] if len(destinations) == len(op.results) else None


def _shape_preserving_init(op: Operation, carried: Value) -> Value | None:
    loop = Loop(op)
    position = carried.position - len(loop.counters)
    if position < 0:
        return None
    if loop.is_parallel or op.body.last is None or not op.body.last.has(Trait.TERMINATOR):
        return loop.inits[position]  # a loop still being built is one of ours, and keeps its shapes
    # A serial loop may yield another size on each trip, so follow the yielded value back to the argument.
    pending = [(loop.yielded[position], carried)]
    while pending:
        value, wanted = pending.pop()
        while value is not wanted:
            inner = value.op
            if inner is not None and is_serial_loop(inner):
                pending.append((Loop(inner).yielded[value.position], Loop(inner).carried[value.position]))
                value = Loop(inner).inits[value.position]
            elif inner is not None and (source := same_shape_source(value)) is not None:
                value = source
            else:
                return None
    return loop.inits[position]


def size_term(value: Value, dimension: int) -> Linear:
    """A size as its type gives it, or else as the leaf `(value, dimension)`."""
    size = value.shaped.shape[dimension]
    return Linear.atom((value, dimension)) if size is None else Linear(size)


def index_term(index: Index) -> Linear:
    """A number, or a value as a leaf. Unlike `linear`, it does not look at how the value is computed."""
    return Linear(index) if isinstance(index, int) else Linear.atom(index)


def given_sizes(allocation: Operation) -> Sequence[Value]:
    """The operands that stand for each `?` of a new tensor or buffer."""
    record = allocation.definition.allocation
    return allocation.group(record.sizes) if record and record.sizes else ()


def size_from_operands(result: Value, dimension: int) -> Linear | None:
    """A dynamic size as a sum of its op's operands and their sizes; None if the op's record does not tell."""
    op = result.op
    if op is None:
        return None
    record = op.definition
    if record.result_size:
        return record.result_size(op, dimension)
    if record.allocation and record.allocation.sizes:
        return index_term(given_sizes(op)[result.shaped.shape[:dimension].count(None)])
    if record.subset and not record.subset.part:
        dropped = dropped_dims(op)
        return index_term([size for at, size in enumerate(Slice.of(op).sizes) if at not in dropped][dimension])
    if op.has(Trait.ELEMENTWISE) and all(isinstance(operand.type, ShapedType) for operand in op.operands):
        return size_term(op.operands[0], dimension)  # a scalar condition may choose between different sizes
    return None


def trace_size(value: Value, dimension: int) -> Index | tuple[Value, int]:
    """A size as a number or an existing value or, failing that, as a dimension of the earliest value that has it."""
    while (static := value.shaped.shape[dimension]) is None:
        size = size_from_operands(value, dimension)
        leaf = None if size is None else size.as_atom
        if size is None and (source := same_shape_source(value)) is not None:
            value = source
        elif isinstance(leaf, tuple):
            value, dimension = leaf
        elif isinstance(leaf, Value):
            return leaf if (number := integer_of(leaf)) is None else number
        else:
            return (value, dimension) if size is None or size.terms else size.constant
    return static


def size_asked(value: Value) -> tuple[Value, int] | None:
    """If the value is the answer to a `dim` op, and constants show that the dimension exists: of what, and which."""
    op = value.op
    if op is None or not op.has(Trait.SIZE_QUERY):
        return None
    source, dimension = op.operand("source"), integer_of(op.operand("index"))
    rank = source.type.rank if isinstance(source.type, ShapedType) else 0
    return (source, dimension) if dimension is not None and 0 <= dimension < rank else None
