"""Reading the text spelling."""

from __future__ import annotations

import json
import math
import re
from functools import cache
from typing import Any

import lark
from attrs import evolve

from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Error, Location, Source
from transform_script.language import tree as t

_TERMINALS = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the end"}


@cache
@collector_paused()
def _parser() -> lark.Lark:
    return lark.Lark.open(
        "schedule.lark", rel_to=__file__, parser="lalr", start=["start", "expression"], propagate_positions=True
    )


def read_text(source: Source) -> t.Block:
    block: t.Block = _parse(source.text, "start", Location(source))
    t.check_nesting(block)
    return block


def read_expression(text: str, start: Location) -> t.Expression:
    """One expression, whose text stands at `start`."""
    expression: t.Expression = _parse(text, "expression", start)
    t.check_nesting((t.Run(expression),))
    return expression


def comment_above(location: Location) -> str:
    """The comments and blank lines above the line that starts with `offset`, and its own trailing comment."""
    source, offset = location.source, location.offset
    text = source.text
    start = text.rfind("\n", 0, offset) + 1
    if offset - start > 200 or text[start:offset].strip(" \t-"):
        return ""
    lines: list[str] = []
    while start > 0:
        end, start = start - 1, text.rfind("\n", 0, start - 1) + 1
        line = text[start:end].strip()
        if line and not line.startswith("#"):
            break
        lines.append(line[1:] or " " if line else "")
    lines.reverse()
    if trailing := re.compile(r"[^\n\"'#]*(?:\"[^\"\n]*\"[^\n\"'#]*)*\s#([^\n]*)").match(text, offset):
        lines += [trailing[1].rstrip()] if "\n" not in trailing[0] else []
    return "".join(f"{line}\n" for line in lines)


def _parse(text: str, rule: str, start: Location) -> Any:
    def at(offset: int | None) -> Location:
        return Location(start.source, start.offset + (len(text.rstrip()) if offset is None else offset))

    try:
        return _Builder(start).transform(_parser().parse(text, start=rule))
    except lark.UnexpectedToken as failure:
        token, patterns = failure.token, {t.name: f"`{t.pattern.value}`" for t in _parser().terminals} | _TERMINALS
        wanted = sorted(patterns[name] for name in failure.accepts or failure.expected)
        found = "the schedule ends here" if token.type == "$END" else f"`{token[:40]}` cannot stand here"
        remedy = f"expected {' or '.join(wanted[:12])}" + (", among others" if len(wanted) > 12 else "")
        raise Error(found, at(None if token.type == "$END" else token.start_pos), help=remedy) from None
    except lark.UnexpectedCharacters as failure:
        quoting = 'a string stands between plain quotes, on one line: "linalg.matmul"'
        message, is_quoting = f"unexpected character {failure.char!r}", failure.char in "\"'.“”"
        raise Error(message, at(failure.pos_in_stream), help=quoting if is_quoting else None) from None


class _Builder:
    """A method for each rule. What it builds then gets the rule's location."""

    def __init__(self, start: Location) -> None:
        self.origin = start

    def transform(self, tree: lark.Tree[lark.Token]) -> Any:
        built: dict[int, Any] = {}
        for rule in tree.iter_subtrees():
            here = Location(self.origin.source, self.origin.offset + getattr(rule.meta, "start_pos", 0))
            parts = [built[id(c)] if isinstance(c, lark.Tree) else c and str(c) for c in rule.children]
            try:
                node = getattr(self, rule.data)(*parts)
            except ValueError as failure:
                raise Error(str(failure), here) from None
            if isinstance(node, t.Statement):
                node = evolve(node, comment=comment_above(here))
            built[id(rule)] = evolve(node, location=here) if isinstance(node, t.Node) else node
        return built[id(tree)]

    def block(self, *statements: t.Statement) -> t.Block:
        return statements

    start = block
    run, param, require, repeat = t.Run, t.Param, t.Require, t.Repeat
    for_each, optional = t.For, t.Optional

    def any_order(self, up_to: t.Expression | None, body: t.Block) -> t.AnyOrder:
        return t.AnyOrder(body, None if up_to is None else t.sequence_length(up_to))

    def assign(self, *parts: Any) -> t.Run:
        return t.Run(parts[-1], parts[:-1])

    def give_back(self, *values: t.Expression) -> t.Return:
        return t.Return(values[0] if len(values) == 1 else t.ListOf(values))

    def include(self, path: str) -> t.Include:
        return t.Include(str(self.string(path).value))

    def define(self, name: str, *parts: Any) -> t.Def:
        return t.Def(name, parts[:-1], parts[-1])

    def first_of(self, *branches: t.Block) -> t.FirstOf:
        return t.FirstOf(branches)

    def choose(self, *branches: t.Block) -> t.Choose:
        return t.Choose(branches)

    def named(self, name: str, value: t.Expression | None) -> tuple[str, t.Expression | None]:
        return name, value

    parameter = named

    def conditional(self, *operands: t.Expression) -> t.Operator:
        return t.Operator("if", operands)

    def infix(self, left: t.Expression, symbol: str, right: t.Expression) -> t.Operator:
        if symbol == "+" and isinstance(left, t.Operator) and left.symbol == "+" and len(left.operands) < 1000:
            return t.Operator("+", (*left.operands, right))  # joining many handles is no nesting
        return t.Operator("/" if symbol == "//" else symbol, (left, right))

    def prefix(self, symbol: str, operand: t.Expression) -> t.Expression:
        if symbol == "-" and isinstance(operand, t.Literal) and type(operand.value) in (int, float):
            return t.Literal(-operand.value)  # type: ignore[operator]
        return t.Operator(symbol, (operand,))

    def index(self, *operands: t.Expression) -> t.Operator:
        return t.Operator("[]", operands)

    def cut(self, items: t.Expression, start: t.Expression | None, stop: t.Expression | None) -> t.Operator:
        return t.Operator("[:]", (items, start or t.Literal(0), *([stop] if stop else [])))

    def number(self, text: str) -> t.Literal:
        digits = text.replace("_", "")
        if len(digits) > 40 or not math.isfinite(float(digits)):
            raise ValueError("this number is too large")
        if digits.isdigit():
            return t.Literal(int(digits))
        return t.Literal(int(float(digits)) if "." not in digits and float(digits).is_integer() else float(digits))

    def string(self, text: str) -> t.Literal:
        try:
            value = text[1:-1] if text[0] == "'" else json.loads(text, strict=False)
            return t.Literal(value.encode().decode())  # half of a surrogate pair could never be printed
        except (json.JSONDecodeError, UnicodeEncodeError):
            raise ValueError("this string has an unknown escape") from None

    def variable(self, name: str) -> t.Expression:
        return t.Literal(name.lower() == "true") if name.lower() in ("true", "false") else t.Variable(name)

    def list_of(self, *items: t.Expression) -> t.ListOf:
        return t.ListOf(items)

    def call(self, name: str, *arguments: Any) -> t.Call:
        count = sum(isinstance(argument, t.Expression) for argument in arguments)
        if any(isinstance(argument, tuple) for argument in arguments[:count]):
            raise ValueError(f"in this call of `{name}`, an argument without a name follows one with a name")
        return t.Call(name, arguments[:count], arguments[count:])
