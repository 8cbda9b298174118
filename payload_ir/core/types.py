"""MLIR's builtin types, as immutable values."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from attrs import evolve, frozen

from payload_ir.core.text import Printable

if TYPE_CHECKING:
    from payload_ir.core.attributes import Attribute

Shape = tuple[int | None, ...]
"""A size per dimension; None is dynamic."""

FLOAT_WIDTHS = {
    "f16": 16, "bf16": 16, "f32": 32, "f64": 64, "f80": 80, "f128": 128, "tf32": 19,
    "f4E2M1FN": 4, "f6E2M3FN": 6, "f6E3M2FN": 6, "f8E3M4": 8, "f8E4M3": 8, "f8E4M3FN": 8, "f8E4M3FNUZ": 8,
    "f8E4M3B11FNUZ": 8, "f8E5M2": 8, "f8E5M2FNUZ": 8, "f8E8M0FNU": 8,
}  # fmt: skip


class Type(Printable):
    __slots__ = ()


@frozen(cache_hash=True)
class IntegerType(Type):
    width: int
    sign: str = ""  # "s" or "u"; signless if empty


@frozen(cache_hash=True)
class IndexType(Type):
    @property
    def width(self) -> int:
        return 64


@frozen(cache_hash=True)
class FloatType(Type):
    name: str

    @property
    def width(self) -> int:
        return FLOAT_WIDTHS[self.name]


@frozen(cache_hash=True)
class ComplexType(Type):
    element: Type


@frozen(cache_hash=True)
class NoneType(Type):
    pass


@frozen(cache_hash=True)
class TupleType(Type):
    members: tuple[Type, ...]


@frozen(cache_hash=True)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


@frozen(cache_hash=True)
class DialectType(Type):
    """`!name<body>`, kept as written."""

    name: str
    body: str | None = None


@frozen(cache_hash=True)
class ShapedType(Type):
    """A ranked tensor, memref or vector."""

    shape: Shape
    element: Type

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        sizes = tuple(size for size in self.shape if size is not None)
        assert len(sizes) == self.rank, "the shape is dynamic"
        return sizes

    @property
    def count(self) -> int:
        return math.prod(self.static_shape)

    def with_shape(self, shape: Iterable[int | None]) -> Self:
        return evolve(self, shape=tuple(shape))

    def with_element(self, element: Type) -> Self:
        return evolve(self, element=element)


@frozen(cache_hash=True)
class TensorType(ShapedType):
    encoding: Attribute | None = None


@frozen(cache_hash=True)
class MemRefType(ShapedType):
    layout: Attribute | None = None  # StridedLayoutAttr or AffineMapAttr; None is row-major
    memory_space: Attribute | None = None


@frozen(cache_hash=True)
class VectorType(ShapedType):
    scalable: tuple[int, ...] = ()  # positions of scalable dimensions


@frozen(cache_hash=True)
class UnrankedTensorType(Type):
    element: Type


@frozen(cache_hash=True)
class UnrankedMemRefType(Type):
    element: Type
    memory_space: Attribute | None = None


INDEX = IndexType()
I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
UI8 = IntegerType(8, "u")
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))


def element_of(type: Type) -> Type:
    """The element of a shaped type, or the type itself."""
    return type.element if isinstance(type, ShapedType | UnrankedTensorType | UnrankedMemRefType) else type


_TENSORS, _MEMREFS = (TensorType, UnrankedTensorType), (MemRefType, UnrankedMemRefType)


def is_tensor(type: Type) -> bool:
    return isinstance(type, _TENSORS)


def is_memref(type: Type) -> bool:
    return isinstance(type, _MEMREFS)


def is_scalable(type: Type) -> bool:
    return isinstance(type, VectorType) and bool(type.scalable)


def byte_size(element: Type) -> int:
    """Bytes that one stored element takes: its width, rounded up to a power of two."""
    if isinstance(element, ComplexType):
        return 2 * byte_size(element.element)
    if isinstance(element, VectorType):
        return element.count * byte_size(element.element)
    assert isinstance(element, IntegerType | IndexType | FloatType), element
    return 1 << max(0, (element.width - 1).bit_length() - 3)
