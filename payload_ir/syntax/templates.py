"""Large payloads repeat the same few lines with other value names, so each such line is parsed or printed only once."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Operation
from payload_ir.core.types import Type

LINE = re.compile(r'([^\n"^/]{1,400}+)\n\s*+(?:(?=%[\w$.\-]+ = )|(?=([a-z]+\.[\w.]+|\})))')
"""The rest of a line with no string, label or comment, up to what can only be another op or the block's end."""

VALUE_NAME = re.compile(r"%([\w$.\-]+)")
_PRINTED_NAME = re.compile(r"(%[\w$.\-]+(?:#\d+)?)")
_LONGEST_PATTERN = 1000
MOST_TEMPLATES = 10_000


class Template(NamedTuple):
    """`operands` has, for each, its place among the line's value names, its result number and its type."""

    name: str
    operands: tuple[tuple[int, int, Type], ...]
    results: tuple[Type, ...]
    attributes: Mapping[str, Attribute]
    expanded: int  # characters that its aliases stand for

    @staticmethod
    def of(op: Operation, line: re.Match[str], refs: Sequence[tuple[int, int]], expanded: int) -> Template:
        """`refs` are the position and the result number of each operand's name."""
        places = [found.start() for found in VALUE_NAME.finditer(line.string, *line.span(1))]
        operands = zip(refs, op.operands, strict=True)
        sources = tuple((places.index(position), number, value.type) for (position, number), value in operands)
        return Template(op.name, sources, tuple(result.type for result in op.results), dict(op.attributes), expanded)


def pattern_of(parts: Sequence[str], operands: Sequence[str]) -> str | None:
    """An op's text as a format string that takes its operands' names. None unless each stands there just once."""
    if sum(map(len, parts)) > _LONGEST_PATTERN:
        return None
    pieces = _PRINTED_NAME.split("".join(parts).replace("{", "{{").replace("}", "}}"))
    if sorted(pieces[1::2]) != sorted(set(operands)) or len(set(operands)) < len(operands):
        return None
    pieces[1::2] = [f"{{{operands.index(name)}}}" for name in pieces[1::2]]
    return "".join(pieces)
