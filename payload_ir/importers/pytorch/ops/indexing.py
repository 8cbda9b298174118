"""Gathers and scatters: ops that move elements to or from places that tensors hold."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from payload_ir.core.ir import Value
from payload_ir.core.types import I64, INDEX
from payload_ir.importers import nests
from payload_ir.importers.elements import Element
from payload_ir.importers.nests import Point, with_item
from payload_ir.importers.pytorch.dtypes import Unsupported, computed_as, extreme
from payload_ir.importers.pytorch.ops.reductions import sum_of
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size, simplified
from payload_ir.importers.pytorch.tensors import Builder, Shape, Tensor, shape_of

Combine = Callable[[Element, Element], Element]


def _at_least_1d(b: Builder, x: Tensor) -> Tensor:
    return x if x.rank else b.reshape(x, [1])


@lowers("embedding")
def _embedding(b: Builder, table: Tensor, rows: Tensor, *_: Any) -> Tensor:
    rows = b.with_unit_axes(rows, [rows.rank])
    return b.map(
        b.result.shape, table.dtype, [rows], lambda row: b.read(table, [row.to(INDEX), b.counter(rows.rank - 1)])
    )


def gathered(b: Builder, x: Tensor, axis: int, places: Tensor, shape: Shape) -> Tensor:
    def element(place: Element) -> Element:
        return b.read(x, [place.to(INDEX) if d == axis else b.counter(d) for d in range(x.rank)])

    return b.map(shape, x.dtype, [places], element)


@lowers("gather")
def _gather(b: Builder, x: Tensor, dimension: int, places: Tensor, **_: Any) -> Tensor:
    x, places = _at_least_1d(b, x), _at_least_1d(b, places)
    return b.reshape(gathered(b, x, x.axis(dimension), places, places.shape), b.result.shape)


@lowers("index_select")
def _index_select(b: Builder, x: Tensor, dimension: int, places: Tensor) -> Tensor:
    x = _at_least_1d(b, x)
    axis = x.axis(dimension)
    places = b.with_unit_axes(_at_least_1d(b, places), range(1, x.rank - axis))
    return b.reshape(gathered(b, x, axis, places, b.result.shape or [1]), b.result.shape)


class _Selection:
    """What `x[indices]` selects, by NumPy's rules of advanced indexing."""

    def __init__(self, b: Builder, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        self._b, self._x = b, x
        indices = [item for index in indices for item in (_places(b, index) if _is_mask(index) else [index])]
        given = {d: index for d, index in enumerate(indices) if index is not None}
        self._indexed = list(given)
        self._others = [d for d in range(x.rank) if d not in given]
        rank = max(index.rank for index in given.values())
        padded = [(1,) * (rank - index.rank) + index.shape for index in given.values()]
        common = [next((size for size in sizes if size != 1), 1) for sizes in zip(*padded, strict=True)]
        start = min(given) if max(given) - min(given) + 1 == len(given) else 0
        kept = [x.shape[d] for d in self._others]
        self.shape = [*kept[:start], *common, *kept[start:]]
        self._loops = [*range(start), *range(start + rank, len(self.shape))]
        self.indices = [b.with_unit_axes(i, range(i.rank, i.rank + len(kept) - start)) for i in given.values()]
        """They broadcast to `shape`."""

    def place(self, counter: Callable[[int], Element], elements: Sequence[Element]) -> Point:
        """The point of `x` for one of the selection, given an element of each of the indices."""
        point = {d: counter(loop) for d, loop in zip(self._others, self._loops, strict=True)}
        for d, element in zip(self._indexed, elements, strict=True):
            index = element.to(INDEX)
            point[d] = (index < 0).select(index + self._b.sizes.element(self._x.shape[d]), index)
        return [point[d] for d in range(self._x.rank)]


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _places(b: Builder, mask: Any) -> list[Tensor]:
    """For each dimension of a mask, the indices of its true elements. Their count is a new size."""
    if not mask.rank:
        raise Unsupported("it selects by a mask that has no dimensions")
    count = b.new_size(_count(b, mask))
    listed = _listed(b, mask, count)
    return [b.reshape(b.extract(listed, [0, d], [count, 1]), [count]) for d in range(mask.rank)]


def _count(b: Builder, x: Tensor) -> Element:
    return b.read(sum_of(b, b.convert(b.convert(x, torch.bool), torch.int64), range(x.rank)), []).to(INDEX)


def _listed(b: Builder, x: Tensor, count: Size) -> Tensor:
    """The points where `x` is not zero, a row for each. Every point is written, and the next may overwrite it."""

    def note(point: Point, carried: Sequence[Value]) -> list[Value]:
        rows, row = carried[0], Element(b.rewriter, carried[1])
        for d, index in enumerate(point):
            rows = nests.write(rows, [row, row.like(d)], index.to(I64))
        return [rows, (row + b.read(x, point).differs(0).to(INDEX)).value]

    room = b.full([count + 1, x.rank], 0, torch.int64)
    rows, _ = nests.nest(b.rewriter, b.indices(x.shape), [room.value, b.sizes.element(0).value], note)
    return b.extract(b.tensor(rows, room.shape, room.dtype), [0, 0], [count, x.rank])


@lowers("nonzero")
def _nonzero(b: Builder, x: Tensor) -> Tensor:
    count = simplified(b.result.shape[0])
    b.bind_size(count, _count(b, x))
    return _listed(b, x, count)


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    selection = _Selection(b, x, indices)
    for size, traced in zip(selection.shape, shape_of(b.result.shape), strict=True):
        if not b.sizes.knows(traced):
            b.bind_size(traced, b.sizes.element(size))
    result = b.map(selection.shape, x.dtype, selection.indices, lambda *at: b.read(x, selection.place(b.counter, at)))
    return b.tensor(result.value, b.result.shape, x.dtype)


@lowers("masked_select")
def _masked_select(b: Builder, x: Tensor, mask: Tensor) -> Tensor:
    rank = max(x.rank, mask.rank, 1)
    pairs = zip(*((1,) * (rank - tensor.rank) + tensor.shape for tensor in (x, mask)), strict=True)
    shape = [first if second == 1 else second for first, second in pairs]
    return _index(b, b.broadcast(x, shape), [b.broadcast(mask, shape)])


def _scattered(
    b: Builder, x: Tensor, shape: Shape, source: Tensor, place: Callable[[Point], Point], combine: Combine | None
) -> Tensor:
    """`x`, with the element of `source` at each point of `shape` put in its place, in order."""

    def put(point: Point, carried: Sequence[Value]) -> list[Value]:
        target, element = place(point), b.read(source, point)
        if combine is not None:
            element = combine(nests.read(b.rewriter, carried[0], target), element)
        return [nests.write(carried[0], target, element)]

    if 0 in shape:
        return x
    return b.tensor(nests.nest(b.rewriter, b.indices(shape), [x.value], put)[0], x.shape, x.dtype)


@lowers("index_put _unsafe_index_put")
def _index_put(b: Builder, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool = False) -> Tensor:
    values, add = b.convert(values, x.dtype), operator.or_ if x.dtype == torch.bool else operator.add
    *skipped, mask = indices
    if mask is not None and _is_mask(mask) and not any(skipped) and set(values.shape) <= {1}:
        mask = b.with_unit_axes(b.convert(mask, torch.bool), range(mask.rank, x.rank - len(skipped)))
        operands = [mask, x, b.reshape(values, ())]
        return b.map(x.shape, x.dtype, operands, lambda on, old, new: on.select(add(old, new) if adds else new, old))
    selection = _Selection(b, x, indices)
    whole = [b.broadcast(index, selection.shape) for index in selection.indices]
    values = b.broadcast(b.reshape(values, values.shape[max(values.rank - len(selection.shape), 0) :]), selection.shape)

    def place(point: Point) -> Point:
        return selection.place(point.__getitem__, [b.read(index, point) for index in whole])

    return _scattered(b, x, selection.shape, values, place, add if adds else None)


def scatter_along(
    b: Builder, x: Tensor, dimension: int, places: Tensor, source: Any, combine: Combine | None
) -> Tensor:
    rows, places = _at_least_1d(b, x), _at_least_1d(b, places)
    source = _at_least_1d(b, source) if isinstance(source, Tensor) else b.full(places.shape, source, x.dtype)

    def place(point: Point) -> Point:
        return with_item(point, x.axis(dimension), b.read(places, point).to(INDEX))

    return b.reshape(_scattered(b, rows, places.shape, b.convert(source, x.dtype), place, combine), x.shape)


@lowers("scatter.src scatter.value")
def _scatter(b: Builder, x: Tensor, dimension: int, places: Tensor, source: Any) -> Tensor:
    return scatter_along(b, x, dimension, places, source, None)


@lowers("scatter_add scatter.reduce scatter.value_reduce scatter_reduce.two")
def _scatter_reduce(
    b: Builder, x: Tensor, dimension: int, places: Tensor, source: Any, reduce: str = "sum", include_self: bool = True
) -> Tensor:
    wide = torch.int64 if x.dtype == torch.bool else computed_as(x.dtype)
    combiners: dict[str, tuple[Combine, float]] = {
        **dict.fromkeys(("sum", "add", "mean"), (operator.add, 0)),
        **dict.fromkeys(("prod", "multiply"), (operator.mul, 1)),
        "amax": (Element.maximum, extreme(wide, False)),
        "amin": (Element.minimum, extreme(wide, True)),
    }
    (combine, neutral), total = combiners[reduce], b.convert(x, wide)
    if not include_self:
        total = scatter_along(b, total, dimension, places, neutral, None)
    total = scatter_along(b, total, dimension, places, source, combine)
    if reduce == "mean":
        counts = scatter_along(b, b.full(x.shape, int(include_self), wide), dimension, places, 1, operator.add)
        divide = "arith.divf" if wide.is_floating_point else "arith.floordivsi"
        total = b.map(x.shape, wide, [total, counts], lambda element, count: element.apply(divide, count.maximum(1)))
    return b.convert(total, x.dtype)


@lowers("masked_scatter")
def _masked_scatter(b: Builder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    shape = b.result.shape
    x, mask = (_at_least_1d(b, b.broadcast(tensor, shape)) for tensor in (x, mask))
    places = _places(b, mask)
    taken = b.extract(b.reshape(source, [math.prod(source.shape)]), [0], places[0].shape)
    return b.reshape(_index_put(b, x, places, taken), shape)
