"""Python floats to and from the bits of each float type."""

from __future__ import annotations

import math
import struct
from fractions import Fraction
from typing import Any

from payload_ir.core.types import FloatType

_STRUCT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}
_FRACTION_BITS = {"tf32": 10, "f80": 63, "f128": 112}
"""Of the IEEE-like types that neither `struct` nor `ml_dtypes` has."""


def _narrow_dtype(type: FloatType) -> Any:
    """The NumPy dtype of bf16, or of a type of 8 bits or fewer."""
    import ml_dtypes  # it loads NumPy, which most payloads are read and rewritten without
    import numpy as np

    name = "bfloat16" if type.name == "bf16" else f"float{type.width}_{type.name[2:].lower()}"
    return np.dtype(getattr(ml_dtypes, name))


def encode(value: float, type: FloatType) -> int:
    """The bits of `value` rounded to nearest even. Too large a value is infinite, else NaN, else the largest."""
    if type.name in _STRUCT_CODES:
        try:
            return int.from_bytes(struct.pack(_STRUCT_CODES[type.name], value), "little")
        except OverflowError:
            return encode(math.copysign(math.inf, value), type)
    if type.name == "f80":  # it stores the leading bit that the others imply
        high, fraction = divmod(_encode(value, _FRACTION_BITS["f80"], 79), 1 << 63)
        return high << 64 | bool(high & 0x7FFF) << 63 | fraction
    if type.name in _FRACTION_BITS:
        return _encode(value, _FRACTION_BITS[type.name], type.width)
    if type.name == "f8E8M0FNU" and value == 0:  # it has no zero: MLIR takes the least value, and ml_dtypes NaN
        return 0
    return int.from_bytes(_narrow_dtype(type).type(float(value)).tobytes(), "little")


def decode(bits: int, type: FloatType) -> float:
    """The nearest Python float; only `f80` and `f128` can lose anything."""
    if type.name in _STRUCT_CODES:
        return float(struct.unpack(_STRUCT_CODES[type.name], bits.to_bytes(type.width // 8, "little"))[0])
    if type.name == "f80":
        return _decode(bits >> 64 << 63 | bits % (1 << 63), _FRACTION_BITS["f80"], 79)
    if type.name in _FRACTION_BITS:
        return _decode(bits, _FRACTION_BITS[type.name], type.width)
    import numpy as np

    dtype = _narrow_dtype(type)
    return float(np.frombuffer(bits.to_bytes(dtype.itemsize, "little"), dtype)[0])


def _bias(fraction_bits: int, width: int) -> int:
    return (1 << width - fraction_bits - 2) - 1


def _encode(value: float, fraction_bits: int, width: int) -> int:
    minus, bias = 1 << width - 1, _bias(fraction_bits, width)
    sign, infinity = minus * (math.copysign(1, value) < 0), minus - (1 << fraction_bits)
    if not math.isfinite(value):
        return sign | infinity | math.isnan(value) << fraction_bits - 1
    exponent = max(math.frexp(value)[1] - 1, 1 - bias) if value else 1 - bias
    significand = round(math.ldexp(abs(value), fraction_bits - exponent))
    return sign | min((exponent + bias - 1 << fraction_bits) + significand, infinity)


def _decode(bits: int, fraction_bits: int, width: int) -> float:
    minus, bias = 1 << width - 1, _bias(fraction_bits, width)
    sign, (exponent, fraction) = -1.0 if bits & minus else 1.0, divmod(bits % minus, 1 << fraction_bits)
    if exponent > 2 * bias:
        return math.copysign(math.nan if fraction else math.inf, sign)
    significand = bool(exponent) << fraction_bits | fraction
    try:
        return sign * float(significand * Fraction(2) ** (max(exponent, 1) - bias - fraction_bits))
    except OverflowError:
        return sign * math.inf
