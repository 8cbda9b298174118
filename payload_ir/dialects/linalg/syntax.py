"""The custom forms of structured ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from payload_ir.core.attributes import ArrayAttr, Attribute, DialectAttr, DictionaryAttr, StringAttr
from payload_ir.core.definition import DEFINITIONS, UNKNOWN_OP
from payload_ir.core.ir import Block, Operation, Region, Value
from payload_ir.core.types import TensorType, element_of
from payload_ir.dialects.declare import INTEGERS
from payload_ir.support.errors import Location
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import attribute_text, dictionary_text, result_types_text, types_text

CACHED_MAPS = "linalg.memoized_indexing_maps"
"""Upstream's generic form shows this cache. It would go stale here, so it is never read or written back."""

_GENERIC_PROPERTIES = ("indexing_maps", "iterator_types", "doc", "library_call")
_ITERATOR = "linalg.iterator_type"


class Form(NamedTuple):
    read: Callable[[Parser, State], None]
    write: Callable[[Printer, Operation], None]


def _read_operands(parser: Parser, state: State) -> None:
    if parser.accept("<"):
        state.attributes.update(parser.dictionary())
        parser.expect(">")
    parser.attr_dict(state)
    for keyword, group in zip(("ins", "outs"), state.definition.operands, strict=True):
        state.operands[group.name], state.types[group.name] = [], []
        if parser.accept(keyword):
            parser.expect("(")
            state.operands[group.name] = parser.refs()
            parser.expect(":")
            state.types[group.name] = parser.types()
            parser.expect(")")


def _typed_names(printer: Printer, values: Sequence[Value]) -> str:
    return f"{printer.names(values)} : {types_text(value.type for value in values)}"


def _write_operands(printer: Printer, op: Operation) -> None:
    for keyword, group in zip(("ins", "outs"), op.definition.operands, strict=True):
        if values := op.group(group.name):
            printer.write(f" {keyword}({_typed_names(printer, values)})")


def _read_results(parser: Parser, state: State) -> None:
    if parser.accept("->"):
        state.types["result_tensors"] = parser.result_types()


def _write_results(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.write(f" -> {result_types_text(result.type for result in op.results)}")


def _read_generic(parser: Parser, state: State) -> None:
    start, traits = parser.position, parser.attribute()
    if not isinstance(traits, DictionaryAttr):
        raise parser.error("expected a dictionary with `indexing_maps` and `iterator_types`", start)
    state.attributes.update(traits.entries)
    if isinstance(kinds := state.attributes.get("iterator_types"), ArrayAttr):
        items = (DialectAttr(_ITERATOR, kind.value) if isinstance(kind, StringAttr) else kind for kind in kinds.items)
        state.attributes["iterator_types"] = ArrayAttr(tuple(items))
    _read_operands(parser, state)
    if parser.accept("attrs"):
        parser.expect("=")
        state.attributes.update(parser.dictionary())
    state.regions["region"] = [parser.region((), state)]
    _read_results(parser, state)


def _write_generic(printer: Printer, op: Operation) -> None:
    traits = {name: op.attributes[name] for name in _GENERIC_PROPERTIES if name in op.attributes}
    kinds = op.attribute("iterator_types", ArrayAttr).items
    traits["iterator_types"] = ArrayAttr(tuple(StringAttr(k.body or "") for k in kinds if isinstance(k, DialectAttr)))
    printer.write(f" {dictionary_text(traits)}")
    _write_operands(printer, op)
    if len(op.attributes) > len(traits) + 1:  # the segment sizes are not shown
        printer.write(" attrs =")
        printer.attr_dict(op, _GENERIC_PROPERTIES)
    printer.region(op.regions[0])
    _write_results(printer, op)


GENERIC = Form(_read_generic, _write_generic)


def named_form(*leading: str) -> Form:
    """The properties in `leading` are written `name = value` after the op's name."""

    def read(parser: Parser, state: State) -> None:
        for name in leading:
            if parser.accept(name):
                parser.expect("=")
                state.attributes[name] = parser.attribute()
        _read_operands(parser, state)
        parser.attr_dict(state)
        state.attributes.pop(CACHED_MAPS, None)
        _read_results(parser, state)

    def write(printer: Printer, op: Operation) -> None:
        for name in leading:
            if name in op.attributes:
                printer.write(f" {name} = {attribute_text(op.attributes[name])}")
        printer.attr_dict(op, (*leading, CACHED_MAPS))
        _write_operands(printer, op)
        _write_results(printer, op)

    return Form(read, write)


def implied_results_form(listed: str | None = None, has_body: bool = False) -> Form:
    """For ops that do not write their result types. `listed` is a list of integers that follows the operands."""

    def read(parser: Parser, state: State) -> None:
        short = _read_short_body(parser) if has_body and parser.at("{") else None
        _read_operands(parser, state)
        inits = state.types[state.definition.operands[1].name]
        state.types["result"] = [type for type in inits if isinstance(type, TensorType)]
        if listed:
            parser.expect(listed, "=")
            state.attributes[listed] = INTEGERS.spelling.read(parser)
        parser.attr_dict(state)
        if has_body:
            body = _expand(short, state) if short else parser.region(parser.listed("(", parser.argument, ")"), state)
            state.regions[state.definition.regions[0].name] = [body]

    def write(printer: Printer, op: Operation) -> None:
        _write_operands(printer, op)
        if listed:
            printer.write(f" {listed} = {list(op.integers(listed))}")
        printer.attr_dict(op, [listed] if listed else [])
        if has_body:
            printer.write(f" ({printer.arguments(op.body.arguments)})")
            printer.region(op.regions[0], arguments=False)

    return Form(read, write)


class _ShortBody(NamedTuple):
    """`{ arith.addf }`: a body of one op."""

    name: str
    attributes: dict[str, Attribute]
    location: Location


def _read_short_body(parser: Parser) -> _ShortBody:
    parser.expect("{")
    location, name = parser.location, parser.word("an op")
    attributes = parser.dictionary() if parser.at("{") else {}
    parser.expect("}")
    defaults = {each.name: each.default for each in DEFINITIONS.get(name, UNKNOWN_OP).properties}
    return _ShortBody(name, {key: value for key, value in attributes.items() if value != defaults.get(key)}, location)


def _expand(short: _ShortBody, state: State) -> Region:
    """A reduction passes its running value first; a map does not pass its init."""
    block = Block(element_of(type) for group in state.definition.operands for type in state.types[group.name])
    elements, last = block.arguments[:-1], block.arguments[-1:]
    operands = (*last, *elements) if state.definition.name == "linalg.reduce" else elements
    op = Operation(short.name, operands, [value.type for value in last], short.attributes, location=short.location)
    block.link(op)
    block.link(Operation("linalg.yield", op.results, location=short.location))
    return Region([block])
