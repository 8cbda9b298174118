"""MLIR text in and out."""

from __future__ import annotations

import sys

from payload_ir.core.affine import AffineMap
from payload_ir.core.attributes import Attribute
from payload_ir.core.ir import Block, Operation, Region
from payload_ir.core.text import to_text
from payload_ir.core.types import Type
from payload_ir.support.collector import collector_paused
from payload_ir.support.errors import Location, Source
from payload_ir.syntax.limits import MAX_NESTING, MAX_PAYLOAD_BYTES
from payload_ir.syntax.parser import Parser
from payload_ir.syntax.printer import op_text
from payload_ir.syntax.scanner import token
from payload_ir.syntax.write_builtin import attribute_text, map_text, type_text

__all__ = ["MAX_PAYLOAD_BYTES", "read_module"]

_ALIAS = token(r"([#!][\w$\-]+)\s*=")

to_text.register(Operation, op_text)
to_text.register(Type, type_text)
to_text.register(Attribute, attribute_text)
to_text.register(AffineMap, map_text)
# The parser and the printer take a few frames for each level of nesting.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + 12 * MAX_NESTING))


@collector_paused()
def read_module(source: Source) -> Operation:
    """The file's ops as one module, not yet verified."""
    parser, block = Parser(source), Block()
    while parser.position < len(source.text):
        if alias := parser.match(_ALIAS):
            parser.define_alias(alias[1])
        elif parser.accept("{-#"):
            parser.separated(lambda: _read_resources(parser, 0))
            parser.expect("#-}")
        else:
            block.link(parser.operation())
    parser.check_all_defined()
    only = block.first
    if not source.text.strip():
        raise parser.error("the payload is empty", 0, "give a file of MLIR text")
    if only is not None and only is block.last and only.name == "builtin.module":
        block.unlink(only)
        return only
    return Operation("builtin.module", regions=[Region([block])], location=Location(source))


def _read_resources(parser: Parser, depth: int) -> None:
    start, name = parser.position, parser.string() if parser.at('"') else parser.word()
    parser.expect(":")
    if depth < 2:
        parser.listed("{", lambda: _read_resources(parser, depth + 1), "}")
    elif not parser.at('"0x') or name not in parser.blobs:
        parser.attribute()
    else:
        end = parser.text.find('"', parser.position + 1)
        try:
            alignment = bytes.fromhex(parser.text[parser.position + 3 : parser.position + 11])
            parser.blobs[name].data = bytes.fromhex(parser.text[parser.position + 11 : end])
        except ValueError:
            end = -1
        if end < 0:
            raise parser.error(f"the resource `{name}` is not a complete hexadecimal string", start)
        parser.blobs[name].alignment = int.from_bytes(alignment, "little")
        parser.advance(end + 1)
