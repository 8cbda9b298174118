"""Large payloads repeat the same few lines with other value names, so each such line is parsed only once."""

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
