"""The distinct elements of a tensor, and how often each occurs. The sizes of the results depend on data."""

from __future__ import annotations

import math
import operator
from typing import Any

import torch

from payload_ir.core.types import I64, INDEX
from payload_ir.importers.elements import Element
from payload_ir.importers.nests import Point
from payload_ir.importers.pytorch.dtypes import computed_as
from payload_ir.importers.pytorch.ops.indexing import gathered, scatter_along
from payload_ir.importers.pytorch.ops.ordering import running_total, sorted_places
from payload_ir.importers.pytorch.ops.reductions import fold
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size, simplified
from payload_ir.importers.pytorch.tensors import Builder, Tensor, shape_of


def _bins(b: Builder, places: Tensor, least: Size = 0) -> Size:
    """The length of the op's result: it reaches the greatest of `places`."""
    greatest = b.read(fold(b, places, [0], -1, Element.maximum), []).to(INDEX)
    if not b.sizes.knows(length := simplified(b.result.shape[0])):
        b.bind_size(length, (greatest + 1).maximum(b.sizes.element(least)))
    return length


@lowers("bincount")
def _count_each(b: Builder, x: Tensor, weights: Tensor | None = None, least: Size = 0) -> Tensor:
    places = b.convert(x, torch.int64)
    zeros = b.full([_bins(b, places, least)], 0, b.result.dtype)
    return scatter_along(b, zeros, 0, places, weights or 1, operator.add)


@lowers("_unique2")
def _unique(b: Builder, x: Tensor, *_: Any) -> list[Tensor]:
    """Always sorted, as PyTorch's is on a processor. No NaN equals another."""
    row = b.convert(b.reshape(x, [math.prod(x.shape)]), computed_as(x.dtype))
    order = sorted_places(b, row, 0, False)
    ordered = gathered(b, row, 0, order, row.shape)

    def step_up(point: Point) -> Element:
        previous = b.read(ordered, [(point[0] - 1).maximum(0)])
        return ((point[0] > 0) & b.read(ordered, point).differs(previous)).to(I64)

    ranks = running_total(b, b.generate(row.shape, torch.int64, step_up))
    length = _bins(b, ranks)
    values = b.convert(scatter_along(b, b.full([length], 0, row.dtype), 0, ranks, ordered, None), x.dtype)
    inverse = b.reshape(scatter_along(b, ranks, 0, order, ranks, None), x.shape)
    counts = scatter_along(b, b.full([length], 0, torch.int64), 0, ranks, 1, operator.add)
    _values, *traced = b.node.meta["val"]
    pairs = zip((inverse, counts), traced, strict=True)
    return [values, *(b.empty(t.shape, t.dtype) if 0 in shape_of(t.shape) else found for found, t in pairs)]
