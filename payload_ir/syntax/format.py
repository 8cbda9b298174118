"""Format strings: one line gives an op's custom form both ways. `dialects.declare` describes the language."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from payload_ir.core.attributes import UNIT, Attribute
from payload_ir.core.definition import Group, OpDefinition
from payload_ir.core.ir import Operation, Value, group_sizes, result_ranges
from payload_ir.core.types import FunctionType, Type
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer
from payload_ir.syntax.write_builtin import type_text

Reader = Callable[[Parser, State], None]
Writer = Callable[[Printer, Operation], None]

_TOKEN = re.compile(r"`[^`]*`|[\w$-]+|\S")


class Spelling(NamedTuple):
    """How a property is written after `$name`. `starts` tells whether it is there, if it opens an optional group."""

    read: Callable[[Parser], Attribute]
    text: Callable[[Attribute], str]
    starts: Callable[[Parser], bool] | None = None


class Directive(NamedTuple):
    """`custom<Name>(...)`. Each function also gets the names in the parentheses."""

    read: Callable[..., Any]
    write: Callable[..., None]


class Element(NamedTuple):
    read: Reader
    write: Writer
    starts: Callable[[Parser], bool] | None = None
    is_present: Callable[[Operation], bool] | None = None


def values_of(op: Operation, name: str) -> Sequence[Value]:
    """An operand or result group."""
    if (positions := result_ranges(op.definition, len(op.results)).get(name)) is not None:
        return op.results[positions.start : positions.stop]
    if name in ("operands", "results") and all(group.name != name for group in op.definition.operands):
        return op.operands if name == "operands" else op.results
    return op.group(name)


def _in_turn(elements: Sequence[Element]) -> tuple[Reader, Writer]:
    readers, writers = [element.read for element in elements], [element.write for element in elements]

    def read(parser: Parser, state: State) -> None:
        for reader in readers:
            reader(parser, state)

    def write(printer: Printer, op: Operation) -> None:
        for writer in writers:
            writer(printer, op)

    return read, write


class Format:
    def __init__(
        self, text: str, definition: OpDefinition, spellings: Mapping[str, Spelling], custom: Mapping[str, Directive]
    ) -> None:
        self.definition, self.spellings, self.custom = definition, spellings, custom
        self.tokens = _TOKEN.findall(text)[::-1]
        self.hidden = {name for name in re.findall(r"\$(\w+)", text) if name in spellings}
        self.read, self.write = _in_turn(self._sequence()[0])

    def _take(self, token: str) -> bool:
        return self.tokens[-1:] == [token] and bool(self.tokens.pop())

    def _sequence(self) -> tuple[list[Element], Element | None]:
        elements, anchor = [], None
        while self.tokens and not self._take(")"):
            elements.append(self._element())
            anchor = elements[-1] if self._take("^") else anchor
        return elements, anchor

    def _arguments(self) -> list[str]:
        """The names between parentheses, with `type(...)` around one dropped."""
        names: list[str] = []
        depth = 0
        while True:
            token = self.tokens.pop()
            depth += (token == "(") - (token == ")")
            if depth == 0:
                return names
            if token not in ("(", ")", ",", "type"):
                names.append(token.lstrip("$").strip("`"))

    def _element(self) -> Element:
        token = self.tokens.pop()
        if token[0] == "`":
            return _literal(token[1:-1])
        if token == "(":
            return self._optional()
        if token.startswith("attr-dict"):
            keyword = token != "attr-dict"
            return Element(lambda p, s: p.attr_dict(s, keyword), lambda p, op: p.attr_dict(op, self.hidden, keyword))
        if token == "type":
            return self._types(*self._arguments())
        if token == "functional-type":
            return self._functional(*self._arguments())
        if token == "custom":
            _, name, _ = (self.tokens.pop() for _ in range(3))
            directive, names = self.custom[name], self._arguments()
            return Element(lambda p, s: directive.read(p, s, *names), lambda p, op: directive.write(p, op, *names))
        name = token.lstrip("$")
        if name in self.spellings:
            return self._property(name)
        for groups, make in (
            (self.definition.operands, _operands),
            (self.definition.regions, _region),
            (self.definition.successors, _successor),
        ):
            for position, group in enumerate(groups):
                if group.name == name:
                    return make(group, position)
        raise AssertionError(f"{self.definition.name}: `{token}` in its format is unknown")

    def _optional(self) -> Element:
        elements, anchor = self._sequence()
        otherwise = self._sequence()[0] if self._take(":") and self._take("(") else []
        starts = next(element.starts for element in elements if element.starts)
        assert self._take("?") and anchor and anchor.is_present, f"{self.definition.name}: a bad optional group"
        is_present, given, absent = anchor.is_present, _in_turn(elements), _in_turn(otherwise)
        return Element(
            lambda p, s: (given if starts(p) else absent)[0](p, s),
            lambda p, op: (given if is_present(op) else absent)[1](p, op),
        )

    def _property(self, name: str) -> Element:
        spelling = self.spellings[name]

        def read(parser: Parser, state: State) -> None:
            state.attributes[name] = spelling.read(parser)

        def write(printer: Printer, op: Operation) -> None:
            if (attribute := op.find(name, Attribute)) not in (None, UNIT):
                printer.token(spelling.text(op.attribute(name, Attribute) if attribute else UNIT))

        return Element(read, write, spelling.starts, lambda op: name in op.attributes)

    def _groups(self, name: str) -> Sequence[Group]:
        operands, results = self.definition.operands, self.definition.results
        named = [group for group in (*operands, *results) if group.name == name]
        return named or (operands if name == "operands" else results)

    def _assign(self, parser: Parser, state: State, name: str, types: Sequence[Type]) -> None:
        groups = self._groups(name)
        sizes = [len(state.operands.get(g.name, ())) for g in groups]
        are_known = all(g.name in state.operands for g in groups) or 0 < sum(sizes) == len(types)
        sizes = sizes if are_known else group_sizes(groups, len(types))
        if sum(sizes) != len(types) or min(sizes, default=0) < 0:
            raise parser.error(f"`{self.definition.name}` has the wrong number of types for its {name}", state.position)
        rest = iter(types)
        state.types.update((g.name, [next(rest) for _ in range(size)]) for g, size in zip(groups, sizes, strict=True))

    def _types(self, name: str) -> Element:
        groups = self._groups(name)
        is_operand = all(group in self.definition.operands for group in groups)

        is_single = len(groups) == 1 and groups[0].arity != "*"

        def read(parser: Parser, state: State) -> None:
            if is_single:
                state.types[groups[0].name] = [parser.type()]
            elif not is_operand or any(state.operands.get(group.name) for group in groups):
                self._assign(parser, state, name, parser.types())

        def write(printer: Printer, op: Operation) -> None:
            printer.token(", ".join([type_text(value.type) for value in values_of(op, name)]))

        return Element(read, write, None, lambda op: bool(values_of(op, name)))

    def _functional(self, inputs: str, results: str) -> Element:
        def read(parser: Parser, state: State) -> None:
            type = parser.function_type()
            self._assign(parser, state, inputs, type.inputs)
            self._assign(parser, state, results, type.results)

        def write(printer: Printer, op: Operation) -> None:
            sides = (tuple(value.type for value in values_of(op, name)) for name in (inputs, results))
            printer.token(type_text(FunctionType(*sides)))

        return Element(read, write)


def _literal(text: str) -> Element:
    if not text.strip():
        return Element(lambda p, s: None, lambda p, op: p.write(text))
    is_word = text[-1].isalnum()
    return Element(
        lambda p, s: p.expect(text),
        lambda p, op: p.token(text),
        lambda p: p.peek_word() == text if is_word else p.at(text),
    )


def _operands(group: Group, _: int) -> Element:
    name, many, optional = group.name, group.arity == "*", group.arity == "?"

    def read(parser: Parser, state: State) -> None:
        state.operands[name] = parser.refs() if many else [parser.ref()] if parser.at("%") else []

    def write(printer: Printer, op: Operation) -> None:
        if values := op.group(name):
            printer.token(printer.names(values))

    def read_one(parser: Parser, state: State) -> None:
        state.operands[name] = [parser.ref()]

    def write_one(printer: Printer, op: Operation) -> None:
        printer.token(printer.name(op.operands[op.group_range(name).start]))

    return Element(
        *((read, write) if many or optional else (read_one, write_one)),
        Parser.at_operand,
        lambda op: bool(op.group(name)),
    )


def _region(group: Group, position: int) -> Element:
    def read(parser: Parser, state: State) -> None:
        state.regions[group.name] = [parser.region((), state)]

    return Element(
        read,
        lambda p, op: p.region(op.regions[position]),
        lambda p: p.at("{"),
        lambda op: bool(op.regions[position].blocks),
    )


def _successor(group: Group, position: int) -> Element:
    def read(parser: Parser, state: State) -> None:
        state.successors[group.name] = [parser.successor()]

    return Element(read, lambda p, op: p.token(p.label(op.successors[position])))
