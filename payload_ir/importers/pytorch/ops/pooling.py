"""Poolings. Their windows slide over a padded copy, except adaptive ones of uneven sizes, which are loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul
from typing import Any

import torch

from payload_ir.core.affine import AffineMap, dim
from payload_ir.core.definition import Indexing
from payload_ir.core.ir import Value
from payload_ir.core.types import I64
from payload_ir.importers import nests
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DType, computed_as, extreme
from payload_ir.importers.pytorch.ops.convolutions import each, window_attributes
from payload_ir.importers.pytorch.ops.products import named
from payload_ir.importers.pytorch.ops.reductions import mean_of
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import at_least
from payload_ir.importers.pytorch.tensors import Builder, Tensor, shape_of

Numbers = Sequence[int] | int
Span = tuple[Element, Element, int]
"""The start of a window along one dimension, how many elements it has, and the distance between them."""


def _slide(b: Builder, x: Tensor, kind: str, neutral: float, window: list[list[int]]) -> Tensor:
    """`window` has the kernel's sizes, the strides, the padding and the dilations."""
    kernel, strides, padding, dilations = window
    shape, rank = shape_of(b.result.shape), len(kernel)
    lead, wide = x.rank - rank, computed_as(x.dtype)
    needed = [(shape[lead + d] - 1) * strides[d] + (kernel[d] - 1) * dilations[d] + 1 for d in range(rank)]
    high = [at_least(needed[d] - padding[d] - x.shape[lead + d], padding[d]) for d in range(rank)]
    padded = b.pad(b.convert(x, wide), [0] * lead + padding, [0] * lead + high, neutral)
    operands, init = [padded, b.empty(kernel, wide)], b.full(shape, neutral, wide)
    if (lead, rank) == (2, 2):
        return named(b, f"pooling_nchw_{kind}", operands, init, **window_attributes(strides, dilations))
    loops = x.rank + rank
    places = [dim(lead + d) * strides[d] + dim(x.rank + d) * dilations[d] for d in range(rank)]
    read = AffineMap.of(loops, [*map(dim, range(lead)), *places])
    maps = read, AffineMap.projection(loops, range(x.rank, loops)), AffineMap.projection(loops, range(x.rank))
    combine = Element.maximum if kind == "max" else Element.__add__
    indexing = Indexing(maps, (False,) * x.rank + (True,) * rank)
    return b.generic(operands, [init], indexing, lambda element, _, total: [combine(total, element)])[0]


def _window(rank: int, kernel: Numbers, strides: Numbers, padding: Numbers, dilations: Numbers) -> list[list[int]]:
    return [each(numbers, rank) for numbers in (kernel, strides or kernel, padding, dilations)]


def _over_windows(
    b: Builder, x: Tensor, rank: int, span: Callable[[int, Element], Span], dtype: DType, fold: Callable[..., Element]
) -> Tensor:
    """`fold` gets the count of a window's elements, and a function that runs a step on each of them and its place."""
    lead, wide = x.rank - rank, b.convert(x, computed_as(x.dtype))

    def pooled(point: nests.Point, carried: Sequence[Value]) -> list[Value]:
        spans = [span(d, point[lead + d]) for d in range(rank)]

        def place(offsets: nests.Point) -> tuple[Element, Element]:
            at = [start + offset * step for (start, _, step), offset in zip(spans, offsets, strict=True)]
            flat = reduce(lambda total, d: total * b.sizes.element(x.shape[lead + d]) + at[d], range(1, rank), at[0])
            return b.read(wide, [*point[:lead], *at]), flat.to(I64)

        def run(step: Callable[..., Sequence[Element]], *initial: Element) -> list[Element]:
            def body(offsets: nests.Point, state: Sequence[Value]) -> list[Value]:
                return [e.value for e in step(*place(offsets), *(Element(b.rewriter, value) for value in state))]

            final = nests.nest(b.rewriter, [count.value for _, count, _ in spans], [e.value for e in initial], body)
            return [Element(b.rewriter, value) for value in final]

        return [nests.write(carried[0], point, fold(reduce(mul, (count for _, count, _ in spans)), run))]

    result = b.empty(b.result.shape, dtype)
    return b.tensor(nests.nest(b.rewriter, b.indices(result.shape), [result.value], pooled)[0], result.shape, dtype)


