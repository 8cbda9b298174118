"""Arithmetic, comparison, indexing and joining, on a schedule's values."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from payload_ir.support.errors import Error
from transform_script.interpreter.handles import Handle, Tracker
from transform_script.language.tree import MAX_NESTING
from transform_script.steps.errors import DefiniteError, LimitError
from transform_script.steps.values import check_length

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv, "%": operator.mod,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_KINDS = {
    Handle: "a handle",
    list: "a list",
    str: "a string",
    bool: "true or false",
    int: "an integer",
    float: "a fraction",
}


def describe(value: object) -> str:
    if type(value) in (int, float, str):
        return f"{value!r}"[:60]
    return str(value).lower() if isinstance(value, bool) else _KINDS.get(type(value), "nothing")


def truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise DefiniteError(f"expected true or false, not {describe(value)}", help="compare it, as in `n > 0`")
    return value


def items_of(tracker: Tracker, value: object) -> list[Any]:
    """A list's items, or a handle of each of a handle's ops."""
    if isinstance(value, Handle):
        return [tracker.handle([op], value.definition) for op in tracker.held(value)]
    if not isinstance(value, list):
        raise DefiniteError(f"expected a handle or a list, not {describe(value)}")
    return value


def bounded(items: list[Any]) -> list[Any]:
    """The list, if it is within the limits. Its items count at any depth."""
    count, level = 0, [items]
    for _ in range(MAX_NESTING):
        count += sum(map(len, level))
        check_length(count)
        level = [item for inner in level for item in inner if isinstance(item, list)]
        if not level:
            return items
    raise LimitError(f"this list nests more than {MAX_NESTING} levels deep")


def _contents(tracker: Tracker, value: object) -> object:
    """What `==` compares: a handle's ops, and for `true` something other than 1."""
    if isinstance(value, list):
        return [_contents(tracker, item) for item in value]
    return tracker.alive(value) if isinstance(value, Handle) else (isinstance(value, bool), value)


def operate(tracker: Tracker, symbol: str, values: Sequence[Any]) -> Any:
    first, rest = values[0], values[1:]
    if symbol == "not":
        return not truth(first)
    if symbol in ("==", "!="):
        return (_contents(tracker, first) == _contents(tracker, rest[0])) == (symbol == "==")
    handles = [value for value in values if isinstance(value, Handle)]
    if symbol == "+" and handles and len(handles) + list(values).count([]) == len(values):
        return tracker.handle((op for value in handles for op in tracker.held(value)), handles[0].definition)
    if symbol == "+" and all(isinstance(value, list) for value in values):
        return reduce(lambda a, b: bounded(a + b), values)
    if symbol == "+" and any(isinstance(value, Handle | list) for value in values):
        raise DefiniteError(f"`+` cannot join {' and '.join(dict.fromkeys(map(describe, values)))}")
    for value in rest if symbol[0] == "[" else values:
        if type(value) is not int:
            raise DefiniteError(f"`{symbol}` needs integers, not {describe(value)}")
    if symbol[0] == "[":
        return _part(tracker, first, rest[0] if symbol == "[]" else slice(rest[0], rest[1] if rest[1:] else None))
    if symbol in ("/", "%") and rest[0] == 0:
        raise Error("this divides by zero")
    result = reduce(_ARITHMETIC[symbol], values) if rest else -first
    if result.bit_length() > 63:
        raise Error("this number does not fit in 64 bits")
    return result


def _part(tracker: Tracker, whole: object, which: int | slice) -> Any:
    items = tracker.held(whole) if isinstance(whole, Handle) else items_of(tracker, whole)
    if isinstance(which, int) and not -len(items) <= which < len(items):
        remedy = f"use 0 to {len(items) - 1}, or -1 for the last" if items else None
        raise Error(f"there is no item {which}: {describe(whole)} of {len(items)} is indexed", help=remedy)
    if isinstance(whole, Handle):
        return tracker.handle([items[which]] if isinstance(which, int) else items[which], whole.definition)
    return items[which]
