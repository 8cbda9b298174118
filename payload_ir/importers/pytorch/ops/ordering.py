"""Scans and sorts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from payload_ir.core.affine import AffineMap
from payload_ir.core.definition import Indexing
from payload_ir.core.types import I64, INDEX
from payload_ir.importers import nests
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import Unsupported, computed_as, converted, extreme
from payload_ir.importers.pytorch.ops.indexing import gathered
from payload_ir.importers.pytorch.ops.pointwise import log_add_exp
from payload_ir.importers.pytorch.ops.reductions import extremum_of, fold
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.ops.views import narrowed
from payload_ir.importers.pytorch.sizes import Size
from payload_ir.importers.pytorch.tensors import Builder, Tensor, shape_of


def _scanned(b: Builder, x: Tensor, dimension: int, combine: Callable[..., Element], neutral: float) -> Tensor:
    dtype = x.dtype
    wide = torch.float64 if dtype == torch.float32 else computed_as(dtype)  # as PyTorch keeps it
    rows = b.reshape(x, x.shape or [1])

    def step(point: nests.Point, running: Sequence[Element]) -> list[Element]:
        return [combine(running[0], converted(b.read(rows, point), dtype, wide))]

    (totals,) = nests.scan(b.rewriter, b.indices(rows.shape), x.axis(dimension), [b.scalar(neutral, wide)], step)
    return b.reshape(b.convert(b.tensor(totals, rows.shape, wide), dtype), x.shape)


def running_total(b: Builder, row: Tensor) -> Tensor:
    return _scanned(b, row, 0, operator.add, 0)


def _scan(combine: Callable[..., Element], neutral: float, b: Builder, x: Tensor, dimension: int, **_: Any) -> Tensor:
    return _scanned(b, b.convert(x, b.result.dtype), dimension, combine, neutral)


lowers("cumsum")(partial(_scan, operator.add, 0))
lowers("cumprod")(partial(_scan, operator.mul, 1))
lowers("logcumsumexp")(partial(_scan, log_add_exp, -math.inf))


def _running_extremum(greatest: bool, b: Builder, x: Tensor, dimension: int) -> list[Tensor]:
    """The last NaN wins, or else the last of equals."""
    axis, wide = x.axis(dimension), computed_as(x.dtype)
    rows = b.reshape(b.convert(x, wide), x.shape or [1])

    def step(point: nests.Point, running: Sequence[Element]) -> list[Element]:
        element, (best, place) = b.read(rows, point), running
        wins = (element >= best if greatest else element <= best) | element.is_nan()
        return [wins.select(element, best), wins.select(point[axis].to(I64), place)]

    initial = [b.scalar(extreme(wide, not greatest), wide), b.scalar(0, torch.int64)]
    values, places = nests.scan(b.rewriter, b.indices(rows.shape), axis, initial, step)
    results = b.convert(b.tensor(values, rows.shape, wide), x.dtype), b.tensor(places, rows.shape, torch.int64)
    return [b.reshape(result, x.shape) for result in results]


lowers("cummax")(partial(_running_extremum, True))
lowers("cummin")(partial(_running_extremum, False))


def _is_less(x: Element, y: Element) -> Element:
    """NaN sorts after every number."""
    return (x < y) | (y.is_nan() & ~x.is_nan())


def sorted_places(b: Builder, x: Tensor, axis: int, descending: bool) -> Tensor:
    def precedes(first: nests.Point, second: nests.Point) -> Element:
        keys = [converted(b.read(x, point), x.dtype, computed_as(x.dtype)) for point in (first, second)]
        return _is_less(*reversed(keys)) if descending else _is_less(*keys)

    return b.tensor(nests.sorted_order(b.rewriter, b.indices(x.shape), axis, precedes), x.shape, torch.int64)


def _taken(b: Builder, x: Tensor, axis: int, places: Tensor) -> list[Tensor]:
    return [b.reshape(result, b.result.shape) for result in (gathered(b, x, axis, places, places.shape), places)]


def _sorted_part(b: Builder, x: Tensor, dimension: int, descending: bool, start: Size, count: Size) -> list[Tensor]:
    x, axis = b.reshape(x, x.shape or [1]), x.axis(dimension)
    return _taken(b, x, axis, narrowed(b, sorted_places(b, x, axis, descending), axis, start, count))


@lowers("sort sort.stable")
def _sort(b: Builder, x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> list[Tensor]:
    return _sorted_part(b, x, dim, descending, 0, x.shape[dim] if x.rank else 1)


@lowers("topk")
def _top(b: Builder, x: Tensor, count: Size, dimension: int = -1, largest: bool = True, *_: Any) -> list[Tensor]:
    return _sorted_part(b, x, dimension, largest, 0, count)


@lowers("kthvalue")
def _kth(b: Builder, x: Tensor, k: Size, dimension: int = -1, *_: Any) -> list[Tensor]:
    return _sorted_part(b, x, dimension, False, k - 1, 1)


def _median(skips_nan: bool, b: Builder, x: Tensor, dimension: int | None = None, *_: Any) -> Any:
    if dimension is None and 0 in x.shape:
        return b.full((), math.nan if x.dtype.is_floating_point else extreme(x.dtype, False), x.dtype)
    rows = b.reshape(x, [math.prod(x.shape)]) if dimension is None or not x.rank else x
    axis = rows.axis(dimension or 0)
    is_number = b.map(rows.shape, torch.int64, [rows], lambda element: (~element.is_nan()).to(I64))
    numbers = b.with_unit_axes(fold(b, is_number, [axis], 0, operator.add), [axis])

    def middle(count: Element) -> Element:
        lower = (count - 1).maximum(0) / 2
        return lower if skips_nan else (count < b.scalar(rows.shape[axis], torch.int64)).select(count, lower)

    ranks = b.map(numbers.shape, torch.int64, [numbers], middle)
    results = _taken(b, rows, axis, gathered(b, sorted_places(b, rows, axis, False), axis, ranks, ranks.shape))
    return results[0] if dimension is None else results


lowers("median median.dim")(partial(_median, False))
lowers("nanmedian nanmedian.dim")(partial(_median, True))


@lowers("searchsorted.Tensor")
def _search(
    b: Builder, bounds: Tensor, x: Tensor, *, right: bool = False, side: str | None = None, sorter: Any = None, **_: Any
) -> Tensor:
    """It counts the bounds that lie before each element, so their order, and `sorter`, do not matter."""
    wide = computed_as(torch.promote_types(bounds.dtype, x.dtype))

    def step(bound: Element, element: Element, count: Element) -> list[Element]:
        bound, element = converted(bound, bounds.dtype, wide), converted(element, x.dtype, wide)
        return [count + (~(bound > element if right or side == "right" else bound >= element)).to(count.type)]

    loops = x.rank + 1
    each = AffineMap.projection(loops, range(x.rank))
    maps = AffineMap.projection(loops, [*range(bounds.rank - 1), x.rank]), each, each
    indexing = Indexing(maps, (False,) * x.rank + (True,))
    return b.generic([bounds, x], [b.full(x.shape, 0, b.result.dtype)], indexing, step)[0]


@lowers("repeat_interleave.Tensor")
def _repeated_places(b: Builder, counts: Tensor, **_: Any) -> Tensor:
    """Each place, as often as its count says."""
    if 0 in counts.shape:
        raise Unsupported("it has no counts")
    ends, (length,) = running_total(b, counts), shape_of(b.result.shape)
    total = b.read(ends, [b.sizes.element(counts.shape[0] - 1)]).to(INDEX)
    (b.read(extremum_of(b, counts, [0], False), []) >= 0).require("a count of `repeat_interleave` is negative")
    if not b.sizes.knows(length):
        b.bind_size(length, total)
    total.equals(b.sizes.element(length)).require("the counts of `repeat_interleave` do not add up to `output_size`")
    return _search(
        b, ends, b.generate([length], counts.dtype, lambda point: point[0].to(counts.value.shaped.element)), right=True
    )


@lowers("bucketize.Tensor")
def _bucketize(b: Builder, x: Tensor, bounds: Tensor, **options: Any) -> Tensor:
    return _search(b, bounds, x, **options)
