"""Functions that MLIR's math dialect lacks. They are computed in f64, where their terms may cancel harmlessly."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce

import torch

from payload_ir.core.types import IntegerType, Type
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import converted, element_type
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.tensors import Builder, Tensor

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_LARGE = 10
"""From here on, Stirling's series with those numbers is exact in f64. A smaller argument is first raised by this."""


def _log(x: Element) -> Element:
    return x.apply("math.log")


def _series(x: Element, coefficients: Sequence[float]) -> Element:
    """In the powers of `1 / x**2`, from the zeroth."""
    ratio = 1 / (x * x)
    return reduce(lambda total, term: total * ratio + term, reversed(coefficients), x.like(0))


def _angle(x: Element) -> Element:
    """`pi * x` less its half turns, which are taken off before it is rounded."""
    return (x - x.apply("math.roundeven")) * math.pi


def _log_gamma(x: Element) -> Element:
    y = (x < 0).select(1 - x, x)
    z = (y < _LARGE).select(y + _LARGE, y)
    rest = _series(z, [number / (n * (n - 1)) for n, number in _BERNOULLI.items()]) / z
    total = (z - 0.5) * _log(z) - z + math.log(2 * math.pi) / 2 + rest
    total = (y < _LARGE).select(total - _log(reduce(operator.mul, (y + n for n in range(_LARGE)))), total)
    total = (x < 0).select(math.log(math.pi) - _log(abs(_angle(x).apply("math.sin"))) - total, total)
    return abs(x).equals(math.inf).select(math.inf, (x.equals(1) | x.equals(2)).select(0, total))


def _digamma(x: Element) -> Element:
    y = (x < 0).select(1 - x, x)
    z = (y < _LARGE).select(y + _LARGE, y)
    total = _log(z) - 0.5 / z - _series(z, [0, *(number / n for n, number in _BERNOULLI.items())])
    total = (y < _LARGE).select(total - sum((1 / (y + n) for n in range(1, _LARGE)), 1 / y), total)
    angle = _angle(x)
    return (x < 0).select(angle.equals(0).select(math.nan, total - math.pi / angle.apply("math.tan")), total)


def _inverse_erf(x: Element) -> Element:
    """Winitzki's estimate has nearly three digits, and each of Halley's steps triples them."""
    size, fit = abs(x), 0.147
    logarithm = _log((1 - size) * (size + 1)).minimum(0)
    middle = logarithm / 2 + 2 / (math.pi * fit)
    y = ((middle * middle - logarithm / fit).apply("math.sqrt") - middle).apply("math.sqrt")
    for _ in range(3):
        excess = (size < 0.5).select(y.apply("math.erf") - size, (1 - size) - y.apply("math.erfc"))
        step = excess * (y * y).apply("math.exp") * (math.sqrt(math.pi) / 2)
        y -= step / (y * step + 1)
    return size.equals(1).select(math.inf, y).apply("math.copysign", x)


def _in_f64(formula: Callable[[Element], Element], b: Builder, x: Tensor) -> Tensor:
    dtype = b.result.dtype
    return b.map(x.shape, dtype, [x], lambda e: formula(converted(e, x.dtype, torch.float64)).to(element_type(dtype)))


lowers("lgamma")(partial(_in_f64, _log_gamma))
lowers("digamma")(partial(_in_f64, _digamma))
lowers("erfinv")(partial(_in_f64, _inverse_erf))


@lowers("nextafter")
def _next_after(b: Builder, start: Tensor, goal: Tensor) -> Tensor:
    """Floats of one sign lie in the order of their bits."""
    dtype = b.result.dtype

    def read_as(element: Element, type: Type) -> Element:
        return Element(b.rewriter, b.rewriter.value("arith.bitcast", [element.value], type))

    def body(x: Element, y: Element) -> Element:
        x = x.equals(0).select(x.apply("math.copysign", y), x)
        bits = read_as(x, IntegerType(x.width))
        moved = read_as(((x < y) ^ (bits < 0)).select(bits + 1, bits - 1), x.type)
        return x.is_nan().select(x, (y.is_nan() | x.equals(y)).select(y, moved))

    return b.map(b.result.shape, dtype, [b.convert(start, dtype), b.convert(goal, dtype)], body)
