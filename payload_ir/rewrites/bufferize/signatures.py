"""The buffer types of functions' arguments and results."""

from __future__ import annotations

from collections.abc import Collection

from attrs import evolve

from payload_ir.analysis.call_graph import returns_of
from payload_ir.analysis.origins import written_arguments
from payload_ir.core.attributes import FALSE, UNIT, AffineMapAttr, ArrayAttr, DictionaryAttr, TypeAttr
from payload_ir.core.ir import Operation, Use, Value
from payload_ir.core.types import MemRefType, Type, is_tensor
from payload_ir.interfaces.arguments import COPY_ON_ENTRY, function_type
from payload_ir.interfaces.buffer_types import only_loosens
from payload_ir.rewrites.bufferize.bufferizable import Role
from payload_ir.rewrites.bufferize.buffers import Buffers, buffer_type
from payload_ir.rewrites.bufferize.summaries import argument_attributes, declared_role, is_external
from payload_ir.rewrites.bufferize.tensor_ops import common_type

_LAYOUT = "bufferization.buffer_layout"


def writable_arguments(function: Operation) -> list[int]:
    return [
        position
        for position, attributes in enumerate(argument_attributes(function))
        if attributes.get("bufferization.writable") != FALSE
        and declared_role(attributes) not in (Role.READ, Role.SHAPE)
    ]


def laid_out_arguments(function: Operation) -> set[int]:
    """The arguments that ask for a layout other than row-major."""
    layouts = (attributes.get(_LAYOUT) for attributes in argument_attributes(function))
    return {
        position
        for position, layout in enumerate(layouts)
        if layout is not None and not (isinstance(layout, AffineMapAttr) and layout.value.is_identity)
    }


def convert_arguments(
    buffers: Buffers, function: Operation, strided: Collection[int], written: Collection[int]
) -> None:
    rewriter, old = buffers.rewriter, function_type(function)
    inputs, listed = list(old.inputs), argument_attributes(function)
    laid_out = laid_out_arguments(function) if function is not buffers.options.entry else set()
    for position, attributes in enumerate(listed):
        if is_tensor(inputs[position]):
            is_free = position in strided and _LAYOUT not in attributes
            type = buffer_type(inputs[position], is_free)
            if position in laid_out and isinstance(type, MemRefType):
                type = evolve(type, layout=attributes[_LAYOUT])
            inputs[position] = type
            if not is_external(function):
                rewriter.set_type(function.body.arguments[position], type)
        if position in written:
            attributes[COPY_ON_ENTRY] = UNIT
    kept = [tuple(sorted(e for e in item.items() if not e[0].startswith("bufferization."))) for item in listed]
    rewriter.set_attribute(function, "arg_attrs", ArrayAttr(tuple(map(DictionaryAttr, kept))) if any(kept) else None)
    rewriter.set_attribute(function, "function_type", TypeAttr(evolve(old, inputs=tuple(inputs))))


def tensors_and_written_buffers(function: Operation) -> list[tuple[Value, Value]]:
    """Pairs of arguments. Once the tensor is a buffer too, it stays as it is only if the two are apart."""
    arguments = () if is_external(function) else function.body.arguments
    tensors = [argument for argument in arguments if is_tensor(argument.type)]
    written = written_arguments(function) if tensors else ()
    return [(tensor, arguments[position]) for tensor in tensors for position in written]


def declare_results(buffers: Buffers, function: Operation, strided: bool) -> None:
    """Fix the result types before the body has its buffers."""
    types = [buffer_type(type, strided) if is_tensor(type) else type for type in function_type(function).results]
    _set_results(buffers, function, types)


def convert_returns(buffers: Buffers, function: Operation, positions: Collection[int]) -> None:
    """Make each return agree with the declared results. Those still undeclared get the tightest type that all fit."""
    returns = returns_of(function)
    types = list(function_type(function).results)
    for position in positions:
        uses = [Use(op, position) for op in returns]
        values = [use.value for use in uses]
        if is_tensor(types[position]):
            tighter = [_before_loosening(value) for value in values]
            values = tighter if len({value.type for value in tighter}) == 1 else values
            types[position] = common_type(types[position], values)
        for use, value in zip(uses, values, strict=True):
            with buffers.rewriter.before(use.op):
                buffers.rewriter.set_operand(*use, buffers.conform(value, types[position], "the function's result"))
    _set_results(buffers, function, types)


def _set_results(buffers: Buffers, function: Operation, types: list[Type]) -> None:
    type = evolve(function_type(function), results=tuple(types))
    buffers.rewriter.set_attribute(function, "function_type", TypeAttr(type))


def _before_loosening(value: Value) -> Value:
    """The value without the casts that only forget what its type says."""
    while (cast := value.defined_by("memref.cast")) and only_loosens(cast.operand("source").type, value.type):
        value = cast.operand("source")
    return value
