"""Matrix products, as named ops."""

from __future__ import annotations

from typing import Any

import torch

from payload_ir.core.attributes import Attribute
from payload_ir.dialects.linalg.named import build_named
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DType, computed_as, converted
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.tensors import Builder, Tensor


def sum_type(dtype: DType) -> DType:
    """What a product of this dtype is summed in. Integers wrap, so they need no more room."""
    return computed_as(dtype) if dtype.is_floating_point else dtype


def named(b: Builder, name: str, inputs: list[Tensor], init: Tensor, **attributes: Attribute) -> Tensor:
    if any(0 in x.shape for x in inputs):
        return init
    op = build_named(b.rewriter, f"linalg.{name}", [x.value for x in inputs], init.value, **attributes)
    return Tensor(op.result, init.shape, init.dtype)


def product(b: Builder, x: Tensor, y: Tensor, dtype: DType) -> Tensor:
    """Of two matrices, or two batches of them, in what `dtype` is summed in."""
    zeros = b.full([*x.shape[:-1], y.shape[-1]], 0, sum_type(dtype))
    return named(b, "batch_matmul" if x.rank == 3 else "matmul", [x, y], zeros)


@lowers("mm bmm")
def _matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.convert(product(b, x, y, x.dtype), b.result.dtype)


@lowers("_int_mm")
def _widening_matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    x, y = (b.convert(side, torch.int16) if side.dtype == torch.uint8 else side for side in (x, y))
    return product(b, x, y, b.result.dtype)


@lowers("addmm baddbmm")
def _matmul_with_bias(b: Builder, bias: Tensor, x: Tensor, y: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    sums = product(b, x, y, x.dtype)

    def scaled(element: Element, factor: Any) -> Element:
        return element if factor == 1 else element * b.scalar(factor, sums.dtype)

    def body(total: Element, offset: Element) -> Element:
        total = scaled(total, alpha)
        if beta != 0:  # or the bias is not read, even if it holds NaN
            total += scaled(converted(offset, bias.dtype, sums.dtype), beta)
        return converted(total, sums.dtype, b.result.dtype)

    return b.map(sums.shape, b.result.dtype, [sums, bias], body)