def _greatest(b: Builder, x: Tensor, rank: int, span: Callable[[int, Element], Span], wanted: int) -> Tensor:
    """The maxima (0) or their places (1). The first of equals wins, but the last NaN."""

    def step(element: Element, place: Element, best: Element, where: Element) -> list[Element]:
        wins = (element > best) | element.is_nan() | (where < 0)
        return [wins.select(element, best), wins.select(place, where)]

    wide = computed_as(x.dtype)
    initial = b.scalar(extreme(wide, False), wide), b.scalar(-1, torch.int64)
    found = _over_windows(b, x, rank, span, (wide, torch.int64)[wanted], lambda _, run: run(step, *initial)[wanted])
    return found if wanted else b.convert(found, x.dtype)


def _max_pool(
    rank: int,
    b: Builder,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers = (),
    padding: Numbers = 0,
    dilations: Numbers = 1,
    *_: Any,
) -> list[Tensor | None]:
    window = _window(rank, kernel, strides, padding, dilations)

    def span(d: int, place: Element) -> Span:
        size, stride, low, dilation = (numbers[d] for numbers in window)
        start = place * stride - low
        end = (start + ((size - 1) * dilation + 1)).minimum(b.sizes.element(x.shape[d - rank]))
        start += (-start).maximum(0).apply("arith.ceildivsi", dilation) * dilation
        return start, (end - start).apply("arith.ceildivsi", dilation), dilation

    values = b.convert(_slide(b, x, "max", extreme(computed_as(x.dtype), False), window), x.dtype)
    return [values, _greatest(b, x, rank, span, 1) if b.is_used(1) else None]


def _average_pool(
    rank: int,
    b: Builder,
    x: Tensor,
    kernel: Numbers,
    strides: Numbers = (),
    padding: Numbers = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Tensor:
    window = _window(rank, kernel, strides, padding, 1)
    if divisor is None and not ceil_mode and (counts_padding or not any(window[2])):
        divisor = math.prod(window[0])

    def count(d: int) -> Element:
        size, stride, low, _ = (numbers[d] for numbers in window)
        start, counted = b.counter(x.rank - rank + d) * stride - low, low * counts_padding
        return (start + size).minimum(b.sizes.element(x.shape[d - rank] + counted)) - start.maximum(-counted)

    def mean(total: Element) -> Element:
        return total / (divisor or reduce(mul, map(count, range(rank))).to(total.type))

    totals = _slide(b, x, "sum", 0, window)
    return b.convert(b.map(totals.shape, totals.dtype, [totals], mean), x.dtype)


def _adaptive_span(b: Builder, x: Tensor, rank: int, d: int, place: Element) -> Span:
    size, count = b.sizes.element(x.shape[d - rank]), b.sizes.element(b.result.shape[d - rank])
    start = place * size / count
    return start, ((place + 1) * size).apply("arith.ceildivsi", count) - start, 1


def _adaptive_average_pool(rank: int, b: Builder, x: Tensor, _: Any) -> Tensor:
    shape, wide = shape_of(b.result.shape), computed_as(x.dtype)
    pairs = list(zip(x.shape[-rank:], shape[-rank:], strict=True))
    if all(count == 1 for _, count in pairs):
        return b.convert(b.reshape(mean_of(b, x, range(x.rank - rank, x.rank)), shape), x.dtype)
    if all(isinstance(size, int) and isinstance(count, int) and size % count == 0 for size, count in pairs):
        return _average_pool(rank, b, x, [size // count for size, count in pairs])

    def mean(count: Element, run: Callable[..., list[Element]]) -> Element:
        (total,) = run(lambda element, _, total: [total + element], b.scalar(0, wide))
        return total / count.to(total.type)

    return b.convert(_over_windows(b, x, rank, partial(_adaptive_span, b, x, rank), wide, mean), x.dtype)


def _adaptive_max_pool(rank: int, b: Builder, x: Tensor, _: Any) -> list[Tensor | None]:
    span = partial(_adaptive_span, b, x, rank)
    return [_greatest(b, x, rank, span, wanted) if b.is_used(wanted) else None for wanted in (0, 1)]


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    lowers(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d")(partial(_adaptive_average_pool, _rank))
    lowers(f"adaptive_max_pool{_rank}d")(partial(_adaptive_max_pool, _rank))
