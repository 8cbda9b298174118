"""The buffer form of each op on tensors. Those that `decompose` reduces to these need none."""

from __future__ import annotations

from itertools import product

from payload_ir.builders.sizes import size_of
from payload_ir.builders.transfers import build_write
from payload_ir.core.attributes import Attribute, UnitAttr
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import MemRefType, Type, is_tensor
from payload_ir.interfaces.accesses import use_of
from payload_ir.interfaces.buffer_types import (
    as_memref,
    collapsed_type,
    expanded_type,
    is_contiguous,
    is_row_major,
    space_of,
)
from payload_ir.interfaces.reshapes import reassociation_of
from payload_ir.interfaces.slices import Slice
from payload_ir.interfaces.transfers import READ, WRITE, Transfer
from payload_ir.rewrites.bufferize.bufferizable import Role, bufferizes
from payload_ir.rewrites.bufferize.buffers import Buffers, buffer_type
from payload_ir.rewrites.bufferize.plan import Plan
from payload_ir.rewrites.bufferize.reports import Cause
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import as_value


def _replace(buffers: Buffers, op: Operation, value: Value | None, successor: Operation | None = None) -> None:
    """Handles go to `successor`, or else to the op that gives `value`."""
    successor = successor or (value.op if value else None)
    if successor is not None:
        buffers.rewriter.succeed(op, [successor])
    buffers.rewriter.replace(op, [value] if op.results and value else [])


def common_type(tensor: Type, values: list[Value]) -> Type:
    """A type that each of these buffers of one tensor type can be cast to, memory spaces aside."""
    types = [value.type for value in values]
    if len(set(types)) == 1:
        return types[0]
    strided = not all(map(is_row_major, types))
    return buffer_type(tensor, strided, space_of(types[0]) if types else None)


def _role_of_written_base(op: Operation) -> Role:
    write = Transfer(op)
    covers = write.is_plain and all(
        size is not None and size <= reach and offset == 0
        for size, reach, offset in zip(write.base.shaped.shape, write.sizes, write.offsets, strict=True)
    )
    return Role.OVERWRITE if covers else Role.UPDATE


@bufferizes(lambda record: record.indexing is not None)  # its body says what the roles are
@bufferizes(READ, "vector.gather", base=Role.READ)
@bufferizes(WRITE, base=_role_of_written_base)
@bufferizes("vector.scatter", base=Role.UPDATE)
def _as_it_is(buffers: Buffers, plan: Plan, op: Operation) -> None:
    """It takes buffers too, and then has no tensor results."""
    tied = [access for access in plan.usage.accesses.get(op, ()) if access.result is not None]
    results = [result for result in op.results if is_tensor(result.type)]
    for access, result in zip(tied, results, strict=True):
        buffers.rewriter.replace_uses(result, op.operands[access.position])
    buffers.rewriter.erase_values(results)


@bufferizes("tensor.empty")
def _empty(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.allocate(buffer_type(op.result.type), op.operands))


@bufferizes("ub.poison")
def _poison(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.allocate(buffer_type(op.result.type), [0] * op.result.shaped.shape.count(None)))


@bufferizes("bufferization.alloc_tensor", copy=Role.READ)
def _alloc_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    space = op.find("memory_space", Attribute)
    if copied := op.group("copy"):
        cause = Cause("the tensor must stay as it is, so this works on a copy", op.location)
        _replace(buffers, op, buffers.duplicate(copied[0], cause, space or space_of(copied[0].type)))
    else:
        _replace(buffers, op, buffers.allocate(buffer_type(op.result.type, space=space), op.group("dynamic_sizes")))


@bufferizes("bufferization.dealloc_tensor", tensor=Role.SHAPE)
def _dealloc_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffers.rewriter.erase(op)  # another tensor may live on in its buffer, so deallocation finds the time


@bufferizes("arith.constant")
def _constant(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.constant(op))


