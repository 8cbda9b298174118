"""The buffer form of each op in the table of roles. Its operands are buffers already, and it may write them."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product

from payload_ir.builders.sizes import size_of
from payload_ir.builders.transfers import build_write
from payload_ir.core.attributes import Attribute, UnitAttr
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import MemRefType, Type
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
from payload_ir.rewrites.bufferize.buffers import Buffers, buffer_type
from payload_ir.rewrites.bufferize.plan import Plan
from payload_ir.rewrites.bufferize.reports import Cause
from payload_ir.symbolic.constants import integer_of
from payload_ir.symbolic.indices import as_value

Rule = Callable[[Buffers, Plan, Operation], None]
RULES: dict[str, Rule] = {}
"""Ops with no rule, such as linalg's and the transfers, take buffers as they are and lose their results."""


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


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


@_rule("tensor.empty")
def _empty(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.allocate(buffer_type(op.result.type), op.operands))


@_rule("ub.poison")
def _poison(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.allocate(buffer_type(op.result.type), [0] * op.result.shaped.shape.count(None)))


@_rule("bufferization.alloc_tensor")
def _alloc_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    space = op.find("memory_space", Attribute)
    if copied := op.group("copy"):
        cause = Cause("the tensor must stay as it is, so this works on a copy", op.location)
        _replace(buffers, op, buffers.duplicate(copied[0], cause, space or space_of(copied[0].type)))
    else:
        _replace(buffers, op, buffers.allocate(buffer_type(op.result.type, space=space), op.group("dynamic_sizes")))


@_rule("bufferization.dealloc_tensor")
def _dealloc_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffers.rewriter.erase(op)  # another tensor may live on in its buffer, so deallocation finds the time


@_rule("arith.constant")
def _constant(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.constant(op))


@_rule("tensor.from_elements")
def _from_elements(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer = buffers.allocate(buffer_type(op.result.type), ())
    for element, position in zip(op.operands, product(*map(range, buffer.shaped.static_shape)), strict=True):
        build_write(buffers.rewriter, element, buffer, position)
    _replace(buffers, op, buffer)


@_rule("tensor.dim")
def _dim(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer, dimension = op.operands[0], integer_of(op.operands[1])
    if isinstance(buffer.type, MemRefType) and dimension is not None and 0 <= dimension < buffer.type.rank:
        _replace(buffers, op, as_value(buffers.rewriter, size_of(buffers.rewriter, buffer, dimension)))
    else:
        _rename(buffers, plan, op)


_NAMESAKES = {"tensor.dim": "memref.dim", "tensor.rank": "memref.rank", "tensor.extract": "memref.load"}


@_rule("tensor.rank", "tensor.extract")
def _rename(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.rewriter.value(_NAMESAKES[op.name], op.operands, op.result.type))


@_rule("tensor.insert")
def _insert(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, op.operands[1], buffers.rewriter.create("memref.store", op.operands))


@_rule("tensor.cast")
def _cast(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.with_shape_of(op.operands[0], op.result.type))


@_rule("arith.select")
def _select(buffers: Buffers, plan: Plan, op: Operation) -> None:
    condition, *choices = op.operands
    type = common_type(op.result.type, choices)
    choices = [buffers.conform(choice, type, "`arith.select`") for choice in choices]
    buffers.rewriter.set_operands(op, [condition, *choices])
    buffers.rewriter.set_type(op.result, type)


@_rule("tensor.extract_slice")
def _extract_slice(buffers: Buffers, plan: Plan, op: Operation) -> None:
    view = buffers.subview(op.operands[0], Slice.of(op), plan.residents.dropped[op])
    _replace(buffers, op, buffers.with_shape_of(view, op.result.type))


@_rule("tensor.insert_slice", "tensor.parallel_insert_slice", "bufferization.materialize_in_destination")
def _insert_slice(buffers: Buffers, plan: Plan, op: Operation) -> None:
    tile, whole = op.operands[:2]
    target, copy = whole, None
    if op in plan.residents.dropped:
        target = buffers.subview(whole, Slice.of(op), plan.residents.dropped[op])
    source = Use(op, 0)
    if source in plan.usage.reading and not buffers.place_of(tile).is_same(buffers.place_of(target)):
        cause = plan.given[source].storage.cause or Cause(f"`{op.name}` moves data into place", op.location)
        copy = buffers.copy(tile, target, cause)
    _replace(buffers, op, whole, copy)


def _row_major(buffers: Buffers, plan: Plan, op: Operation) -> Value:
    """The source of a reshape that cannot be a view of it, in a new buffer."""
    source = op.operands[0]
    fresh = buffers.allocate_like(source, space_of(source.type))
    if Use(op, 0) in plan.usage.reading:
        buffers.copy(source, fresh, Cause(f"`{op.name}` needs contiguous data", op.location))
    return fresh


def _reshaped(buffers: Buffers, op: Operation, source: Value, type: Type) -> None:
    name = op.name.replace("tensor.", "memref.")
    view = buffers.rewriter.create(name, [source, *op.operands[1:]], [type], op.attributes).result
    buffers.made(view, buffers.place_of(source).reshaped_by(op))
    _replace(buffers, op, buffers.with_shape_of(view, op.result.type))


@_rule("tensor.expand_shape")
def _expand_shape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source = op.operands[0]
    _reshaped(buffers, op, source, expanded_type(as_memref(source.type), reassociation_of(op), op.result.shaped.shape))


@_rule("tensor.collapse_shape")
def _collapse_shape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source, groups = op.operands[0], reassociation_of(op)
    if not is_contiguous(as_memref(source.type), groups):
        source = _row_major(buffers, plan, op)
    _reshaped(buffers, op, source, collapsed_type(as_memref(source.type), groups))


@_rule("tensor.reshape")
def _reshape(buffers: Buffers, plan: Plan, op: Operation) -> None:
    source = op.operands[0]
    if isinstance(source.type, MemRefType) and not is_row_major(source.type):
        source = _row_major(buffers, plan, op)
    _reshaped(buffers, op, source, buffer_type(op.result.type, space=space_of(source.type)))


@_rule("bufferization.to_tensor")
def _to_tensor(buffers: Buffers, plan: Plan, op: Operation) -> None:
    buffer = op.operands[0]
    if not op.find("restrict", UnitAttr):
        cause = Cause("without `restrict`, the buffer may change while the tensor is in use", op.location)
        buffer = buffers.duplicate(buffer, cause, space_of(buffer.type))
    _replace(buffers, op, buffer)


@_rule("bufferization.to_buffer")
def _to_buffer(buffers: Buffers, plan: Plan, op: Operation) -> None:
    _replace(buffers, op, buffers.conform(op.operands[0], op.result.type, "`bufferization.to_buffer`"))
