"""Attributes and types that a step is given as MLIR text."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from payload_ir.core.attributes import Attribute
from payload_ir.core.types import Type
from payload_ir.support.errors import Error, Source
from payload_ir.syntax.parser import Parser

T = TypeVar("T")
_END = "}"  # nothing that is whole goes on with this, so it shows whether all the text was read


def _whole(text: str, read: Callable[[Parser], T], noun: str) -> T:
    parser = Parser(Source("", f"{text}\n{_END}"))
    try:
        found = read(parser)
        parser.expect(_END)
    except Error:
        raise Error(f"`{text[:60]}` is not an MLIR {noun}") from None
    return found


def parse_attribute(text: str) -> Attribute:
    """The attribute that MLIR text such as `1.0 : f32` stands for."""
    return _whole(text, Parser.attribute, "attribute")


def attribute_spelled(text: str) -> Attribute | None:
    """As `parse_attribute`, for text that may be anything."""
    try:
        return parse_attribute(text)
    except Error:
        return None


def parse_type(text: str) -> Type:
    """The type that MLIR text such as `tensor<4xf32>` stands for."""
    return _whole(text, Parser.type, "type")
