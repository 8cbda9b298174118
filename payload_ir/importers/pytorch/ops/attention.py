"""Scaled dot-product attention, as two products around a softmax.

PyTorch's decomposition stores its result in another order than its kernel does, which breaks the views that follow.
"""

from __future__ import annotations

import math
from typing import Any

import torch

from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DRAWS_RANDOM_NUMBERS, Unsupported
from payload_ir.importers.pytorch.ops.normalization import softmax_or_zeros
from payload_ir.importers.pytorch.ops.products import product
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size
from payload_ir.importers.pytorch.tensors import Builder, Shape, Tensor, shape_of
from payload_ir.rewrites.algebra.attention.matching import MANY_ROWS


@lowers("scaled_dot_product_attention")
def _attention(
    b: Builder,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    scale: Size | None = None,
    **_: Any,
) -> Tensor:
    if dropout:
        raise Unsupported(*DRAWS_RANDOM_NUMBERS)
    *batch, rows, _width = shape_of(b.result.shape)
    shape, depth = [*batch, rows, keys.shape[-2]], queries.shape[-1]
    transposed = b.permute(keys, [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2])
    scores = _by_head(b, b.broadcast(queries, [*batch, rows, depth]), transposed, shape)
    factor = b.scalar(depth**-0.5 if scale is None else scale, scores.dtype)

    def masked(score: Element, given: Element | None = None) -> Element:
        score *= factor
        if mask is not None and given is not None:
            score += given.select(score.like(0), -math.inf) if mask.dtype == torch.bool else given.to(score.type)
        if is_causal:
            score = (b.counter(len(shape) - 1) <= b.counter(len(shape) - 2)).select(score, -math.inf)
        return score

    weights = softmax_or_zeros(b, b.map(shape, scores.dtype, [scores, *([mask] if mask else [])], masked), -1)
    return b.convert(_by_head(b, weights, values, b.result.shape), b.result.dtype)


def _by_head(b: Builder, x: Tensor, y: Tensor, shape: Shape) -> Tensor:
    """Heads of `x` that share one of `y` are taken as further rows if they have few, so that it is read once.

    Otherwise it is repeated, which keeps the positions that a mask compares.
    """
    *batch, rows, depth = x.shape
    heads, columns = y.shape[-3] if y.rank > 2 else 1, y.shape[-1]
    if batch and isinstance(rows, int) and rows < MANY_ROWS:
        batch[-1], rows = heads, rows * (batch[-1] // heads)
    elif batch and heads not in (1, batch[-1]):
        outer = y.shape[:-2]
        y = b.broadcast(b.reshape(y, [*outer, 1, depth, columns]), [*outer, batch[-1] // heads, depth, columns])
        y = b.reshape(y, [*outer[:-1], batch[-1], depth, columns])
    count = math.prod(batch)
    y = b.reshape(b.broadcast(y, [*batch, depth, columns]), [count, depth, columns])
    return b.reshape(product(b, b.reshape(x, [count, rows, depth]), y, x.dtype), shape)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _fused_attention(
    b: Builder, queries: Tensor, keys: Tensor, values: Tensor, *options: Any, attn_mask: Any = None, scale: Any = None
) -> list[Tensor | None]:
    if b.is_used(1):
        raise Unsupported("its second result, which serves the backward pass, is used")
    return [_attention(b, queries, keys, values, attn_mask, *options, scale=scale), None]
