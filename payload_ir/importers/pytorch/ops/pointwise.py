"""Elementwise ops. Each is a formula on elements, and PyTorch's rules of promotion are applied around it."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from payload_ir.core.types import I1
from payload_ir.importers.elements import Element
from payload_ir.importers.pytorch.dtypes import DType, computed_as, converted, element_type
from payload_ir.importers.pytorch.ops.registry import lowers
from payload_ir.importers.pytorch.tensors import Builder, Tensor

Formula = Callable[..., Element]


def _apply(b: Builder, formula: Formula, operands: Any, common: DType, wide: DType, scalars: DType) -> Tensor:
    """Tensors are converted to `common` and numbers to `scalars`, then all to `wide`, in which `formula` works."""

    def body(*elements: Element) -> Element:
        remaining = iter(elements)

        def widened(operand: Any) -> Element | None:
            if isinstance(operand, Tensor):
                return converted(converted(next(remaining), operand.dtype, common), common, wide)
            return None if operand is None else converted(b.scalar(operand, scalars), scalars, wide)

        return formula(*map(widened, operands)).to(element_type(b.result.dtype))

    return b.map(b.result.shape, b.result.dtype, [x for x in operands if isinstance(x, Tensor)], body)


def _arithmetic(formula: Formula, b: Builder, *operands: Any, **options: Any) -> Tensor:
    wide = computed_as(b.result.dtype)
    scalars = wide if wide.is_floating_point else b.result.dtype
    return _apply(b, partial(formula, **options), operands, b.result.dtype, wide, scalars)


def _bitwise(formula: Formula, b: Builder, *operands: Any) -> Tensor:
    return _apply(b, formula, operands, b.result.dtype, b.result.dtype, b.result.dtype)


def _logical(formula: Formula, b: Builder, *operands: Any) -> Tensor:
    return _apply(b, formula, operands, torch.bool, torch.bool, torch.bool)


def _predicate(formula: Formula, b: Builder, *operands: Any) -> Tensor:
    traced = [argument.meta["val"] if isinstance(argument, torch.fx.Node) else argument for argument in b.node.args]
    _, common = elementwise_dtypes(*traced, type_promotion_kind=ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH)
    return _apply(b, formula, operands, common, computed_as(common), common)


def _declare(kind: Callable[..., Tensor], formulas: dict[str, Formula]) -> None:
    for names, formula in formulas.items():
        lowers(names)(partial(kind, formula))


def _math(name: str) -> Formula:
    return lambda x, *others: x.apply(f"math.{name}", *others)


def _whole(name: str) -> Formula:
    return lambda x: x.apply(f"math.{name}") if x.is_float else x


def _sigmoid(x: Element) -> Element:
    return 1 / ((-x).apply("math.exp") + 1)


def _gelu(x: Element, approximate: str = "none") -> Element:
    if approximate == "tanh":
        step = ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).apply("math.tanh")
    else:
        step = (x * math.sqrt(0.5)).apply("math.erf")
    return x * 0.5 * (step + 1)


def _elu(x: Element, *given: Element) -> Element:
    alpha, scale, input_scale = (*given, *[x.like(1)] * (3 - len(given)))
    return (x > 0).select(x * scale, (x * input_scale).apply("math.expm1") * (alpha * scale))


def _clamp(x: Element, low: Element | None = None, high: Element | None = None) -> Element:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


def _rounds_down(rest: Element, divisor: Element) -> Element:
    """Whether a quotient that was truncated lies above its floor."""
    return rest.differs(0) & ((rest < 0) ^ (divisor < 0))


def _remainder(x: Element, y: Element) -> Element:
    rest = x % y
    return _rounds_down(rest, y).select(rest + y, rest)


def _divide(x: Element, y: Element, rounding_mode: str | None = None) -> Element:
    if rounding_mode != "floor":
        return _whole("trunc")(x / y) if rounding_mode else x / y
    rest = x % y
    quotient = (x - rest) / y
    quotient = _rounds_down(rest, y).select(quotient - 1, quotient)
    if not x.is_float:
        return quotient
    floor = quotient.apply("math.floor")
    nearest = (quotient - floor > 0.5).select(floor + 1, floor)  # the division may have rounded
    return y.equals(0).select(x / y, quotient.equals(0).select(x.like(0).apply("math.copysign", x / y), nearest))


def _power(x: Element, y: Element) -> Element:
    if x.is_float:
        return x.apply("math.powf", y)
    vanishes = x.equals(0) & (y < 0)
    return vanishes.select(0, vanishes.select(1, x).apply("math.ipowi", y))


def _shift_left(x: Element, y: Element) -> Element:
    fits = (y >= 0) & (y < x.width)
    return fits.select(x.apply("arith.shli", fits.select(y, 0)), 0)


def _shift_right(x: Element, y: Element) -> Element:
    return x.apply("arith.shrsi", ((y >= 0) & (y < x.width)).select(y, x.width - 1))


def _hypot(x: Element, y: Element) -> Element:
    large, small = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    ratio = large.equals(0).select(0, small / large)
    return (_is_infinite(x) | _is_infinite(y)).select(math.inf, large * (ratio * ratio + 1).apply("math.sqrt"))


def _round_to(x: Element, decimals: int) -> Element:
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (x / scale).apply("math.roundeven") * scale
    return (x * scale).apply("math.roundeven") / scale


def _is_infinite(x: Element) -> Element:
    return abs(x).equals(math.inf) if x.is_float else x.is_nan()


def log_add_exp(x: Element, y: Element) -> Element:
    larger = x.maximum(y)
    return (x.equals(y) & _is_infinite(x)).select(x, larger + (-abs(x - y)).apply("math.exp").apply("math.log1p"))


_SAME_IN_MLIR = "acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 rsqrt"
_declare(_arithmetic, {name: _math(name) for name in f"{_SAME_IN_MLIR} sin sinh sqrt tan tanh".split()})
_declare(_arithmetic, {name: _whole(name) for name in ("ceil", "floor", "trunc")})
_declare(
    _arithmetic,
    {
        "abs": abs,
        "neg": operator.neg,
        "mul.Tensor mul.Scalar": operator.mul,
        "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode": _divide,
        "floor_divide floor_divide.Scalar": partial(_divide, rounding_mode="floor"),
        "fmod.Tensor fmod.Scalar": operator.mod,
        "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": _remainder,
        "reciprocal": lambda x: 1 / x,
        "pow.Tensor_Tensor pow.Scalar": _power,
        "maximum": Element.maximum,
        "minimum": Element.minimum,
        "fmax": lambda x, y: (y.is_nan() | (x > y)).select(x, y),
        "fmin": lambda x, y: (y.is_nan() | (x < y)).select(x, y),
        "clamp clamp.Tensor": _clamp,
        "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
        "round": _whole("roundeven"),
        "round.decimals": _round_to,
        "sign": lambda x: (x > 0).to(x.type) - (x < 0).to(x.type),
        "copysign.Tensor copysign.Scalar": _math("copysign"),
        "hypot": _hypot,
        "logaddexp": log_add_exp,
        "relu": lambda x: (x < 0).select(0, x),
        "leaky_relu": lambda x, slope=0.01: (x > 0).select(x, x * slope),
        "sigmoid": _sigmoid,
        "silu": lambda x: x / ((-x).apply("math.exp") + 1),
        "gelu": _gelu,
        "elu": _elu,
    },
)
for _side, _formula in (("left", _shift_left), ("right", _shift_right)):
    _names = f"bitwise_{_side}_shift.Tensor bitwise_{_side}_shift.Tensor_Scalar"
    _declare(_arithmetic, {f"{_names} __{_side[0]}shift__.Tensor __{_side[0]}shift__.Scalar": _formula})
_LOGIC: dict[str, Formula] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_declare(_bitwise, {f"bitwise_{name}.Tensor bitwise_{name}.Scalar": formula for name, formula in _LOGIC.items()})
_declare(_bitwise, {"bitwise_not": operator.invert})
_declare(_logical, {f"logical_{name}": formula for name, formula in (_LOGIC | {"not": operator.invert}).items()})
_COMPARISONS: dict[str, Formula] = {name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")}
_COMPARISONS |= {"eq": Element.equals, "ne": Element.differs}
_declare(_predicate, {f"{name}.Tensor {name}.Scalar": formula for name, formula in _COMPARISONS.items()})
_declare(
    _predicate,
    {
        "isnan": Element.is_nan,
        "isinf": _is_infinite,
        "signbit": lambda x: (x.like(1).apply("math.copysign", x) if x.is_float else x) < 0,
    },
)


def _scaled_sum(combine: Formula, b: Builder, x: Any, y: Any, alpha: Any = 1) -> Tensor:
    def formula(first: Element, second: Element, factor: Element) -> Element:
        return combine(first, second if alpha == 1 else second * factor)

    return _apply(b, formula, (x, y, alpha), b.result.dtype, computed_as(b.result.dtype), b.result.dtype)


_declare(_scaled_sum, {"add.Tensor add.Scalar": operator.add, "sub.Tensor sub.Scalar": operator.sub})

_CHEAP_POWERS: dict[float, Formula] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: _math("sqrt"),
    -0.5: _math("rsqrt"),
}


@lowers("pow.Tensor_Scalar")
def _constant_power(b: Builder, x: Tensor, exponent: Any) -> Tensor:
    if exponent in _CHEAP_POWERS:
        return _arithmetic(_CHEAP_POWERS[exponent], b, x)
    return _arithmetic(_power, b, x, exponent)


@lowers("where.self")
def _where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    dtype = b.result.dtype

    def body(chosen: Element, first: Element, second: Element) -> Element:
        return chosen.to(I1).select(converted(first, x.dtype, dtype), converted(second, y.dtype, dtype))

    return b.map(b.result.shape, dtype, [condition, x, y], body)


@lowers("_to_copy prims::convert_element_type")
def _to(b: Builder, x: Tensor, *_: Any, **__: Any) -> Tensor:
    return b.convert(x, b.result.dtype)
