"""What holds of every element of a tensor that only rearranges a constant."""

from __future__ import annotations

import math

from payload_ir.core import floats
from payload_ir.core.attributes import DenseElementsAttr, DenseResourceAttr, FloatAttr
from payload_ir.core.ir import Value
from payload_ir.core.types import BF16, F16, F32, F64, FloatType, element_of, is_tensor
from payload_ir.interfaces.accesses import access_of
from payload_ir.interfaces.structured import Structured, is_structured
from payload_ir.interfaces.views import viewed
from payload_ir.symbolic.constants import constant_of, splat_of


def is_zero(tensor: Value) -> bool:
    number = splat_of(_origin(tensor))
    return number is not None and number.value == 0


def is_finite(tensor: Value) -> bool:
    return _lacks(tensor, math.inf, is_mask=True)


def has_no_negative_zero(tensor: Value) -> bool:
    return _lacks(tensor, -0.0, is_mask=False)


def _lacks(tensor: Value, number: float, is_mask: bool) -> bool:
    """Whether no element has the bits of this number or, with `is_mask`, those among others."""
    import numpy as np

    element, data = element_of(tensor.type), _bytes_of(_origin(tensor))
    if not isinstance(element, FloatType) or element not in (F16, BF16, F32, F64) or data is None:
        return False
    words, bits = np.frombuffer(data, f"<u{element.width // 8}"), floats.encode(number, element)
    return not np.any((words & bits if is_mask else words) == bits)


def _bytes_of(value: Value) -> bytes | memoryview | None:
    match constant_of(value):
        case FloatAttr(bits, type):
            return bits.to_bytes(-(-type.width // 8), "little")
        case DenseElementsAttr(data=data):
            return data
        case DenseResourceAttr(blob=blob):
            return blob.data
    return None


def _origin(value: Value) -> Value:
    """The earliest tensor or scalar that all its elements are taken from."""
    while is_tensor(value.type) and (source := viewed(value) or _copied(value)):
        if element_of(source.type) != element_of(value.type):
            break
        value = source
    return value


def _copied(result: Value) -> Value | None:
    """If a structured op overwrites all of this result with elements of one tensor, or with one scalar: that."""
    if result.op is None or not is_structured(result.op):
        return None
    view = Structured(result.op)
    element = view.yielded[result.position]
    if any(view.reductions) or not view.init_maps[result.position].is_permutation:
        return None
    if element.owner is view.op.body:
        return view.op.operands[element.position]
    lookup = access_of(element.op) if element.op else None
    return lookup.array.value if lookup and is_tensor(lookup.array.value.type) and not lookup.dims else element
