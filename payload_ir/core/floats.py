"""Python floats to and from the bits of each float type."""

from __future__ import annotations

import math
import struct
from fractions import Fraction
from typing import Literal, NamedTuple

from payload_ir.core.types import FloatType


class _Format(NamedTuple):
    """`specials` says which bits are no number: IEEE's top exponent, only all ones, only -0, or none."""

    fraction_bits: int
    bias: int
    specials: Literal["ieee", "ones", "minus zero", "none"] = "ieee"


_STRUCT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}
_FORMATS = {
    "bf16": _Format(7, 127),
    "tf32": _Format(10, 127),
    "f80": _Format(63, 16383),
    "f128": _Format(112, 16383),
    "f8E5M2": _Format(2, 15),
    "f8E4M3": _Format(3, 7),
    "f8E3M4": _Format(4, 3),
    "f8E4M3FN": _Format(3, 7, "ones"),
    "f8E5M2FNUZ": _Format(2, 16, "minus zero"),
    "f8E4M3FNUZ": _Format(3, 8, "minus zero"),
    "f8E4M3B11FNUZ": _Format(3, 11, "minus zero"),
    "f6E2M3FN": _Format(3, 1, "none"),
    "f6E3M2FN": _Format(2, 3, "none"),
    "f4E2M1FN": _Format(1, 1, "none"),
}
_POWER_OF_TWO = "f8E8M0FNU"  # an exponent alone: no sign and no zero
_POWER_BIAS, _POWER_NAN = 127, 255


def encode(value: float, type: FloatType) -> int:
    """The bits of `value` rounded to nearest even. Too large a value is infinite, else NaN, else the largest."""
    if type.name in _STRUCT_CODES:
        try:
            return int.from_bytes(struct.pack(_STRUCT_CODES[type.name], value), "little")
        except OverflowError:
            return encode(math.copysign(math.inf, value), type)
    if type.name == _POWER_OF_TWO:
        if not math.isfinite(value) or value < 0:
            return _POWER_NAN
        fraction, exponent = math.frexp(value)
        return min(max(exponent - (fraction < 0.75) + _POWER_BIAS, 0), _POWER_NAN) if value else 0
    if type.name == "f80":  # it stores the leading bit that the others imply
        high, fraction = divmod(_encode(value, _FORMATS["f80"], 79), 1 << 63)
        return high << 64 | bool(high & 0x7FFF) << 63 | fraction
    return _encode(value, _FORMATS[type.name], type.width)


def _encode(value: float, format: _Format, width: int) -> int:
    fraction_bits, bias, specials = format
    minus = 1 << width - 1
    sign, too_large = minus * (math.copysign(1, value) < 0), minus
    if specials == "ieee":
        too_large -= 1 << fraction_bits
    elif specials != "minus zero":
        too_large -= 1
    if math.isnan(value) and specials == "ieee":
        return sign | too_large | 1 << fraction_bits - 1
    if not math.isfinite(value):
        return sign | too_large
    exponent = max(math.frexp(value)[1] - 1, 1 - bias) if value else 1 - bias
    significand = round(math.ldexp(abs(value), fraction_bits - exponent))
    magnitude = min((exponent + bias - 1 << fraction_bits) + significand, too_large)
    return sign | magnitude if magnitude or specials != "minus zero" else 0


def decode(bits: int, type: FloatType) -> float:
    """The nearest Python float; only `f80` and `f128` can lose anything."""
    if type.name in _STRUCT_CODES:
        return float(struct.unpack(_STRUCT_CODES[type.name], bits.to_bytes(type.width // 8, "little"))[0])
    if type.name == _POWER_OF_TWO:
        return math.nan if bits == _POWER_NAN else math.ldexp(1, bits - _POWER_BIAS)
    if type.name == "f80":
        return _decode(bits >> 64 << 63 | bits % (1 << 63), _FORMATS["f80"], 79)
    return _decode(bits, _FORMATS[type.name], type.width)


def _decode(bits: int, format: _Format, width: int) -> float:
    fraction_bits, bias, specials = format
    minus = 1 << width - 1
    sign, magnitude = -1.0 if bits & minus else 1.0, bits % minus
    exponent, fraction = divmod(magnitude, 1 << fraction_bits)
    if specials == "ieee" and magnitude >= minus - (1 << fraction_bits):
        return math.copysign(math.nan if fraction else math.inf, sign)
    if (specials == "ones" and magnitude == minus - 1) or (specials == "minus zero" and bits == minus):
        return math.nan
    significand = bool(exponent) << fraction_bits | fraction
    try:
        return sign * float(significand * Fraction(2) ** (max(exponent, 1) - bias - fraction_bits))
    except OverflowError:
        return sign * math.inf
