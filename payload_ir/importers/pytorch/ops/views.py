"""Ops that move elements, to places that do not depend on data."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import sympy
import torch

from payload_ir.core.attributes import IntegerAttr
from payload_ir.importers.elements import Element
from payload_ir.importers.nests import Point, with_item
from payload_ir.importers.pytorch.dtypes import Unsupported, element_type
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size, at_least, at_most, simplified
from payload_ir.importers.pytorch.tensors import Builder, Shape, Tensor, shape_of, tensor_type


def only_at(x: Tensor, axis: int, item: Size, others: Size) -> list[Size]:
    return [item if d == axis else others for d in range(x.rank)]


def narrowed(b: Builder, x: Tensor, axis: int, start: Size, length: Size, step: Size = 1) -> Tensor:
    sizes = [*x.shape[:axis], length, *x.shape[axis + 1 :]]
    return b.extract(x, only_at(x, axis, start, 0), sizes, only_at(x, axis, step, 1))


@lowers("alias clone detach lift_fresh_copy prims::view_of")
def _same(b: Builder, x: Tensor, **_: Any) -> Tensor:
    return x


@lowers("view _unsafe_view squeeze squeeze.dim squeeze.dims prims::squeeze prims::split_dim prims::collapse_view")
def _reshape(b: Builder, x: Tensor, *_: Any) -> Tensor:
    return b.reshape(x, b.result.shape)


@lowers("view.dtype")
def _reinterpret(b: Builder, x: Tensor, dtype: Any) -> Tensor:
    if dtype.itemsize != x.dtype.itemsize or torch.bool in (dtype, x.dtype):
        raise Unsupported("it reads elements as a type of another width")
    type = element_type(dtype)
    return b.map(x.shape, dtype, [x], lambda e: Element(b.rewriter, b.rewriter.value("arith.bitcast", [e.value], type)))


@lowers("unsqueeze")
def _unsqueeze(b: Builder, x: Tensor, dimension: int) -> Tensor:
    return b.with_unit_axes(x, [dimension % (x.rank + 1)])


@lowers("expand")
def _expand(b: Builder, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return b.broadcast(x, b.result.shape)


@lowers("prims::broadcast_in_dim")
def _broadcast_in_dim(b: Builder, x: Tensor, shape: Shape, dimensions: Sequence[int]) -> Tensor:
    return b.broadcast(b.with_unit_axes(x, [d for d in range(len(shape)) if d not in dimensions]), shape)


@lowers("copy")
def _copy(b: Builder, x: Tensor, source: Tensor, *_: Any) -> Tensor:
    extra = max(source.rank - x.rank, 0)
    return b.broadcast(b.convert(b.reshape(source, source.shape[extra:]), x.dtype), x.shape)


@lowers("permute")
def _permute(b: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    return b.permute(x, [x.axis(d) for d in order])


@lowers("repeat")
def _repeat(b: Builder, x: Tensor, repeats: Shape) -> Tensor:
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.rank) + x.shape, strict=True))
    spaced = b.reshape(x, [size for _, own in pairs for size in (1, own)])
    return b.reshape(b.broadcast(spaced, [size for pair in pairs for size in pair]), b.result.shape)


def _from_start(index: Size, size: Size) -> Size:
    """An index that may count from the end."""
    sign = sympy.sympify(index)
    if sign.is_nonnegative or sign.is_negative:
        return index if sign.is_nonnegative else index + size
    return index - size * at_least(at_most(index, 0), -1)


def _start(start: Size | None, size: Size) -> Size:
    return 0 if start is None or start == 0 else at_most(at_least(_from_start(start, size), 0), size)


@lowers("slice.Tensor")
def _slice(b: Builder, x: Tensor, dimension: int = 0, start: Size = None, end: Size = None, step: Size = 1) -> Tensor:
    axis = x.axis(dimension)
    start, length = _start(start, x.shape[axis]), simplified(b.result.shape[axis])
    if not b.sizes.knows(length):  # PyTorch could not tell where data would put the bounds
        end = x.shape[axis] if end is None else _start(end, x.shape[axis])
        b.bind_size(length, b.sizes.element(at_least(end - start, 0)).apply("arith.ceildivsi", b.sizes.element(step)))
    return narrowed(b, x, axis, start, length, step)


@lowers("slice_scatter")
def _slice_scatter(
    b: Builder, x: Tensor, part: Tensor, dimension: int = 0, start: Size = None, _: Size = None, step: Size = 1
) -> Tensor:
    axis = x.axis(dimension)
    offsets = only_at(x, axis, _start(start, x.shape[axis]), 0)
    return b.insert(b.convert(part, x.dtype), x, offsets, only_at(x, axis, step, 1))


@lowers("select.int")
def _select(b: Builder, x: Tensor, dimension: int, index: Size) -> Tensor:
    axis = x.axis(dimension)
    return b.reshape(narrowed(b, x, axis, _from_start(index, x.shape[axis]), 1), b.result.shape)


@lowers("select_scatter")
def _select_scatter(b: Builder, x: Tensor, part: Tensor, dimension: int, index: Size) -> Tensor:
    axis = x.axis(dimension)
    part = b.with_unit_axes(b.convert(part, x.dtype), [axis])
    return b.insert(part, x, only_at(x, axis, _from_start(index, x.shape[axis]), 0))


@lowers("split_with_sizes")
def _split(b: Builder, x: Tensor, lengths: Shape, dimension: int = 0) -> list[Tensor]:
    starts = accumulate(lengths, initial=0)
    return [narrowed(b, x, x.axis(dimension), start, length) for start, length in zip(starts, lengths, strict=False)]


@lowers("cat")
def _concatenate(b: Builder, parts: Sequence[Tensor], dimension: int = 0) -> Tensor:
    shape, dtype = b.result.shape, b.result.dtype
    values = [b.convert(part, dtype).value for part in parts if 0 not in part.shape]
    axis, type = IntegerAttr(dimension % len(shape)), tensor_type(shape, dtype)
    return b.tensor(
        b.rewriter.value("tensor.concat", values, type, dim=axis) if values[1:] else values[0], shape, dtype
    )


@lowers("constant_pad_nd")
def _pad(b: Builder, x: Tensor, amounts: Shape, number: Size = 0) -> Tensor:
    amounts = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    return b.pad(x, amounts[::2][::-1], amounts[1::2][::-1], number)


def _pad_from_inside(b: Builder, x: Tensor, amounts: Shape, inside: Callable[[Element, Element], Element]) -> Tensor:
    """`inside` moves a position, given the last one. What it gives is clamped, so the read provably cannot fail."""
    lows = {x.rank - 1 - at: low for at, low in enumerate(amounts[::2])}

    def source(dimension: int, index: Element) -> Element:
        last = b.sizes.element(x.shape[dimension] - 1)
        return inside(index - b.sizes.element(lows[dimension]), last).maximum(0).minimum(last)

    def element(point: Point) -> Element:
        return b.read(x, [source(d, i) if d in lows else i for d, i in enumerate(point)])

    return b.generate(b.result.shape, x.dtype, element)


@lowers("replication_pad1d replication_pad2d replication_pad3d")
def _replication_pad(b: Builder, x: Tensor, amounts: Shape) -> Tensor:
    return _pad_from_inside(b, x, amounts, lambda index, last: index)


@lowers("reflection_pad1d reflection_pad2d reflection_pad3d")
def _reflection_pad(b: Builder, x: Tensor, amounts: Shape) -> Tensor:
    return _pad_from_inside(b, x, amounts, lambda index, last: last - abs(last - abs(index)))


@lowers("flip")
def flip(b: Builder, x: Tensor, dimensions: Sequence[int]) -> Tensor:
    axes = {x.axis(d) for d in dimensions}

    def element(point: Point) -> Element:
        return b.read(x, [b.sizes.element(x.shape[d] - 1) - i if d in axes else i for d, i in enumerate(point)])

    return b.generate(x.shape, x.dtype, element)


@lowers("diagonal")
def _diagonal(b: Builder, x: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    def element(point: Point) -> Element:
        *others, along = point
        moved = {x.axis(first): along + max(-offset, 0), x.axis(second): along + max(offset, 0)}
        return b.read(x, [moved[d] if d in moved else others.pop(0) for d in range(x.rank)])

    return b.generate(b.result.shape, x.dtype, element)


@lowers("diagonal_scatter")
def _diagonal_scatter(b: Builder, x: Tensor, part: Tensor, offset: int = 0, first: int = 0, second: int = 1) -> Tensor:
    rows, columns = x.axis(first), x.axis(second)

    def element(point: Point) -> Element:
        along = point[rows].minimum(point[columns]).minimum(b.sizes.element(part.shape[-1] - 1))
        new = b.read(part, [*(i for d, i in enumerate(point) if d not in (rows, columns)), along])
        return (point[columns] - point[rows]).equals(offset).select(new, b.read(x, point))

    part = b.convert(part, x.dtype)
    return x if 0 in part.shape else b.generate(x.shape, x.dtype, element)


@lowers("unfold")
def _unfold(b: Builder, x: Tensor, dimension: int, _: int, step: int) -> Tensor:
    if not x.rank:
        return b.reshape(x, b.result.shape)
    axis = x.axis(dimension)
    return b.generate(b.result.shape, x.dtype, lambda p: b.read(x, with_item(p[:-1], axis, p[axis] * step + p[-1])))


@lowers("as_strided")
def _as_strided(b: Builder, x: Tensor, shape: Shape, strides: Shape, offset: Size | None = None) -> Tensor:
    """It addresses memory, so the argument's elements are first put in the order that PyTorch stores them in."""
    traced = b.node.args[0].meta["val"]
    stored = dict(enumerate(shape_of(traced.stride())))
    order: list[int] = [d for d in range(x.rank) if x.shape[d] == 1]
    while len(order) < x.rank:
        count = simplified(math.prod(x.shape[d] for d in order))
        following = [d for d in range(x.rank) if d not in order and stored[d] == count]
        if not following:
            raise Unsupported("its argument has gaps in memory", "call `.contiguous()` on the argument")
        order.insert(0, following[0])
    memory = b.reshape(b.permute(x, order), [math.prod(x.shape)])
    start = b.sizes.element(0 if offset is None else offset - simplified(traced.storage_offset()))

    def element(point: Point) -> Element:
        return b.read(memory, [sum((i * b.sizes.element(n) for i, n in zip(point, strides, strict=True)), start)])

    return b.generate(shape, x.dtype, element)
