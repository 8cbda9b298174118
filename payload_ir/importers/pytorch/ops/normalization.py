"""Softmax and the normalization layers, in a few ops each."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import computed_as, element_type
from payload_ir.importers.pytorch.ops.reductions import axes_of, extremum_of, fold, moments, sum_of
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.sizes import Size
from payload_ir.importers.pytorch.tensors import Builder, Shape, Tensor, shape_of


def _softmax_parts(b: Builder, x: Tensor, dimension: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each row's maximum, the row less that, its exponentials, and their sum."""
    axes, x = axes_of(x, dimension), b.convert(x, computed_as(b.result.dtype))
    greatest = b.with_unit_axes(extremum_of(b, x, axes, True), axes)
    shifted = b.map(x.shape, x.dtype, [x, greatest], operator.sub)
    powers = b.map(x.shape, x.dtype, [shifted], lambda element: element.apply("math.exp"))
    is_static = all(isinstance(x.shape[d], int) for d in axes)
    total = sum_of(b, powers, axes) if is_static else fold(b, powers, axes, 0, operator.add)
    return greatest, shifted, powers, b.with_unit_axes(b.convert(total, x.dtype), axes)


@lowers("_softmax")
def _softmax(b: Builder, x: Tensor, dimension: int, *_: Any) -> Tensor:
    *_parts, powers, total = _softmax_parts(b, x, dimension)
    return b.convert(b.map(x.shape, powers.dtype, [powers, total], operator.truediv), b.result.dtype)


def softmax_or_zeros(b: Builder, x: Tensor, dimension: int) -> Tensor:
    """Attention's own, in the dtype that it is computed in: a row that is wholly masked out gives zeros."""
    greatest, _shifted, powers, total = _softmax_parts(b, x, dimension)
    operands = [powers, total, greatest]
    return b.map(x.shape, powers.dtype, operands, lambda e, t, most: most.equals(-math.inf).select(0, e / t))


@lowers("_safe_softmax")
def _safe_softmax(b: Builder, x: Tensor, dimension: int, *_: Any) -> Tensor:
    return b.convert(softmax_or_zeros(b, x, dimension), b.result.dtype)


@lowers("_log_softmax")
def _log_softmax(b: Builder, x: Tensor, dimension: int, *_: Any) -> Tensor:
    _greatest, shifted, _powers, total = _softmax_parts(b, x, dimension)
    logarithm = b.map(total.shape, total.dtype, [total], lambda element: element.apply("math.log"))
    return b.convert(b.map(x.shape, shifted.dtype, [shifted, logarithm], operator.sub), b.result.dtype)


def _inverse_deviation(b: Builder, variance: Tensor, epsilon: Size) -> Tensor:
    variance = b.convert(variance, computed_as(variance.dtype))
    offset = b.scalar(epsilon, variance.dtype)
    return b.map(variance.shape, variance.dtype, [variance], lambda element: (element + offset).apply("math.rsqrt"))


def _normalized(
    b: Builder, x: Tensor, mean: Tensor, scale: Tensor, weight: Tensor | None, bias: Tensor | None
) -> Tensor:
    steps = (operator.sub, mean), (operator.mul, scale), (operator.mul, weight), (operator.add, bias)
    given = [(combine, tensor) for combine, tensor in steps if tensor is not None]
    wide = element_type(computed_as(x.dtype))

    def body(element: Element, *others: Element) -> Element:
        element = element.to(wide)
        for (combine, _), other in zip(given, others, strict=True):
            element = combine(element, other.to(wide))
        return element.to(element_type(x.dtype))

    return b.map(x.shape, x.dtype, [x, *(tensor for _, tensor in given)], body)


def _standardized(
    b: Builder, x: Tensor, axes: Sequence[int], weight: Tensor | None, bias: Tensor | None, epsilon: Size
) -> list[Tensor | None]:
    """The result, the mean and the inverse deviation, each as the op gives it."""
    variance, mean = moments(b, x, axes)
    statistics = mean, _inverse_deviation(b, variance, epsilon)
    centre, scale = (b.with_unit_axes(statistic, axes) for statistic in statistics)
    results = zip((_normalized(b, x, centre, scale, weight, bias), *statistics), b.node.meta["val"], strict=True)
    return [
        b.reshape(b.convert(tensor, traced.dtype), traced.shape) if b.is_used(position) else None
        for position, (tensor, traced) in enumerate(results)
    ]


def _by_channel(b: Builder, x: Tensor, tensor: Tensor) -> Tensor:
    return b.with_unit_axes(tensor, range(1, x.rank - 1))


@lowers("native_layer_norm")
def _layer_norm(
    b: Builder, x: Tensor, shape: Shape, weight: Tensor | None, bias: Tensor | None, epsilon: Size
) -> list[Tensor | None]:
    return _standardized(b, x, range(x.rank - len(shape), x.rank), weight, bias, epsilon)


@lowers("native_group_norm")
def _group_norm(b: Builder, x: Tensor, weight: Tensor | None, bias: Tensor | None, *sizes: Size) -> list[Tensor | None]:
    batch, channels, area, groups, epsilon = sizes
    shape = shape_of([batch, groups, channels // groups, area])
    weight, bias = (t and b.with_unit_axes(b.reshape(t, shape[1:3]), [2]) for t in (weight, bias))
    return _standardized(b, b.reshape(x, shape), [2, 3], weight, bias, epsilon)


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(
    b: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _: Size,
    epsilon: Size,
) -> list[Tensor | None]:
    centre, scale = (_by_channel(b, x, tensor) for tensor in (mean, _inverse_deviation(b, variance, epsilon)))
    weight, bias = (tensor and _by_channel(b, x, tensor) for tensor in (weight, bias))
    return [_normalized(b, x, centre, scale, weight, bias), None, None]
