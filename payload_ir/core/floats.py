"""Python floats to and from the bits of each float type."""

from __future__ import annotations

import math
import struct

from payload_ir.core.types import FloatType

_STRUCT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}


def encode(value: float, type: FloatType) -> int:
    """The bits of `value` rounded to nearest even."""
    if type.name == "bf16":
        if math.isfinite(value):
            exponent = max(math.frexp(value)[1], -125) - 8
            value = math.copysign(round(math.ldexp(value, -exponent)) * 2.0**exponent, value)
        return encode(value, FloatType("f32")) >> 16
    try:
        return int.from_bytes(struct.pack(_STRUCT_CODES[type.name], value), "little")
    except OverflowError:
        return encode(math.copysign(math.inf, value), type)


def decode(bits: int, type: FloatType) -> float:
    if type.name == "bf16":
        return decode(bits << 16, FloatType("f32"))
    return float(struct.unpack(_STRUCT_CODES[type.name], bits.to_bytes(type.width // 8, "little"))[0])
