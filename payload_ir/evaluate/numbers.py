"""How values are held: NumPy scalars and arrays of `call_convention.dtype_of`.

Signless integers are held as signed, `i1` as bool, and bf16 as the float32 of equal value.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from payload_ir.call_convention.arrays import Array, array_shape, dtype_of, round_to_bf16, scalar_of
from payload_ir.core.attributes import Attribute, DenseElementsAttr, DenseResourceAttr, FloatAttr, IntegerAttr
from payload_ir.core.types import (
    BF16,
    FloatType,
    IndexType,
    IntegerType,
    ShapedType,
    Type,
    byte_size,
    element_of,
    is_scalable,
)
from payload_ir.evaluate.faults import Fault, unsupported

Lanes = Any
"""A scalar, or an array of them that are treated alike."""

_GARBAGE = 0x5555_5555_5555_5555  # never 0 or -1, so a poison lane does not fail a division


@cache
def dtype_for(type: Type) -> np.dtype[Any]:
    dtype = dtype_of(type)
    if dtype is None or is_scalable(type) or is_scalable(element_of(type)):
        raise unsupported(f"NumPy cannot hold a `{type}`")
    return dtype


def width_of(type: Type) -> int:
    scalar = scalar_of(type)
    assert isinstance(scalar, IntegerType | IndexType | FloatType), scalar
    return scalar.width


def element_shape(type: Type) -> tuple[int, ...]:
    """The trailing dimensions of an array whose elements are vectors."""
    element = element_of(type)
    return element.static_shape if isinstance(element, ShapedType) else ()


def sizes_of(array: Array, type: Type) -> tuple[int, ...]:
    """A tensor's own sizes, without those of its elements."""
    return array.shape[: array.ndim - len(element_shape(type))]


def sized(type: ShapedType, dynamic: Any) -> tuple[int, ...]:
    """The type's shape, with these numbers for its dynamic sizes."""
    given = iter(dynamic)
    sizes = tuple(int(next(given)) if size is None else size for size in type.shape)
    if min(sizes, default=0) < 0:
        raise Fault(f"is given the negative sizes {list(sizes)}")
    return sizes


def check_sizes(sizes: tuple[int, ...], type: Type) -> None:
    if isinstance(type, ShapedType) and (
        len(sizes) != type.rank or any(want not in (None, size) for want, size in zip(type.shape, sizes, strict=True))
    ):
        raise Fault(f"gives sizes {list(sizes)}, which a `{type}` cannot have")


@cache
def converter(type: Type) -> Callable[[Lanes], Lanes]:
    """Rounds or wraps numbers of any dtype to those of the type."""
    scalar, dtype = scalar_of(type), dtype_for(type)
    if scalar == BF16:
        return lambda lanes: round_to_bf16(lanes)[()]
    if dtype.kind == "b":
        return lambda lanes: lanes if lanes.dtype == dtype else (lanes & 1).astype(dtype)
    spare = 8 * dtype.itemsize - width_of(type) if dtype.kind in "iu" else 0
    if spare:
        return lambda lanes: lanes.astype(dtype) << spare >> spare
    return lambda lanes: lanes if lanes.dtype == dtype else lanes.astype(dtype)


def is_native(type: Type) -> bool:
    """Whether NumPy's own arithmetic on the dtype is that of the type."""
    dtype = dtype_for(type)
    return dtype.kind == "c" or width_of(type) == 8 * dtype.itemsize


def as_signed(lanes: Lanes) -> Lanes:
    return -lanes.astype(np.int8) if lanes.dtype.kind == "b" else lanes


def as_unsigned(lanes: Lanes, width: int) -> Lanes:
    unsigned = lanes.astype(f"u{lanes.dtype.itemsize}")
    return unsigned if width == 8 * lanes.dtype.itemsize else unsigned & (1 << width) - 1


def to_bits(lanes: Lanes, type: Type) -> Lanes:
    """Unsigned integers with the bits of each element."""
    if lanes.dtype.kind != "f":
        return as_unsigned(lanes, width_of(type))
    bits = lanes.view(f"u{lanes.dtype.itemsize}")
    return bits >> 16 if scalar_of(type) == BF16 else bits


def from_bits(bits: Lanes, type: Type) -> Lanes:
    dtype = dtype_for(type)
    if dtype.kind != "f":
        return converter(type)(bits)
    wide = bits.astype(f"u{dtype.itemsize}", copy=False)
    return (wide << 16 if scalar_of(type) == BF16 else wide).view(dtype)


@cache
def garbage(type: Type) -> Lanes:
    """The scalar that stands for poison and for memory never written: NaN, so that a use of it shows."""
    dtype = dtype_for(type)
    return dtype.type(np.nan) if dtype.kind in "fc" else converter(type)(np.int64(_GARBAGE))


def constant_value(attribute: Attribute) -> Lanes:
    if isinstance(attribute, IntegerAttr):
        return dtype_for(attribute.type).type(attribute.value)
    if isinstance(attribute, FloatAttr):
        dtype_for(attribute.type)
        return from_bits(np.uint64(attribute.bits), attribute.type)
    if not isinstance(attribute, DenseElementsAttr | DenseResourceAttr):
        raise unsupported("its value is not a number or a dense array of numbers")
    type, dtype = attribute.type, dtype_for(attribute.type)
    data = attribute.data if isinstance(attribute, DenseElementsAttr) else attribute.blob.data
    size, shape = byte_size(scalar_of(type)), tuple(size or 0 for size in array_shape(type) or ())
    if data is None or len(data) not in (size, size * int(np.prod(shape, dtype=object))):
        raise Fault("has a resource whose bytes are missing or too few", "export the payload with its weights")
    elements = np.frombuffer(data, dtype) if is_native(type) else from_bits(np.frombuffer(data, f"u{size}"), type)
    return np.broadcast_to(elements[0], shape) if len(elements) == 1 else elements.reshape(shape)
