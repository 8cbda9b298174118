"""Short ways to build the nodes of a schedule."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from attrs import evolve

from transform_script.language import tree as t

Plain = t.Expression | int | str | Sequence["Plain"]
"""A node, or a Python value that stands for its literal."""

_COMMENT_WIDTH = 108


def expression(value: Plain) -> t.Expression:
    if isinstance(value, t.Expression):
        return value
    return t.Literal(value) if isinstance(value, int | str) else t.ListOf(tuple(map(expression, value)))


def call(name: str, /, *positional: Plain, **named: Plain | None) -> t.Call:
    """An argument that is None or false is left out."""
    given = tuple((key, expression(value)) for key, value in named.items() if value is not None and value is not False)
    return t.Call(name, tuple(map(expression, positional)), given)


def infix(left: Plain, symbol: str, right: Plain) -> t.Expression:
    return t.Operator(symbol, (expression(left), expression(right)))


def joined(handles: Iterable[t.Expression]) -> t.Expression | None:
    parts = tuple(handles)
    return t.Operator("+", parts) if len(parts) > 1 else parts[0] if parts else None


def item(whole: t.Expression, index: int) -> t.Expression:
    return t.Operator("[]", (whole, t.Literal(index)))


def items(whole: t.Expression, indices: Sequence[int]) -> t.Expression:
    """Those ops of a handle, with a slice for each run of them."""
    runs: list[list[int]] = []
    for index in indices:
        if not runs or runs[-1][-1] != index - 1:
            runs.append([])
        runs[-1].append(index)
    slices = (t.Operator("[:]", (whole, t.Literal(run[0]), t.Literal(run[-1] + 1))) for run in runs)
    return joined(cut if run[1:] else item(whole, run[0]) for run, cut in zip(runs, slices, strict=True)) or t.ListOf(
        ()
    )


def under(paragraphs: Iterable[str], block: Sequence[t.Statement]) -> list[t.Statement]:
    """The statements, below a blank line and a comment for each paragraph."""
    lines = (["", *(f" {line}" for line in textwrap.wrap(text, _COMMENT_WIDTH))] for text in paragraphs)
    comment = "".join(f"{line}\n" for paragraph in lines for line in paragraph)
    return [evolve(block[0], comment=comment + block[0].comment), *block[1:]] if block else []
