"""Changing how a private function is called, and all its calls with it."""

from __future__ import annotations

from collections.abc import Sequence

from payload_ir.analysis.call_graph import CallGraph, returns_of
from payload_ir.core.attributes import ArrayAttr, Attribute, DenseArrayAttr, DictionaryAttr, TypeAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.symbols import is_private, name_of
from payload_ir.core.types import FunctionType
from payload_ir.interfaces.arguments import APART_FROM, PAIR_MARKS, function_type, marks_at
from payload_ir.support.errors import Refusal


def reorder(
    rewriter: Rewriter, function: Operation, arguments: Sequence[int] | None, results: Sequence[int] | None
) -> None:
    """Each list has the old position for each new one."""
    calls, type = _calls_to(function), function_type(function)
    for noun, order, count in (("arguments", arguments, len(type.inputs)), ("results", results, len(type.results))):
        if order is not None and sorted(order) != list(range(count)):
            message = f"`@{name_of(function)}` has {count} {noun}, and {list(order)} is not an order of them"
            raise Refusal(message, function.location, help="list each position once, counting from 0")
    if arguments is not None:
        _select_arguments(rewriter, function, calls, arguments)
    if results is not None:
        for end in returns_of(function):
            rewriter.set_operands(end, [end.operands[old] for old in results])
        for call in calls:
            _select_values(rewriter, call, results)
        _select_marks(rewriter, [function, *calls], "res_attrs", results)
        reordered = FunctionType(function_type(function).inputs, tuple(type.results[old] for old in results))
        rewriter.set_attribute(function, "function_type", TypeAttr(reordered))


def merge_arguments(rewriter: Rewriter, function: Operation) -> None:
    """Keep the first of those that every call gives one value."""
    calls, first = _calls_to(function), dict[tuple[Value, ...], Value]()
    if not calls:
        raise Refusal(f"nothing calls `@{name_of(function)}`, so no arguments are known to be equal", function.location)
    for argument in function.body.arguments:
        given = tuple(call.operands[argument.position] for call in calls)
        if marks_at(function, argument.position).keys() - {APART_FROM} and given in first:
            continue  # it may be copied on entry, or promised to stay as it is
        kept = first.setdefault(given, argument)
        if marks_at(function, kept.position).keys() <= {APART_FROM}:
            rewriter.replace_uses(argument, kept)
    positions = [value.position for value in function.body.arguments if value.uses or value in first.values()]
    if len(positions) == len(function.body.arguments):
        raise Refusal(f"no two arguments of `@{name_of(function)}` are the same in every call", function.location)
    _select_arguments(rewriter, function, calls, positions)


def _calls_to(function: Operation) -> list[Operation]:
    if not function.has(Trait.FUNCTION):
        raise Refusal(f"`{function.name}` is not a function", function.location)
    graph = CallGraph([function, *function.ancestors()][-1])
    if not is_private(function) or not function.regions[0].blocks or function in graph.passed_around:
        message = f"code that the payload does not show relies on how `@{name_of(function)}` is called"
        raise Refusal(message, function.location, help="name a `private` function with a body and only direct calls")
    return graph.calls_to[function]


def _select_arguments(
    rewriter: Rewriter, function: Operation, calls: Sequence[Operation], positions: Sequence[int]
) -> None:
    for call in calls:
        rewriter.set_operands(call, [call.operands[old] for old in positions])
    _select_values(rewriter, function.body, positions)
    _select_marks(rewriter, [function, *calls], "arg_attrs", positions)
    type = FunctionType(tuple(value.type for value in function.body.arguments), function_type(function).results)
    rewriter.set_attribute(function, "function_type", TypeAttr(type))


def _select_values(rewriter: Rewriter, owner: Operation | Block, positions: Sequence[int]) -> None:
    olds = owner.arguments if isinstance(owner, Block) else owner.results
    for old in [olds[position] for position in positions]:
        new = (
            rewriter.add_argument(owner, old.type) if isinstance(owner, Block) else rewriter.add_result(owner, old.type)
        )
        new.name = old.name
        rewriter.replace_uses(old, new)
    rewriter.erase_values(olds)


def _select_marks(rewriter: Rewriter, ops: Sequence[Operation], name: str, positions: Sequence[int]) -> None:
    def renumbered(marks: Attribute) -> Attribute:
        entries = dict(marks.entries) if isinstance(marks, DictionaryAttr) else {}
        for mark in PAIR_MARKS:
            if isinstance(others := entries.get(mark), DenseArrayAttr):
                entries[mark] = DenseArrayAttr(tuple(new for new, old in enumerate(positions) if old in others.values))
        return DictionaryAttr(tuple(entries.items()))

    for op in ops:
        if (listed := op.find(name, ArrayAttr)) is not None:
            rewriter.set_attribute(op, name, ArrayAttr(tuple(renumbered(listed.items[old]) for old in positions)))
