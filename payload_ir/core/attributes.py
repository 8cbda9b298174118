"""MLIR's builtin attributes, as immutable values."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import lru_cache

from attrs import define, field, frozen

from payload_ir.core import floats
from payload_ir.core.affine import AffineMap
from payload_ir.core.text import Printable
from payload_ir.core.types import I1, I64, FloatType, IndexType, IntegerType, ShapedType, Type, byte_size

DYNAMIC = -(1 << 63)
"""Stands for an operand in `static_offsets` and its like, as upstream's kDynamic does."""


class Attribute(Printable):
    __slots__ = ()


@frozen(cache_hash=True)
class UnitAttr(Attribute):
    pass


@frozen(cache_hash=True)
class IntegerAttr(Attribute):
    """`value` is in the signed range of its type, but for `i1` (0 or 1) and unsigned types: see `wrap`."""

    value: int
    type: Type = I64


@frozen(cache_hash=True)
class FloatAttr(Attribute):
    """Held as bits, so that -0.0 differs from 0.0 and a NaN equals itself."""

    bits: int
    type: FloatType

    @property
    def value(self) -> float:
        return floats.decode(self.bits, self.type)


@frozen(cache_hash=True)
class StringAttr(Attribute):
    value: str
    type: Type | None = None


@frozen(cache_hash=True)
class TypeAttr(Attribute):
    value: Type


@frozen(cache_hash=True)
class SymbolRefAttr(Attribute):
    name: str
    nested: tuple[str, ...] = ()


@frozen(cache_hash=True)
class ArrayAttr(Attribute):
    items: tuple[Attribute, ...]


@frozen(cache_hash=True)
class DictionaryAttr(Attribute):
    entries: tuple[tuple[str, Attribute], ...]  # sorted by name


@frozen(cache_hash=True)
class DenseArrayAttr(Attribute):
    """`array<i64: 1, 2>`. Floats are held as bits."""

    values: tuple[int, ...]
    element: Type = I64


@frozen(cache_hash=True)
class DenseElementsAttr(Attribute):
    """`dense<...>`: little-endian, row-major, `byte_size` bytes an element. A splat holds one element."""

    type: ShapedType
    data: bytes = field(repr=False)

    @property
    def is_splat(self) -> bool:
        return len(self.data) == byte_size(self.type.element)

    def element(self, position: int) -> IntegerAttr | FloatAttr:
        """The element at a row-major position."""
        size = byte_size(self.type.element)
        start = 0 if self.is_splat else position * size
        return from_bits(int.from_bytes(self.data[start : start + size], "little"), self.type.element)


@define(eq=False)
class Blob:
    """A resource's bytes, without their alignment prefix. The parser fills them in at the end of the file."""

    name: str
    _data: bytes | memoryview | None = field(default=None, repr=False)
    alignment: int = 4
    check_unchanged: Callable[[], None] | None = field(default=None, repr=False)
    """For bytes that a model lends: reads them all, and raises if they have changed. Copy such bytes to keep them."""

    @property
    def data(self) -> bytes | memoryview | None:
        if self.check_unchanged is not None:
            self.check_unchanged()
        return self._data

    @data.setter
    def data(self, data: bytes) -> None:
        self._data = data


@frozen(cache_hash=True)
class DenseResourceAttr(Attribute):
    type: ShapedType
    blob: Blob


@frozen(cache_hash=True)
class AffineMapAttr(Attribute):
    value: AffineMap


@frozen(cache_hash=True)
class IntegerSetAttr(Attribute):
    """The points at which each result of `constraints` is at least 0 or, if it is an equation, just 0."""

    constraints: AffineMap
    equations: tuple[bool, ...]


@frozen(cache_hash=True)
class StridedLayoutAttr(Attribute):
    strides: tuple[int | None, ...]
    offset: int | None = 0


@frozen(cache_hash=True)
class DialectAttr(Attribute):
    """`#name<body>`, kept as written. Enums are these: `DialectAttr("vector.kind", "add")`."""

    name: str
    body: str | None = None
    type: Type | None = None


@frozen(cache_hash=True)
class VerbatimAttr(Attribute):
    """A builtin attribute that nothing here looks into, such as a location."""

    text: str
    type: Type | None = None


UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, I1), IntegerAttr(0, I1)


def wrap(value: int, type: Type) -> int:
    """`value` modulo the width of an integer type, in the range that IntegerAttr holds."""
    assert isinstance(type, IntegerType | IndexType), type
    value &= (1 << type.width) - 1
    unsigned = isinstance(type, IntegerType) and (type.sign == "u" or type == I1 or not type.width)
    return value if unsigned or value < (1 << type.width) // 2 else value - (1 << type.width)


def from_bits(bits: int, type: Type) -> IntegerAttr | FloatAttr:
    if isinstance(type, FloatType):
        return FloatAttr(bits % (1 << type.width), type)
    return IntegerAttr(wrap(bits, type), type)


def scalar(value: float, type: Type) -> IntegerAttr | FloatAttr:
    """The number as an attribute of an integer or float type."""
    return from_bits(floats.encode(value, type) if isinstance(type, FloatType) else int(value), type)


def bytes_of(number: IntegerAttr | FloatAttr) -> bytes:
    size, bits = byte_size(number.type), number.bits if isinstance(number, FloatAttr) else number.value
    return (bits % (1 << 8 * size)).to_bytes(size, "little")


def dense(type: ShapedType, elements: Iterable[IntegerAttr | FloatAttr]) -> DenseElementsAttr:
    """All the elements in row-major order, or a single one for a splat."""
    chunks = [bytes_of(item) for item in elements]
    return DenseElementsAttr(type, b"".join(chunks[:1] if len(set(chunks)) == 1 else chunks))


@lru_cache(maxsize=4096)
def shared_array(values: tuple[int, ...], element: Type = I64) -> DenseArrayAttr:
    """One object for the many ops that have these sizes or strides."""
    return DenseArrayAttr(values, element)


def integers_of(attribute: Attribute) -> tuple[int, ...]:
    """The numbers of `array<i64: ...>`, `[1, 2]` or `dense<[1, 2]>`."""
    if isinstance(attribute, DenseArrayAttr):
        return attribute.values
    items: Iterable[Attribute]
    if isinstance(attribute, DenseElementsAttr):
        items = map(attribute.element, range(attribute.type.count))
    else:
        assert isinstance(attribute, ArrayAttr), attribute
        items = attribute.items
    return tuple(item.value for item in items if isinstance(item, IntegerAttr))


def integer_array(values: Iterable[int]) -> ArrayAttr:
    """`[1, 2]`, the spelling of lists in older ops."""
    return ArrayAttr(tuple(IntegerAttr(value) for value in values))
