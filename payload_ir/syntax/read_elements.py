"""Numbers, and the literals of `dense<...>`."""

from __future__ import annotations

import math
from typing import NamedTuple

from payload_ir.core import attributes as a
from payload_ir.core import types as t
from payload_ir.syntax.scanner import Scanner, token

_NUMBER = token(r"(-?(?:0x[0-9a-fA-F]+|[0-9]{1,1000}(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)|true|false)")


class Number(NamedTuple):
    text: str
    position: int

    @property
    def is_decimal(self) -> bool:
        return "." in self.text


class Literal(NamedTuple):
    """Numbers in row-major order, or a hex string. A splat has no shape."""

    numbers: list[Number]
    shape: tuple[int, ...] | None = None
    hex: str | None = None


def read_number(scanner: Scanner) -> Number:
    if found := scanner.match(_NUMBER):
        return Number(found[1], found.start())
    raise scanner.expected("a value")


def number_as(scanner: Scanner, number: Number, type: t.Type) -> a.IntegerAttr | a.FloatAttr:
    text = {"true": "1", "false": "0"}.get(number.text, number.text)
    if text.startswith('"'):
        raise scanner.error(f"a string is not an `{type}`", number.position)
    if isinstance(type, t.FloatType):
        if number.is_decimal:
            return a.scalar(float(text), type)
        if text.startswith("0x") and int(text, 16) >> type.width == 0:
            return a.FloatAttr(int(text, 16), type)
        raise scanner.error(f"`{number.text}` is not an `{type}`", number.position, "give it a decimal point")
    if isinstance(type, t.IntegerType | t.IndexType) and not number.is_decimal:
        value = int(text, 16 if "x" in text else 10)
        sign, span = type.sign if isinstance(type, t.IntegerType) else "s", 1 << type.width
        if not value or (0 if sign == "u" else -(span // 2)) <= value < (span // 2 if sign == "s" else span):
            return a.IntegerAttr(a.wrap(value, type), type)
    raise scanner.error(f"`{number.text}` does not fit `{type}`", number.position)


def read_nested(scanner: Scanner) -> Literal:
    if scanner.at('"'):
        return Literal([], hex=scanner.raw_string())
    numbers: list[Number] = []

    def item() -> tuple[int, ...]:
        if scanner.at('"'):  # the elements of another dialect's type are strings
            numbers.append(Number('"..."', scanner.position))
            scanner.raw_string()
            return ()
        if not scanner.at("["):
            pair = scanner.at("(")
            numbers.extend(scanner.listed("(", lambda: read_number(scanner), ")") if pair else [read_number(scanner)])
            return ()
        start, shapes = scanner.position, scanner.listed("[", item, "]")
        if len(set(shapes)) > 1:
            raise scanner.error("the rows of this list differ in length", start)
        return len(shapes), *(shapes[0] if shapes else ())

    return Literal(numbers, None if scanner.at(">") else item() or None)


def fills_its_bytes(type: t.Type) -> bool:
    """Whether a number is held as it is written in a hexadecimal string."""
    return isinstance(type, t.IntegerType | t.IndexType | t.FloatType) and type.width == 8 * t.byte_size(type)


def hex_bytes(type: t.Type) -> int:
    """What a number takes in a hexadecimal string: whole bytes, though not a power of two as in memory."""
    assert isinstance(type, t.IntegerType | t.IndexType | t.FloatType), type
    return max(1, -(-type.width // 8))


def elements_from(scanner: Scanner, literal: Literal, type: t.ShapedType, start: int) -> a.DenseElementsAttr:
    size, count = t.byte_size(type.element), math.prod(type.static_shape)
    part = type.element.element if isinstance(type.element, t.ComplexType) else type.element
    if literal.hex is None:
        items = [number_as(scanner, number, part) for number in literal.numbers]
        data = b"".join(a.bytes_of(item) for item in items)
        fits = literal.shape == type.shape if literal.shape else len(data) == size or not (count or data)
    else:
        try:
            data = bytes.fromhex(literal.hex.removeprefix("0x"))
        except ValueError:
            raise scanner.error("this string is not hexadecimal", start) from None
        if type.element == t.I1 and len(data) == -(-count // 8):
            data = bytes(data[i // 8] >> i % 8 & 1 for i in range(count))
        elif type.element == t.I1:
            data = {b"\x00": b"\x00", b"\xff": b"\x01"}.get(data, b"")
        elif not fills_its_bytes(part):
            given = hex_bytes(part)
            chunks = (data[at : at + given] for at in range(0, len(data) - len(data) % given, given))
            data = b"".join(a.bytes_of(a.from_bits(int.from_bytes(chunk, "little"), part)) for chunk in chunks)
        fits = True
    if not fits or len(data) not in (size, size * count):
        raise scanner.error(f"these elements do not have the shape of `{type}`", start)
    is_splat = count > 1 and data[:size] == data[size : 2 * size] and data == data[:size] * count
    return a.DenseElementsAttr(type, data[:size] if is_splat else data)
