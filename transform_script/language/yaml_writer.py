"""Writing the YAML spelling, with the schedule's comments."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable, Iterator

import yaml

from transform_script.language import tree as t
from transform_script.language.text_writer import KEYWORDS, comment_lines, expression_text
from transform_script.language.yaml_reader import FORMS, VERSION, text_parameters

_PLAIN = re.compile(r"-?\w([\w.*/+%<>=! -]*\w)?")
_MISREAD = ("y", "n", "yes", "no", "on", "off", "null")  # by other YAML tools, and the last by us too


def write_yaml(schedule: t.Schedule) -> str:
    writer = _Writer({statement.name for statement in t.walk(schedule.body) if isinstance(statement, t.Def)})
    params: dict[str, t.Param] = {}
    for statement in schedule.body:
        if not isinstance(statement, t.Param) or params.setdefault(statement.name, statement) is not statement:
            break
    lines = [f"version: {VERSION}", *["params:"] * bool(params)]
    for param in params.values():
        value = _mapping(_settings(param)) if param.choices else _value(param.default)
        lines += _indented([*_comments(param), f"{_scalar(param.name)}: {value}"])
    lines += writer.block("steps", schedule.body[len(params) :])
    return "".join(f"{line}\n" for line in lines)


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and (len(text) == 1 or text.lower() not in _MISREAD):
        return text
    style = "'" if '"' in text and text.isprintable() else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=True, width=sys.maxsize).strip()


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _mapping(entries: Iterable[tuple[str, str]]) -> str:
    return f"{{{', '.join(f'{key}: {value}' for key, value in entries)}}}"


def _value(expression: t.Expression, is_text: bool = False) -> str:
    if isinstance(expression, t.ListOf):
        return _list(_value(item, is_text) for item in expression.items)
    return _scalar(
        str(expression.value) if is_text and isinstance(expression, t.Literal) else expression_text(expression)
    )


def _is_plain_text(expression: t.Expression) -> bool:
    if isinstance(expression, t.ListOf):
        return all(map(_is_plain_text, expression.items))
    return isinstance(expression, t.Literal) and isinstance(expression.value, str)


def _settings(param: t.Param) -> list[tuple[str, str]]:
    return [("default", _value(param.default)), *([("choices", _value(param.choices))] if param.choices else [])]


def _comments(statement: t.Statement) -> list[str]:
    return ["".join(c if c.isprintable() else " " for c in line) for line in comment_lines(statement)]


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}".rstrip() for line in lines)


def _item(lines: list[str]) -> list[str]:
    return [f"- {lines[0]}", *_indented(lines[1:])]


class _Writer:
    def __init__(self, definitions: set[str]) -> None:
        self.definitions = definitions

    def block(self, key: str, body: t.Block) -> list[str]:
        return [f"{key}:", *_indented(self._items(body))] if body else [f"{key}: []"]

    def _items(self, body: t.Block) -> list[str]:
        return [line for statement in body for line in (*_comments(statement), *_item(self._statement(statement)))]

    def _statement(self, statement: t.Statement) -> list[str]:
        match statement:
            case t.Run(value, names):
                return self._run(value, names)
            case t.Param(name):
                return [_mapping([("param", _scalar(name)), *_settings(statement)])]
            case t.Require(value) | t.Return(value):
                return [f"{type(statement).__name__.lower()}: {_value(value)}"]
            case t.Include(path):
                return [f"include: {_scalar(path)}"]
            case t.For(name, items, body):
                return [f"for: {_scalar(name)}", f"in: {_value(items)}", *self.block("do", body)]
            case t.Repeat(count, body):
                return [f"repeat: {_value(count)}", *self.block("do", body)]
            case t.Def(name, parameters, body):
                listed = (
                    _mapping([(_scalar(key), _value(default))]) if default else _scalar(key)
                    for key, default in parameters
                )
                return [f"def: {_scalar(name)}", f"args: {_list(listed)}", *self.block("do", body)]
            case t.AnyOrder(body, int(up_to)):
                return [*self.block("any_order", body), f"up_to: {up_to}"]
            case t.Optional(body) | t.AnyOrder(body):
                return self.block(KEYWORDS[type(statement)], body)
        branches = (["-", *_indented(self._items(body))] if body else ["- []"] for body in t.blocks_of(statement))
        return [f"{KEYWORDS[type(statement)]}:", *_indented(itertools.chain.from_iterable(branches))]

    def _run(self, value: t.Expression, names: tuple[str, ...]) -> list[str]:
        call = self._call(value) if isinstance(value, t.Call) else None
        if not names:
            return [call or f"let: {_value(value)}"]
        call = call or f"let: {_value(value)}"
        bound = _scalar(names[0]) if len(names) == 1 else _list(map(_scalar, names))
        return [call if ": " in call else f"{call}:", f"as: {bound}"]

    def _call(self, call: t.Call) -> str | None:
        """`NAME: ARGUMENTS`, or None if only the text syntax can say it."""
        is_text = text_parameters(call.name, self.definitions)
        is_lone = len(call.positional) == 1 and not call.named
        keys = list(is_text) or [""] * is_lone
        arguments = [*zip(keys, call.positional, strict=False), *call.named]
        if (
            call.name in (*FORMS, "as")
            or len(dict(arguments)) != len(call.positional) + len(call.named)
            or not all(_is_plain_text(value) for key, value in arguments if is_text.get(key))
            or (not is_text and call.name not in self.definitions and arguments)
        ):
            return None
        entries = [(_scalar(key), _value(value, is_text.get(key, False))) for key, value in arguments]
        name = _scalar(call.name)
        return f"{name}: {entries[0][1] if is_lone else _mapping(entries)}" if entries else name
