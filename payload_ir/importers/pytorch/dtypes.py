"""PyTorch's types of number, and the types that its kernels compute them in."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import torch

from payload_ir.core.types import BF16, F16, F32, F64, I1, I8, I16, I32, I64, Type
from payload_ir.importers.elements import Element

DType: TypeAlias = Any

_STORED: dict[DType, Type] = {
    torch.bool: I1,
    **dict.fromkeys((torch.int8, torch.uint8), I8),
    **dict.fromkeys((torch.int16, torch.uint16), I16),
    **dict.fromkeys((torch.int32, torch.uint32), I32),
    torch.int64: I64,
    torch.float16: F16,
    torch.bfloat16: BF16,
    torch.float32: F32,
    torch.float64: F64,
}
# A wider signed type holds every unsigned value, so that only conversions need to know of signs.
_COMPUTED = {
    **dict.fromkeys((torch.float16, torch.bfloat16), torch.float32),
    **dict.fromkeys((torch.bool, torch.uint8), torch.int16),
    torch.uint16: torch.int32,
    torch.uint32: torch.int64,
}


class Unsupported(Exception):
    """Why the op in hand cannot be imported. The importer adds its name and its layer."""

    def __init__(self, reason: str, help: str | None = None) -> None:
        super().__init__(reason)
        self.help = help


DRAWS_RANDOM_NUMBERS = "it draws random numbers", "call `.eval()` on the model, or pass the numbers in"


def name_of(dtype: DType) -> str:
    return str(dtype).removeprefix("torch.")


def element_type(dtype: DType) -> Type:
    if dtype not in _STORED:
        raise Unsupported(f"it works on {name_of(dtype)}", "use real floats of 16 bits or more, integers or bool")
    return _STORED[dtype]


def computed_as(dtype: DType) -> DType:
    return _COMPUTED.get(dtype, dtype)


def extreme(dtype: DType, greatest: bool) -> float:
    if dtype.is_floating_point:
        return math.inf if greatest else -math.inf
    return int(torch.iinfo(dtype).max if greatest else torch.iinfo(dtype).min)


def converted(element: Element, source: DType, target: DType) -> Element:
    if source.is_floating_point and not target.is_floating_point and target not in (torch.bool, torch.int32):
        element = element.to(I64)  # a narrow integer wraps around, as PyTorch's does
    return element.to(element_type(target), unsigned=not source.is_signed)
