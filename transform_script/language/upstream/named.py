"""Named sequences: the entry, those that others call, and those of a library. Each but the entry becomes a `def`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from payload_ir.core.attributes import SymbolRefAttr
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.symbols import lookup, name_of
from payload_ir.interfaces.arguments import function_type
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.translator import (
    Plain,
    Translator,
    holds_values,
    is_list,
    number,
    required_name,
    translates,
)
from transform_script.steps import all_steps

NAMED_SEQUENCE = "transform.named_sequence"
_SUPPRESS = 2


def suppresses(op: Operation) -> bool:
    return number(op, "failure_propagation_mode") == _SUPPRESS


def has_body(sequence: Operation) -> bool:
    return bool(sequence.regions[0].blocks)


def entry_arguments(out: Translator, block: Block) -> list[Plain]:
    """The payload, then a `param` for each further argument: a number, or the name of the ops to match."""
    return [out.call("module"), *(_from_param(out, argument) for argument in block.arguments[1:])]


def _from_param(out: Translator, argument: Value) -> Plain:
    name = out.fresh(argument.name or f"arg{argument.position}")
    default, given = required_name(argument), t.Variable(name, location=out.location)
    is_number = is_list(argument) and not holds_values(argument)
    out.add(t.Param(name, out.expression(default or "")))
    if default is None:
        example = "4" if is_number else """'"linalg.matmul"'"""
        reason = f"the entry's argument `%{name}` needs a value, such as `--set {name}={example}`"
        out.require(out.operator("!=", given, ""), reason)
    if is_number:
        return [given]
    ops = out.call("select", out.call("walk"), given)
    return out.call("results", ops) if holds_values(argument) else ops


def translate_entry(out: Translator, entry: Operation) -> None:
    if entry.name != NAMED_SEQUENCE:
        out.operation(entry)
        return
    if not has_body(entry) or not entry.body.arguments:
        raise Error("the script's entry needs a body, and at least one argument: the payload", entry.location)
    out.location = entry.location
    for argument, given in zip(entry.body.arguments, entry_arguments(out, entry.body), strict=True):
        out.bind([argument], given, ["given" if argument.position else "root"])
    out.inline(entry.body)


def _library_name(sequence: Operation) -> str:
    """Its own, unless that would hide a step."""
    name = re.sub(r"\W|^(?=\d)", "_", name_of(sequence) or "", flags=re.ASCII)
    return f"run_{name}" if not name or name in all_steps() or t.is_reserved(name) else name


def translate_library(out: Translator, ops: Sequence[Operation]) -> None:
    sequences = [op for op in ops if op.name == NAMED_SEQUENCE and has_body(op)]
    out.defined.update({(sequence, False): _library_name(sequence) for sequence in sequences})
    for sequence in sequences:
        _define(out, sequence, _library_name(sequence), suppress=False)


def find_sequence(op: Operation, symbol: SymbolRefAttr) -> Operation:
    found = lookup(op, symbol.name)
    for name in symbol.nested:
        found = found and lookup(found, name)
    if found is None or found.name != NAMED_SEQUENCE:
        raise Error(f"there is no named sequence `{symbol}`", op.location, help="define or declare it in this file")
    return found


def call_sequence(
    out: Translator, op: Operation, callee: Operation, arguments: Sequence[Plain], suppress: bool = False
) -> t.Call:
    """It gives its one result, or a list of several."""
    symbol = f"@{name_of(callee)}"
    if len(arguments) != len(function_type(callee).inputs):
        raise Error(f"`{symbol}` has other arguments or results", op.location)
    if not has_body(callee):
        if _library_name(callee) not in out.included:
            raise Error(f"`{symbol}` has no body", op.location, help="name the file that has it with `--library`")
        return out.call(_library_name(callee), *arguments)
    if (callee, suppress) not in out.defined:
        out.defined[callee, suppress] = ""
        name = out.fresh(f"{'try' if suppress else 'run'}_{name_of(callee)}")  # so as to hide no step
        _define(out, callee, name, suppress)
        out.defined[callee, suppress] = name
    if not out.defined[callee, suppress]:
        raise Error(f"`{symbol}` includes itself", op.location, help="use `transform.foreach` to repeat")
    return out.call(out.defined[callee, suppress], *arguments)


def _define(out: Translator, sequence: Operation, name: str, suppress: bool) -> None:
    def body() -> None:
        if yielded := out.inline(sequence.body, suppress):
            value = out.expression(yielded[0] if len(yielded) == 1 else yielded)
            out.add(t.Return(value, uses=(out.uses(sequence.body.terminator),)))

    parameters = tuple((out.name(argument), None) for argument in sequence.body.arguments)
    out.definitions.append(t.Def(name, parameters, out.nested(body), location=sequence.location))


@translates("include", becomes="a call of a `def`, which its `named_sequence` becomes")
def _include(out: Translator, op: Operation) -> None:
    """With `failures(suppress)`, a sequence from a library is undone whole if any of it fails."""
    callee = find_sequence(op, op.attribute("target", SymbolRefAttr))
    if len(op.results) != len(function_type(callee).results):
        raise Error(f"`@{name_of(callee)}` has other arguments or results", op.location)

    def call() -> None:
        out.bind(op.results, call_sequence(out, op, callee, op.operands, suppresses(op)))

    if suppresses(op) and not has_body(callee):
        out.add(out.attempt(out.nested(call), op.results))
    else:
        call()
