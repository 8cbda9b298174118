"""The transform ops that order other ops, find handles, or show them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from payload_ir.core.attributes import (
    ArrayAttr,
    Attribute,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
)
from payload_ir.core.ir import Block, Operation, Value
from payload_ir.core.symbols import lookup
from payload_ir.core.types import I1, DialectType
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.translator import (
    Plain,
    Translator,
    flag,
    number,
    string,
    translates,
    unsupported,
)

_SUPPRESS = 2
_KINDS = ("structured", "tileable", "loop")


def is_param(value: Value) -> bool:
    return isinstance(value.type, DialectType) and "param" in value.type.name


def _pass(out: Translator, op: Operation, values: Sequence[Value], given: Sequence[Plain]) -> None:
    if len(values) != len(given):
        raise Error(f"`{op.name}` passes {len(given)} handles where {len(values)} are expected", op.location)
    for value, plain in zip(values, given, strict=True):
        out.bind([value], plain)


def _body(out: Translator, op: Operation, block: Block, given: Sequence[Plain], suppress: bool = False) -> None:
    _pass(out, op, block.arguments, given)
    yielded = out.inline(block, suppress)
    out.add_all(out.nested(partial(_pass, out, op, op.results, yielded)), out.uses(block.terminator))


@translates("sequence", becomes="its statements; with `failures(suppress)`, each in a `first_of`")
def _sequence(out: Translator, op: Operation) -> None:
    """An op whose failure is suppressed is undone, with all that it had done by then, and its results are empty."""
    _body(out, op, op.body, op.operands or [out.call("module")], number(op, "failure_propagation_mode") == _SUPPRESS)


@translates("alternatives", becomes="`first_of`", consumes="scope")
def _alternatives(out: Translator, op: Operation) -> None:
    """The scope may be any op, since a refused branch is undone and not run on a copy."""
    scope: Sequence[Plain] = op.operands or [out.call("module")]
    out.add(t.FirstOf(tuple(out.nested(partial(_body, out, op, region.blocks[0], scope)) for region in op.regions)))


@translates("include", becomes="a call of a `def`, which its `named_sequence` becomes")
def _include(out: Translator, op: Operation) -> None:
    symbol = op.attribute("target", SymbolRefAttr)
    callee = lookup(op, symbol.name)
    for name in symbol.nested:
        callee = callee and lookup(callee, name)
    if callee is None or callee.name != "transform.named_sequence" or not callee.regions[0].blocks:
        raise Error(f"there is no named sequence `{symbol}` with a body", op.location, help="define it in this file")
    if len(op.operands) != len(callee.body.arguments) or len(op.results) != len(callee.body.terminator.operands):
        raise Error(f"`{symbol}` has other arguments or results", op.location)
    suppress = number(op, "failure_propagation_mode") == _SUPPRESS
    if (callee, suppress) not in out.defined:
        out.defined[callee, suppress] = ""
        out.defined[callee, suppress] = _define(out, callee, suppress)
    if not out.defined[callee, suppress]:
        raise Error(f"`{symbol}` includes itself", op.location, help="use `transform.foreach` to repeat")
    out.bind(op.results, out.call(out.defined[callee, suppress], *op.operands))


def _define(out: Translator, callee: Operation, suppress: bool) -> str:
    def body() -> None:
        if yielded := out.inline(callee.body, suppress):
            value = out.expression(yielded[0] if len(yielded) == 1 else yielded)
            out.add(t.Return(value, uses=(out.uses(callee.body.terminator),)))

    name = out.fresh(f"{'try' if suppress else 'run'}_{string(callee, 'sym_name')}")  # so as to hide no step
    parameters = tuple((out.name(argument), None) for argument in callee.body.arguments)
    out.definitions.append(t.Def(name, parameters, out.nested(body), location=callee.location))
    return name


@translates("foreach", becomes="`for`")
def _foreach(out: Translator, op: Operation) -> None:
    if not op.operands:
        raise Error("`transform.foreach` needs a handle", op.location)
    _pass(out, op, op.results, [[]] * len(op.results))
    is_simple = len(op.operands) == len(op.body.arguments) == 1 and not is_param(op.operands[0])
    counter = out.name(op.body.arguments[0], "op") if is_simple else out.fresh("position")

    def body() -> None:
        if not is_simple:
            ends = t.Variable(counter), out.operator("+", t.Variable(counter), 1)
            _pass(out, op, op.body.arguments, [out.operator("[:]", target, *ends) for target in op.operands])
        yielded = out.inline(op.body)
        _pass(out, op, op.results, [out.operator("+", *pair) for pair in zip(op.results, yielded, strict=False)])

    count, *others = (out.call("len", target) for target in op.operands)
    for other in others:
        if flag(op, "with_zip_shortest"):
            count = out.call("min", count, other)
        else:
            reason = "the handles of this `transform.foreach` differ in length"
            out.add(t.Require(out.operator("==", count, other), reason=reason))
    items = out.expression(op.operands[0]) if is_simple else out.call("range", 0, count)
    out.add(t.For(counter, items, out.nested(body)))


@translates("structured.match", becomes="`select(walk(...))`")
def _match(out: Translator, op: Operation) -> None:
    """The target may hold several ops."""
    listed, attributes = op.find("ops", ArrayAttr), op.find("op_attrs", DictionaryAttr)
    names = [item.value for item in listed.items if isinstance(item, StringAttr)] if listed else None
    entries = attributes.entries if attributes else ()
    interface, operand_types = number(op, "interface"), op.find("filter_operand_types", ArrayAttr)
    found = out.call(
        "select",
        out.call("walk", op.operands[0]),
        *([] if names is None else [names[0] if len(names) == 1 else names]),
        kind=None if interface is None else _KINDS[interface],
        attributes=[name if isinstance(item, UnitAttr) else f"{name} = {item}" for name, item in entries] or None,
        result_type=str(op.attributes.get("filter_result_type", "")) or None,
        operand_types=list(map(str, operand_types.items)) if operand_types else None,
    )
    _check_type(out, op.result, found, names[0].rpartition(".")[2] if names else "matched")


def _check_type(out: Translator, result: Value, plain: Plain, hint: str) -> None:
    """Bind a result. As upstream does, test its type even if nothing uses it."""
    if not (isinstance(result.type, DialectType) and result.type.name == "transform.op"):
        out.bind([result], plain, [hint])
        return
    name = (result.type.body or "").strip('" ')
    out.add(t.Run(out.expression(plain), (out.name(result, hint),)))
    is_met = out.operator("==", out.call("len", out.call("select", result, name)), out.call("len", result))
    out.add(t.Require(is_met, reason=f"this handle's type says `{name}`, but it holds another op", is_definite=True))


@translates("cast", becomes="another name, with a `require` for a type such as `!transform.op<...>`")
def _cast(out: Translator, op: Operation) -> None:
    _check_type(out, op.result, op.operands[0], out.name(op.operands[0]))


@translates("select", becomes="`select`")
def _select(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("select", op.operands[0], string(op, "op_name") or ""), ["selected"])


@translates("split_handle", becomes="`split_handle`")
def _split_handle(out: Translator, op: Operation) -> None:
    parts = out.call(
        "split_handle",
        op.operands[0],
        len(op.results),
        overflow=number(op, "overflow_result"),
        allow_empty=None if flag(op, "pass_through_empty_handle", True) else False,
        allow_fewer=None if flag(op, "fail_on_payload_too_small", True) else True,
    )
    out.bind(op.results, out.operator("[]", parts, 0) if len(op.results) == 1 else parts)


@translates("merge_handles", becomes="`+`")
def _merge_handles(out: Translator, op: Operation) -> None:
    """A handle never holds an op twice, as if `deduplicate` were always given. That flag is refused for params."""
    if flag(op, "deduplicate") and is_param(op.result):
        raise unsupported("`deduplicate` on params", op.location)
    out.bind(op.results, out.operator("+", *op.operands) if len(op.operands) > 1 else [*op.operands, []][0], ["merged"])


@translates("get_parent_op", becomes="`parent`")
def _parent(out: Translator, op: Operation) -> None:
    """A handle never holds an op twice, as if `deduplicate` were always given."""
    flags = {"isolated": flag(op, "isolated_from_above"), "allow_empty": flag(op, "allow_empty_results")}
    named: dict[str, Plain | None] = {name: value or None for name, value in flags.items()}
    found = out.call("parent", op.operands[0], name=string(op, "op_name"), level=number(op, "nth_parent"), **named)
    _check_type(out, op.result, found, "parent")


@translates("get_producer_of_operand", becomes="`producer(direct=true)`")
def _producer(out: Translator, op: Operation) -> None:
    found = out.call("producer", op.operands[0], operand=number(op, "operand_number"), direct=True)
    _check_type(out, op.result, found, "producer")


@translates("get_consumers_of_result", becomes="`consumers`")
def _consumers(out: Translator, op: Operation) -> None:
    """They come in program order. The target may hold several ops."""
    _check_type(out, op.result, out.call("consumers", op.operands[0], result=number(op, "result_number")), "consumers")


@translates("param.constant", becomes="a list of one value")
def _constant(out: Translator, op: Operation) -> None:
    """An integer loses its width, and an attribute that is neither an integer nor a string becomes its text."""
    item = op.attribute("value", Attribute)
    plain = item.value if isinstance(item, IntegerAttr | StringAttr) else str(item)
    out.bind(op.results, [bool(plain) if isinstance(item, IntegerAttr) and item.type == I1 else plain], ["constant"])


@translates("num_associations", becomes="`len`")
def _count(out: Translator, op: Operation) -> None:
    out.bind(op.results, [out.call("len", op.operands[0])], ["count"])


@translates("annotate", becomes="`annotate`")
def _annotate(out: Translator, op: Operation) -> None:
    """A name that is one of the op's own attributes is refused, since it could change the results."""
    out.run("annotate", op.operands[0], string(op, "name") or "", *op.operands[1:])


@translates("print", becomes="`print`")
def _print(out: Translator, op: Operation) -> None:
    """It prints to standard error, since standard output is for the result."""
    out.run("print", *op.operands, title=string(op, "name"))


@translates("debug.emit_remark_at", becomes="`remark`")
def _remark(out: Translator, op: Operation) -> None:
    out.run("remark", op.operands[0], string(op, "message") or "")


@translates("debug.emit_param_as_remark", becomes="`remark`")
def _param_remark(out: Translator, op: Operation) -> None:
    anchor = next(iter(op.group("anchor")), None)
    out.run("remark", target=anchor, message=string(op, "message"), value=op.operands[0])
