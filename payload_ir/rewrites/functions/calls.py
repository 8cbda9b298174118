"""Putting a call in the place of values or of an op. That the function computes the same is the user's promise."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from payload_ir.analysis.call_graph import callee_of, returns_of
from payload_ir.analysis.origins import written_arguments
from payload_ir.builders.symbols import add_symbol, build_call
from payload_ir.builders.tensors import cast, empty_tensor
from payload_ir.core.attributes import UNIT, ArrayAttr, Attribute, DictionaryAttr, StringAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.dominance import dominates
from payload_ir.core.ir import Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import lookup, name_of
from payload_ir.core.types import FunctionType, MemRefType, TensorType, Type, is_memref, is_tensor
from payload_ir.interfaces.arguments import IN_PLACE, READ_ONLY, function_taking, function_type
from payload_ir.interfaces.buffer_types import fits, with_any_strides
from payload_ir.interfaces.structured import is_structured
from payload_ir.rewrites.functions.outline import check_stands_alone, updated_by
from payload_ir.support.errors import Note, Refusal


def insert_call(
    rewriter: Rewriter, function: Operation, inputs: Sequence[Value], outputs: Sequence[Value]
) -> Operation:
    """At the insertion point. Its results take the place of `outputs`, and sizes that a cast promises are checked."""
    type, name = function_type(function), name_of(function)
    for noun, values, types in (("takes", inputs, type.inputs), ("gives", outputs, type.results)):
        if len(values) != len(types):
            raise Refusal(f"`@{name}` {noun} {len(types)} values, not {len(values)}", function.location)
    if len(set(outputs)) != len(outputs):
        raise Refusal(f"two results of `@{name}` would take the place of one value", function.location)
    uses = [list(value.uses) for value in outputs]
    arguments = [_converted(rewriter, function, *pair) for pair in zip(inputs, type.inputs, strict=True)]
    call = build_call(rewriter, function, arguments)
    if not all(dominates(value, call) for value in inputs):
        raise Refusal("an argument of the call is not computed yet at this place", call.location, help="call it later")
    for result, old, its_uses in zip(call.results, outputs, uses, strict=True):
        new = _converted(rewriter, function, result, old.type)
        for use in its_uses:
            if not dominates(new, use.op):
                note = Note(use.op.location, "it is needed here")
                raise Refusal("a result of the call would come too late", call.location, [note], "call it earlier")
            rewriter.set_operand(use.op, use.position, new)
    return call


def _converted(rewriter: Rewriter, function: Operation, value: Value, type: Type) -> Value:
    have = value.type
    if isinstance(have, TensorType) and isinstance(type, TensorType) and have.rank == type.rank:
        agree = all(None in pair or pair[0] == pair[1] for pair in zip(have.shape, type.shape, strict=True))
        if agree and evolve(have, shape=type.shape) == type:
            return cast(rewriter, value, type)
    if isinstance(have, MemRefType) and isinstance(type, MemRefType) and have.rank == type.rank:
        agree = all(None in pair or pair[0] == pair[1] for pair in zip(have.shape, type.shape, strict=True))
        if agree and have.element == type.element and fits(have, type):
            return cast(rewriter, value, type)
    if have != type:
        remedy = "declare it with `?` for each size, stride and offset that varies"
        raise Refusal(f"a `{have}` cannot become a `{type}` for `@{name_of(function)}`", function.location, help=remedy)
    return value


def replace_by_call(rewriter: Rewriter, op: Operation, name: str) -> Operation:
    """Of a structured op or a call. If the payload has no such function, it is declared, for arrays of any size."""
    check_stands_alone(op, "replace")
    callee = callee_of(op)
    if callee is None and not is_structured(op):
        remedy = "name a linalg op, or `outline` this one and name the call"
        raise Refusal(f"`{op.name}` does not say what a function should be given", op.location, help=remedy)
    with rewriter.before(op):
        inputs, outputs = _arguments_of_call(rewriter, op, callee) if callee else _arguments_of(op)
        function = lookup(op, name) or _declare(rewriter, op, name, inputs, outputs)
        if not function.has(Trait.FUNCTION) or function.contains(op):
            raise Refusal(f"`@{name}` is not a function that this op could call", function.location)
        call = insert_call(rewriter, function, [*inputs, *outputs], op.results)
    rewriter.succeed(op, [call])
    rewriter.erase(op)
    return call


def _arguments_of(op: Operation) -> tuple[Sequence[Value], Sequence[Value]]:
    """What a structured op only reads, and what it updates."""
    captured = [value for value in op.captured() if value.op is None or not value.op.has(Trait.CONSTANT)]
    return [*op.operands[: len(op.operands) - len(op.destinations)], *captured], op.destinations


def _arguments_of_call(rewriter: Rewriter, call: Operation, callee: Operation) -> tuple[list[Value], list[Value]]:
    """A tensor result that goes on from no argument gets a blank one."""
    positions = sorted(written_arguments(callee))
    outputs = [call.operands[position] for position in positions]
    for result in call.results:
        if is_memref(result.type) or (is_tensor(result.type) and not isinstance(result.type, TensorType)):
            raise Refusal(f"a function without a body cannot return a `{result.type}`", call.location)
        if not is_tensor(result.type):
            continue
        position = _updated_argument(callee, result.position)
        if position is not None and position not in positions:
            positions.append(position)
            outputs.append(call.operands[position])
        elif result.shaped.is_static:
            outputs.append(empty_tensor(rewriter, result.shaped.static_shape, result.shaped.element))
        else:
            raise Refusal("nothing says how large a result of this call is", call.location, help="give it an `outs`")
    return [value for position, value in enumerate(call.operands) if position not in positions], outputs


def _updated_argument(function: Operation, result: int) -> int | None:
    ends = returns_of(function)
    value = ends[0].operands[result] if len(ends) == 1 else None
    while value is not None and value.op is not None:
        updated = updated_by(value.op)
        value = updated[value.position] if len(updated) == len(value.op.results) else None
    return value.position if value is not None and function_taking(value) is function else None


def _declare(
    rewriter: Rewriter, op: Operation, name: str, inputs: Sequence[Value], outputs: Sequence[Value]
) -> Operation:
    def marks(value: Value) -> DictionaryAttr:
        access = [("bufferization.access", StringAttr("read"))] if is_tensor(value.type) else []
        is_array = is_tensor(value.type) or is_memref(value.type)
        return DictionaryAttr((*access, (READ_ONLY, UNIT)) if is_array else ())

    type = FunctionType(*(tuple(_any_size(value.type) for value in side) for side in ([*inputs, *outputs], op.results)))
    listed = ArrayAttr((*map(marks, inputs), *[DictionaryAttr(())] * len(outputs)))
    attributes: dict[str, Attribute] = {"function_type": TypeAttr(type), "arg_attrs": listed}
    attributes |= {IN_PLACE: UNIT} if any(map(is_tensor, type.results)) else {}
    return add_symbol(rewriter, op, "func.func", name, attributes, regions=1)


def _any_size(type: Type) -> Type:
    if isinstance(type, MemRefType):
        return with_any_strides(evolve(type, shape=(None,) * type.rank))
    return evolve(type, shape=(None,) * type.rank) if isinstance(type, TensorType) else type
