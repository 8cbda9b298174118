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
    UnitAttr,
)
from payload_ir.core.ir import Operation, Value
from payload_ir.core.types import I1
from payload_ir.support.errors import Error
from transform_script.language import tree as t
from transform_script.language.upstream.named import entry_arguments, suppresses
from transform_script.language.upstream.translator import (
    Plain,
    Translator,
    Unsupported,
    flag,
    holds_values,
    is_list,
    number,
    string,
    translates,
)
from transform_script.steps.fragments import attribute_spelled

_KINDS = ("structured", "tileable", "loop")


@translates("sequence", becomes="its statements; with `failures(suppress)`, each in a `first_of`")
def _sequence(out: Translator, op: Operation) -> None:
    """An op whose failure is suppressed is undone, with all that it had done by then, and its results are empty."""
    out.inline_region(op, op.body, op.operands or entry_arguments(out, op.body), suppresses(op))


@translates("alternatives", becomes="`first_of`", consumes="scope")
def _alternatives(out: Translator, op: Operation) -> None:
    """The scope may be any op, since a refused branch is undone and not run on a copy."""
    scope: Sequence[Plain] = op.operands or [out.call("module")]
    out.add(
        t.FirstOf(tuple(out.nested(partial(out.inline_region, op, region.blocks[0], scope)) for region in op.regions))
    )


@translates("foreach", becomes="`for`")
def _foreach(out: Translator, op: Operation) -> None:
    if not op.operands:
        raise Error("`transform.foreach` needs a handle", op.location)
    out.bind_each(op, op.results, [[]] * len(op.results))
    is_simple = len(op.operands) == len(op.body.arguments) == 1 and not is_list(*op.operands)
    counter = out.name(op.body.arguments[0], "op") if is_simple else out.fresh("position")

    def body() -> None:
        if not is_simple:
            ends = t.Variable(counter), out.operator("+", t.Variable(counter), 1)
            out.bind_each(op, op.body.arguments, [out.operator("[:]", target, *ends) for target in op.operands])
        yielded = out.inline(op.body)
        out.bind_each(op, op.results, [out.operator("+", *pair) for pair in zip(op.results, yielded, strict=False)])

    count, *others = (out.call("len", target) for target in op.operands)
    for other in others:
        if flag(op, "with_zip_shortest"):
            count = out.call("min", count, other)
        else:
            reason = "the handles of this `transform.foreach` differ in length"
            out.add(t.Require(out.operator("==", count, other), reason=reason))
    items = out.expression(*op.operands) if is_simple else out.call("range", 0, count)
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
        out.call("walk", op.operand("target")),
        *([] if names is None else [names[0] if len(names) == 1 else names]),
        kind=None if interface is None else _KINDS[interface],
        attributes=[name if isinstance(item, UnitAttr) else f"{name} = {item}" for name, item in entries] or None,
        result_type=str(op.attributes.get("filter_result_type", "")) or None,
        operand_types=list(map(str, operand_types.items)) if operand_types else None,
    )
    out.bind_ops(op.result, found, names[0].rpartition(".")[2] if names else "matched")


@translates("cast", becomes="another name, with a `require` for a type such as `!transform.op<...>`")
def _cast(out: Translator, op: Operation) -> None:
    out.bind_ops(op.result, op.operand("target"), out.name(op.operand("target")))


@translates("select", becomes="`select`")
def _select(out: Translator, op: Operation) -> None:
    out.bind(op.results, out.call("select", op.operand("target"), string(op, "op_name") or ""), ["selected"])


@translates("split_handle", becomes="`split_handle`")
def _split_handle(out: Translator, op: Operation) -> None:
    parts = out.call(
        "split_handle",
        op.operand("target"),
        len(op.results),
        overflow=number(op, "overflow_result"),
        allow_empty=None if flag(op, "pass_through_empty_handle", True) else False,
        allow_fewer=None if flag(op, "fail_on_payload_too_small", True) else True,
    )
    out.bind(op.results, out.operator("[]", parts, 0) if len(op.results) == 1 else parts)


