"""Reductions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from payload_ir.core.types import I64
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DType, computed_as, extreme
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size, simplified
from payload_ir.importers.pytorch.tensors import Builder, Tensor

Dimensions = Sequence[int] | int | None

_LONGEST_F32_SUM = 1 << 14
"""PyTorch sums in a tree, which loses little. A running sum of more terms than this is kept in f64 to match."""


def axes_of(x: Tensor, dimensions: Dimensions) -> list[int]:
    """None and the empty list mean all."""
    listed = [dimensions] if isinstance(dimensions, int) else dimensions or range(x.rank)
    return sorted({x.axis(d) for d in listed}) if x.rank else []


def count_of(x: Tensor, axes: Sequence[int]) -> Size:
    return simplified(math.prod(x.shape[d] for d in axes))


def fold(b: Builder, x: Tensor, axes: Sequence[int], initial: float, combine: Callable[..., Element]) -> Tensor:
    return b.reduce(x, axes, [(initial, x.dtype)], lambda element, total: [combine(element, total)])[0]


def sum_of(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    """In the dtype that `x` is computed in, or a wider one."""
    count, wide = count_of(x, axes), computed_as(x.dtype)
    is_long = wide == torch.float32 and not (isinstance(count, int) and count <= _LONGEST_F32_SUM)
    return fold(b, b.convert(x, torch.float64 if is_long else wide), axes, 0, operator.add)


def _divided(b: Builder, total: Tensor, count: Size, dtype: DType) -> Tensor:
    quotient = b.map(total.shape, total.dtype, [total], lambda e: e / b.scalar(count, total.dtype).maximum(0))
    return b.convert(quotient, dtype)


def mean_of(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    return _divided(b, sum_of(b, x, axes), count_of(x, axes), computed_as(x.dtype))


def moments(b: Builder, x: Tensor, axes: Sequence[int], correction: Size = 0) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in the dtype that `x` is computed in."""
    x = b.convert(x, computed_as(x.dtype))
    mean = mean_of(b, x, axes)
    squares = b.map(x.shape, x.dtype, [x, b.with_unit_axes(mean, axes)], lambda e, m: (centred := e - m) * centred)
    return _divided(b, sum_of(b, squares, axes), count_of(x, axes) - correction, x.dtype), mean


def _finished(b: Builder, reduced: Tensor, axes: Sequence[int], dtype: DType | None = None) -> Tensor:
    """With the dtype of the op's result and, under `keepdim`, its rank."""
    reduced = b.convert(reduced, dtype or b.result.dtype)
    return reduced if reduced.rank == len(b.result.shape) else b.with_unit_axes(reduced, axes)


@lowers("sum sum.dim_IntList")
def _sum(b: Builder, x: Tensor, dimensions: Dimensions = None, *_: Any, **__: Any) -> Tensor:
    axes = axes_of(x, dimensions)
    if b.result.dtype == torch.bool:
        return _any(b, x, dimensions or None)
    return _finished(b, sum_of(b, b.convert(x, b.result.dtype), axes), axes)


@lowers("mean mean.dim")
def _mean(b: Builder, x: Tensor, dimensions: Dimensions = None, *_: Any, **__: Any) -> Tensor:
    axes = axes_of(x, dimensions)
    return _finished(b, mean_of(b, b.convert(x, computed_as(b.result.dtype)), axes), axes)


@lowers("prod prod.dim_int")
def _product(b: Builder, x: Tensor, dimensions: Dimensions = None, *_: Any, **__: Any) -> Tensor:
    axes, wide = axes_of(x, dimensions), b.convert(b.convert(x, b.result.dtype), computed_as(b.result.dtype))
    return _finished(b, fold(b, wide, axes, 1, operator.mul), axes)


@lowers("any any.dim any.dims")
def _any(b: Builder, x: Tensor, dimensions: Dimensions = None, *_: Any) -> Tensor:
    axes = [] if dimensions == [] else axes_of(x, dimensions)
    return _finished(b, fold(b, b.convert(x, torch.bool), axes, False, operator.or_), axes)


def _as_running_mean(b: Builder, x: Tensor, axes: Sequence[int], mean: Tensor) -> Tensor:
    """PyTorch updates this mean term by term, so any term that follows an infinity makes it NaN."""

    def step(element: Element, spoilt: Element) -> list[Element]:
        remaining = sum((b.sizes.element(x.shape[d] - 1) - b.counter(d) for d in axes), b.sizes.element(0))
        return [spoilt | (abs(element).equals(math.inf) & (remaining > 0))]

    (is_spoilt,) = b.reduce(b.convert(x, mean.dtype), axes, [(False, torch.bool)], step)
    return b.map(mean.shape, mean.dtype, [is_spoilt, mean], lambda spoilt, element: spoilt.select(math.nan, element))


@lowers("var_mean.correction")
def _variance_and_mean(
    b: Builder, x: Tensor, dimensions: Dimensions = None, *, correction: Size | None = None, **_: Any
) -> list[Tensor]:
    axes = axes_of(x, dimensions)
    variance, mean = moments(b, x, axes, 1 if correction is None else correction)
    return [_finished(b, moment, axes) for moment in (variance, _as_running_mean(b, x, axes, mean))]


@lowers("var.correction")
def _variance(b: Builder, x: Tensor, dimensions: Dimensions = None, **options: Any) -> Tensor:
    return _variance_and_mean(b, x, dimensions, **options)[0]


def extremum_of(b: Builder, x: Tensor, axes: Sequence[int], greatest: bool) -> Tensor:
    wide = b.convert(x, computed_as(x.dtype))
    return fold(b, wide, axes, extreme(wide.dtype, not greatest), Element.maximum if greatest else Element.minimum)


def _extremum(greatest: bool, b: Builder, x: Tensor, dimensions: Dimensions = None, *_: Any) -> Tensor:
    axes = axes_of(x, dimensions)
    return _finished(b, extremum_of(b, x, axes, greatest), axes)


def _place_of_extremum(greatest: bool, b: Builder, x: Tensor, dimension: int | None = None, *_: Any) -> Tensor:
    """The first NaN, or else the first of equals."""
    axes = axes_of(x, dimension)
    rows = b.reshape(x, [count_of(x, axes)]) if len(axes) != 1 else x
    rows, axis = b.convert(rows, computed_as(x.dtype)), axes[0] if len(axes) == 1 else 0

    def step(element: Element, best: Element, place: Element) -> list[Element]:
        wins = (element > best if greatest else element < best) | (element.is_nan() & ~best.is_nan())
        return [wins.select(element, best), wins.select(b.counter(axis).to(I64), place)]

    initial = [(extreme(rows.dtype, not greatest), rows.dtype), (0, torch.int64)]
    return _finished(b, b.reduce(rows, [axis], initial, step)[1], axes, torch.int64)


def _extremum_and_place(greatest: bool, b: Builder, x: Tensor, dimension: int, *_: Any) -> list[Tensor]:
    return [_extremum(greatest, b, x, dimension), _place_of_extremum(greatest, b, x, dimension)]


for _name, _greatest in (("max", True), ("min", False)):
    lowers(f"a{_name} {_name}")(partial(_extremum, _greatest))
    lowers(f"arg{_name}")(partial(_place_of_extremum, _greatest))
    lowers(f"{_name}.dim")(partial(_extremum_and_place, _greatest))
