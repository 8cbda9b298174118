"""Writing the text spelling."""

from __future__ import annotations

import json
from collections.abc import Iterator

from payload_ir.core.text import to_text
from transform_script.language import tree as t

_LEVELS = [level.split() for level in ("if", "or", "and", "not", "< <= > >= == !=", "+ -", "* / %", "negate", "[] [:]")]
_BINDING = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}


def expression_text(expression: t.Expression, least: int = 0) -> str:
    """In parentheses if it binds less tightly than `least`."""
    match expression:
        case t.Literal(value):
            return json.dumps(value, ensure_ascii=False)
        case t.Variable(name):
            return name
        case t.ListOf(items):
            return f"[{', '.join(map(expression_text, items))}]"
        case t.Call(name, positional, named):
            arguments = [*map(expression_text, positional), *(f"{k}={expression_text(v)}" for k, v in named)]
            return f"{name}({', '.join(arguments)})"
    assert isinstance(expression, t.Operator)
    symbol, (first, *rest) = expression.symbol, expression.operands
    level = _BINDING["negate" if symbol == "-" and not rest else symbol]
    if symbol in ("[]", "[:]"):
        inside = [*map(expression_text, rest), *[""] * (symbol == "[:]")][: 1 + (symbol == "[:]")]
        text = f"{expression_text(first, level)}[{':'.join(inside)}]"
    elif symbol == "if":
        text = f"{expression_text(first, 1)} if {expression_text(rest[0], 1)} else {expression_text(rest[1])}"
    elif not rest:
        text = f"{symbol}{' ' * symbol.isalpha()}{expression_text(first, level)}"
    else:
        left = expression_text(first, level + (level == _BINDING["<"]))
        text = f" {symbol} ".join([left, *(expression_text(operand, level + 1) for operand in rest)])
    return f"({text})" if level < least else text


def headline(statement: t.Statement) -> str:
    """The statement without its blocks."""
    text = expression_text
    match statement:
        case t.Run(value, names):
            return f"{', '.join(names)} = {text(value)}" if names else text(value)
        case t.Param(name, default, choices):
            return f"param {name} = {text(default)}" + (f" in {text(choices)}" if choices else "")
        case t.Require(value) | t.Return(value) | t.Repeat(value):
            return f"{type(statement).__name__.lower()} {text(value)}"
        case t.Include(path):
            return f"include {text(t.Literal(path))}"
        case t.For(name, items):
            return f"for {name} in {text(items)}"
        case t.Def(name, parameters):
            return f"def {name}({', '.join(f'{k}={text(v)}' if v else k for k, v in parameters)})"
        case t.AnyOrder(_, int(up_to)):
            return f"any_order up_to {up_to}"
    return KEYWORDS[type(statement)]


KEYWORDS: dict[type, str] = {t.FirstOf: "first_of", t.Choose: "choose", t.Optional: "optional", t.AnyOrder: "any_order"}


def comment_lines(statement: t.Statement) -> list[str]:
    return [f"#{line}".rstrip() if line else "" for line in statement.comment.splitlines()]


def _lines(block: t.Block) -> Iterator[str]:
    for statement in block:
        yield from comment_lines(statement)
        bodies = [] if isinstance(statement, t.Include) else t.blocks_of(statement)
        for number, body in enumerate(bodies):
            yield "} or {" if number else f"{headline(statement)} {{"
            yield from (f"  {line}".rstrip() for line in _lines(body))
        yield "}" if bodies else headline(statement)


@to_text.register
def write_text(schedule: t.Schedule) -> str:
    return "".join(f"{line}\n" for line in _lines(schedule.body)).lstrip("\n")