@bufferizes("tensor.from_elements")
def _from_elements(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer = buffers.allocate(buffer_type(op.result.type), ())
    for element, position in zip(op.operands, product(*map(range, buffer.shaped.static_shape)), strict=True):
        build_write(buffers.rewriter, element, buffer, position)
    _replace(buffers, op, buffer)


@bufferizes("tensor.dim", source=Role.SHAPE)
def _dim(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer, dimension = op.operand("source"), integer_of(op.operand("index"))
    if isinstance(buffer.type, MemRefType) and dimension is not None and 0 <= dimension < buffer.type.rank:
        _replace(buffers, op, as_value(buffers.rewriter, size_of(buffers.rewriter, buffer, dimension)))
    else:
        _rename(buffers, plan, op)


_NAMESAKES = {"tensor.dim": "memref.dim", "tensor.rank": "memref.rank", "tensor.extract": "memref.load"}


@bufferizes("tensor.rank", tensor=Role.SHAPE)
@bufferizes("tensor.extract", tensor=Role.READ)
def _rename(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.rewriter.value(_NAMESAKES[op.name], op.operands, op.result.type))


@bufferizes("tensor.insert", dest=Role.UPDATE)
def _insert(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, op.operand("dest"), buffers.rewriter.create("memref.store", op.operands))


@bufferizes("tensor.cast", source=Role.VIEW)
def _cast(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.with_shape_of(op.operand("source"), op.result.type))


@bufferizes("arith.select", true_value=Role.VIEW, false_value=Role.VIEW)
def _select(buffers: Buffers, plan: Plan, op: Operation) -> None:
    condition, *choices = op.operands
    type = common_type(op.result.type, choices)
    choices = [buffers.conform(choice, type, "`arith.select`") for choice in choices]
    buffers.rewriter.set_operands(op, [condition, *choices])
    buffers.rewriter.set_type(op.result, type)


@bufferizes("tensor.extract_slice", source=Role.VIEW)
def _extract_slice(buffers: Buffers, plan: Plan, op: Operation) -> None:
    view = buffers.subview(op.operand("source"), Slice.of(op), plan.residents.dropped[op])
    _replace(buffers, op, buffers.with_shape_of(view, op.result.type))


def _role_of_whole(op: Operation) -> Role:
    part, whole = Slice.of(op), op.operand("dest").shaped
    covers = whole.is_static and tuple(map(integer_of, part.sizes)) == whole.shape
    return Role.OVERWRITE if covers and all(integer_of(stride) == 1 for stride in part.strides) else Role.UPDATE


@bufferizes("tensor.insert_slice", source=Role.READ, dest=_role_of_whole)
@bufferizes("tensor.parallel_insert_slice", source=Role.READ, dest=Role.SHAPE)  # the loop has claimed the destination
@bufferizes("bufferization.materialize_in_destination", source=Role.READ, dest=Role.OVERWRITE)
def _insert_slice(buffers: Buffers, plan: Plan, op: Operation) -> None:
    tile, whole = op.operand("source"), op.operand("dest")
    target, copy = whole, None
    if op in plan.residents.dropped:
        target = buffers.subview(whole, Slice.of(op), plan.residents.dropped[op])
    source = use_of(op, "source")
    if source in plan.usage.reading and not buffers.place_of(tile).is_same(buffers.place_of(target)):
        cause = plan.given[source].storage.cause or Cause(f"`{op.name}` moves data into place", op.location)
        copy = buffers.copy(tile, target, cause)
    _replace(buffers, op, whole, copy)


def _row_major(buffers: Buffers, plan: Plan, use: Use) -> Value:
    """The source of a reshape that cannot be a view of it, in a new buffer."""
    op, source = use.op, use.value
    fresh = buffers.allocate_like(source, space_of(source.type))
    if use in plan.usage.reading:
        buffers.copy(source, fresh, Cause(f"`{op.name}` needs contiguous data", op.location))
    return fresh


def _reshaped(buffers: Buffers, op: Operation, source: Value, type: Type) -> None:
    name = op.name.replace("tensor.", "memref.")
    view = buffers.rewriter.create(name, [source, *op.operands[1:]], [type], op.attributes).result
    buffers.made(view, buffers.place_of(source).reshaped_by(op))
    _replace(buffers, op, buffers.with_shape_of(view, op.result.type))


@bufferizes("tensor.expand_shape", src=Role.VIEW)
def _expand_shape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source = op.operand("src")
    _reshaped(buffers, op, source, expanded_type(as_memref(source.type), reassociation_of(op), op.result.shaped.shape))


@bufferizes("tensor.collapse_shape", src=Role.VIEW)
def _collapse_shape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source, groups = op.operand("src"), reassociation_of(op)
    if not is_contiguous(as_memref(source.type), groups):
        source = _row_major(buffers, plan, use_of(op, "src"))
    _reshaped(buffers, op, source, collapsed_type(as_memref(source.type), groups))


@bufferizes("tensor.reshape", source=Role.VIEW, shape=Role.READ)
def _reshape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source = op.operand("source")
    if isinstance(source.type, MemRefType) and not is_row_major(source.type):
        source = _row_major(buffers, plan, use_of(op, "source"))
    _reshaped(buffers, op, source, buffer_type(op.result.type, space=space_of(source.type)))


@bufferizes("bufferization.to_tensor")
def _to_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer = op.operand("buffer")
    if not op.find("restrict", UnitAttr):
        cause = Cause("the buffer may change while the tensor is in use", op.location)
        buffer = buffers.duplicate(buffer, cause, space_of(buffer.type))
    _replace(buffers, op, buffer)


@bufferizes("bufferization.to_buffer", tensor=lambda op: Role.READ if op.find("read_only", UnitAttr) else Role.UPDATE)
def _to_buffer(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.conform(op.operand("tensor"), op.result.type, "`bufferization.to_buffer`"))
