"""Tensors from numbers, and numbers from tensors."""

from __future__ import annotations

from typing import Any

import torch

from payload_ir.core.types import F64, I1, I64, INDEX
from payload_ir.importers.pytorch.dtypes import element_type
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size, simplified
from payload_ir.importers.pytorch.tensors import Builder, Tensor


@lowers("full full_like fill.Scalar")
def _full(b: Builder, _: Any, number: Size, **__: Any) -> Tensor:
    return b.full(b.result.shape, number, b.result.dtype)


@lowers("scalar_tensor")
def _scalar_tensor(b: Builder, number: Size, **_: Any) -> Tensor:
    return b.full((), number, b.result.dtype)


@lowers("empty.memory_format empty_strided empty_permuted empty_like")
def _empty(b: Builder, *_: Any, **__: Any) -> Tensor:
    return b.full(b.result.shape, 0, b.result.dtype)


@lowers("arange.start_step")
def _arange(b: Builder, start: Size, _: Size, step: Size = 1, **__: Any) -> Tensor:
    dtype = b.result.dtype
    wide = torch.float64 if dtype.is_floating_point else torch.int64

    def element(point: Any) -> Any:
        return (point[0].to(element_type(wide)) * b.scalar(step, wide) + b.scalar(start, wide)).to(element_type(dtype))

    return b.generate(b.result.shape, dtype, element)


@lowers("prims::iota")
def _iota(b: Builder, length: Size, *, start: Size, step: Size, **_: Any) -> Tensor:
    return _arange(b, start, length, step)


@lowers("_local_scalar_dense")
def _item(b: Builder, x: Tensor) -> Size:
    number, element = simplified(b.result), b.read(b.reshape(x, ()), [])
    type = F64 if x.dtype.is_floating_point else I1 if x.dtype == torch.bool else INDEX
    element = element.to(type, unsigned=not x.dtype.is_signed)
    b.bind_size(number, element)
    for symbol in number.free_symbols if type == I1 else ():  # PyTorch writes a boolean as `symbol == 1`
        b.bind_size(symbol, element.to(I64).to(INDEX))
    return number


@lowers("_assert_scalar")
def _assert_scalar(b: Builder, condition: Size, message: str) -> None:
    b.sizes.element(condition).require(message)


@lowers("_assert_async _assert_async.msg")
def _assert_tensor(b: Builder, condition: Tensor, message: str = "an assertion of the model failed") -> None:
    b.read(b.reshape(condition, ()), []).to(I1).require(message)


@lowers("_assert_tensor_metadata sym_constrain_range_for_size sym_constrain_range")
def _checked_elsewhere(b: Builder, *_: Any, **__: Any) -> None:
    """Tracing has checked the first, and has added an `_assert_scalar` for each of the others."""