@translates("merge_handles", becomes="`+`")
def _merge_handles(out: Translator, op: Operation) -> None:
    """A handle never holds an op twice, as if `deduplicate` were always given. That flag is refused for other lists."""
    if flag(op, "deduplicate") and is_list(op.result):
        raise Unsupported("`deduplicate` on params or values", op.location, "leave it out")
    out.bind(op.results, out.operator("+", *op.operands) if len(op.operands) > 1 else [*op.operands, []][0], ["merged"])


@translates("replicate", becomes="`repeat` and `+`")
def _replicate(out: Translator, op: Operation) -> None:
    """A handle never holds an op twice, so only params and values repeat."""
    out.bind_each(op, op.results, [[]] * len(op.results))
    longer = [out.operator("+", *pair) for pair in zip(op.results, op.group("handles"), strict=False)]
    out.add(t.Repeat(out.call("len", op.operand("pattern")), out.nested(lambda: out.bind_each(op, op.results, longer))))


@translates("verify", becomes="nothing")
def _verify(out: Translator, op: Operation) -> None:
    """The payload is verified after every schedule."""


@translates("get_parent_op", becomes="`parent`")
def _parent(out: Translator, op: Operation) -> None:
    """A handle never holds an op twice, as if `deduplicate` were always given."""
    flags = {"isolated": flag(op, "isolated_from_above"), "allow_empty": flag(op, "allow_empty_results")}
    named: dict[str, Plain | None] = {name: value or None for name, value in flags.items()}
    found = out.call(
        "parent", op.operand("target"), name=string(op, "op_name"), level=number(op, "nth_parent"), **named
    )
    out.bind_ops(op.result, found, "parent")


@translates("get_producer_of_operand", becomes="`producer(direct=true)`")
def _producer(out: Translator, op: Operation) -> None:
    found = out.call("producer", op.operand("target"), operand=number(op, "operand_number"), direct=True)
    out.bind_ops(op.result, found, "producer")


@translates("get_consumers_of_result", becomes="`consumers`")
def _consumers(out: Translator, op: Operation) -> None:
    """They come in program order. The target may hold several ops."""
    out.bind_ops(
        op.result, out.call("consumers", op.operand("target"), result=number(op, "result_number")), "consumers"
    )


@translates("param.constant", becomes="a list of one value")
def _constant(out: Translator, op: Operation) -> None:
    """An integer loses its width. Any other attribute becomes its text, which `annotate` reads back."""
    item = op.attribute("value", Attribute)
    is_word = isinstance(item, StringAttr) and attribute_spelled(item.value) is None  # which needs no quotes
    plain = item.value if isinstance(item, IntegerAttr) or (isinstance(item, StringAttr) and is_word) else str(item)
    out.bind(op.results, [bool(plain) if isinstance(item, IntegerAttr) and item.type == I1 else plain], ["constant"])


@translates("num_associations", becomes="`len`")
def _count(out: Translator, op: Operation) -> None:
    out.bind(op.results, [out.call("len", op.operand("target"))], ["count"])


@translates("annotate", becomes="`annotate`")
def _annotate(out: Translator, op: Operation) -> None:
    """A name that is one of the op's own attributes is refused, since it could change the results."""
    values = [_with_width(param) for param in op.group("param")]
    out.run("annotate", op.operand("target"), string(op, "name") or "", *values, parse=bool(values) or None)


def _with_width(param: Value) -> Plain:
    constant = param.defined_by("transform.param.constant")
    return str(constant.attributes["value"]) if constant else param


@translates("print", becomes="`print`")
def _print(out: Translator, op: Operation) -> None:
    """It prints to standard error, since standard output is for the result."""
    out.run("print", *op.operands, title=string(op, "name"))


@translates("debug.emit_remark_at", becomes="`remark`")
def _remark(out: Translator, op: Operation) -> None:
    target = op.operand("target")
    place: Plain = out.call("defining_op", target, allow_arguments=True) if holds_values(target) else target
    out.run("remark", place, string(op, "message") or "")


@translates("debug.emit_param_as_remark", becomes="`remark`")
def _param_remark(out: Translator, op: Operation) -> None:
    anchor = next(iter(op.group("anchor")), None)
    out.run("remark", target=anchor, message=string(op, "message"), value=op.operand("param"))
