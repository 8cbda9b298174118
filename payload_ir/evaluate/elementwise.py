"""arith and math. One function serves a scalar, a vector, a tensor and all the points of a structured op."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import cache

import numpy as np

from payload_ir.call_convention.arrays import scalar_of
from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation
from payload_ir.core.types import BF16, ShapedType, Type, is_memref, is_tensor
from payload_ir.dialects.arith.casts import ROUNDING_MODES
from payload_ir.dialects.arith.reals import float_outcomes
from payload_ir.evaluate.evaluator import Evaluator, Function, runs
from payload_ir.evaluate.faults import Fault, unsupported
from payload_ir.evaluate.numbers import (
    Lanes,
    as_signed,
    as_unsigned,
    constant_value,
    converter,
    dtype_for,
    from_bits,
    garbage,
    is_native,
    to_bits,
    width_of,
)
from payload_ir.interfaces.comparisons import predicate_of


def _dividing(function: Function) -> Function:
    def divide(a: Lanes, b: Lanes) -> Lanes:
        if not b.all():
            raise Fault("divides by zero")
        return function(a, b)

    return divide


def _integer_power(base: Lanes, exponent: Lanes) -> Lanes:
    if ((base == 0) & (exponent < 0)).any():
        raise Fault("divides by zero")
    power = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (base != 1) & (base != -1), 0, power)


def _maximum(pick: Function) -> Function:
    """NumPy leaves open which of two zeros it picks."""
    return lambda a, b: np.where((a == 0) & (b == 0), a + b, pick(a, b))[()]


def _minimum(pick: Function) -> Function:
    return lambda a, b: np.where((a == 0) & (b == 0), -(-a - b), pick(a, b))[()]


def _each(function: Callable[[float], float]) -> Function:
    """For what NumPy lacks."""
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)[()]


def _round_half_away(x: Lanes) -> Lanes:
    whole = np.trunc(x)
    return np.copysign(whole + np.copysign(abs(x - whole) >= 0.5, x), x)


def _real_power(base: Lanes, exponent: Lanes) -> Lanes:
    """C's `pow`. NumPy takes a square root for the exponent 0.5, which differs at -0 and at -infinity."""
    return np.power(np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), abs(base), base), exponent)


def _float_power(base: Lanes, exponent: Lanes) -> Lanes:
    return np.power(base.astype(np.float64), as_signed(exponent).astype(np.float64))


def _named(dialect: str, **functions: Function) -> dict[str, Function]:
    return {f"{dialect}.{name}": function for name, function in functions.items()}


_SIGNED = _named(
    "arith",
    addi=operator.add, subi=operator.sub, muli=operator.mul, andi=operator.and_, ori=operator.or_, xori=operator.xor,
    shli=np.left_shift, shrsi=np.right_shift, maxsi=np.maximum, minsi=np.minimum,
    divsi=_dividing(lambda a, b: (a - np.fmod(a, b)) // b), remsi=_dividing(np.fmod),
    floordivsi=_dividing(operator.floordiv), ceildivsi=_dividing(lambda a, b: a // b + (a % b != 0)),
) | _named("math", absi=abs, ipowi=_integer_power)  # fmt: skip
_UNSIGNED = _named(
    "arith",
    shrui=np.right_shift, maxui=np.maximum, minui=np.minimum, divui=_dividing(operator.floordiv),
    remui=_dividing(operator.mod), ceildivui=_dividing(lambda a, b: a // b + (a % b != 0)),
) | _named("math", ctpop=np.bitwise_count)  # fmt: skip
_EXACT = _named(
    "arith",
    addf=operator.add, subf=operator.sub, mulf=operator.mul, divf=operator.truediv, remf=np.fmod, negf=operator.neg,
    maximumf=_maximum(np.maximum), minimumf=_minimum(np.minimum), maxnumf=_maximum(np.fmax), minnumf=_minimum(np.fmin),
) | _named(
    "math",
    absf=abs, copysign=np.copysign, ceil=np.ceil, floor=np.floor, trunc=np.trunc, roundeven=np.rint, sqrt=np.sqrt,
    round=_round_half_away, clampf=lambda x, low, high: np.maximum(np.minimum(x, high), low), fpowi=_float_power,
)  # fmt: skip
_IN_DOUBLES = _named(
    "math",
    acos=np.arccos, acosh=np.arccosh, asin=np.arcsin, asinh=np.arcsinh, atan=np.arctan, atanh=np.arctanh,
    atan2=np.arctan2, cbrt=np.cbrt, cos=np.cos, cosh=np.cosh, sin=np.sin, sinh=np.sinh, tan=np.tan, tanh=np.tanh,
    erf=_each(math.erf), erfc=_each(math.erfc), exp=np.exp, exp2=np.exp2, expm1=np.expm1, log=np.log, log10=np.log10,
    log1p=np.log1p, log2=np.log2, powf=_real_power, rsqrt=lambda x: 1 / np.sqrt(x),
)  # fmt: skip
_PLAIN_OPERATORS = (operator.add, operator.sub, operator.mul, operator.truediv, operator.and_, operator.or_)


@cache
def arithmetic(name: str, type: Type) -> Function:
    """The function of an op whose operands and result all have this type."""
    convert, width = converter(type), width_of(type)
    if name in _UNSIGNED:
        return lambda *operands: convert(_UNSIGNED[name](*(as_unsigned(each, width) for each in operands)))
    if name in _IN_DOUBLES:
        return lambda *operands: convert(_IN_DOUBLES[name](*(each.astype(np.float64) for each in operands)))
    if name == "math.fma":
        wide = np.longdouble if width == 64 else np.float64
        return lambda a, b, c: convert(a.astype(wide) * b + c)
    function = _SIGNED.get(name) or _EXACT[name]
    if width == 1:
        return lambda *operands: convert(function(*map(as_signed, operands)))
    if is_native(type) and function in _PLAIN_OPERATORS:
        return function
    return lambda *operands: convert(function(*operands))


def _comparison(op: Operation) -> Function:
    predicate, width = predicate_of(op), width_of(op.operands[0].type)
    compare: Function = getattr(operator, predicate[-2:])
    if predicate.startswith("u"):
        return lambda a, b: compare(as_unsigned(a, width), as_unsigned(b, width))
    return (lambda a, b: compare(as_signed(a), as_signed(b))) if width == 1 else compare


def _float_comparison(op: Operation) -> Function:
    tests: dict[str, Function] = {
        "<": operator.lt, "=": operator.eq, ">": operator.gt, "?": lambda a, b: (a != a) | (b != b),
    }  # fmt: skip
    chosen = [tests[outcome] for outcome in float_outcomes(op)] or [lambda a, b: (a < b) & (a > b)]

    def compare(a: Lanes, b: Lanes) -> Lanes:
        holds = chosen[0](a, b)
        for test in chosen[1:]:
            holds = holds | test(a, b)
        return holds

    return compare


def select(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(condition, chosen, otherwise) if condition.ndim else chosen if condition else otherwise


def cast(source: Type, target: Type, is_unsigned: bool = False) -> Function:
    """Between any two types of numbers. `is_unsigned` is about whichever of them is an integer."""
    convert, width = converter(target), width_of(source)
    if dtype_for(source).kind != "f":
        return lambda x: convert(as_unsigned(x, width) if is_unsigned else as_signed(x))
    if dtype_for(target).kind != "f":
        return lambda x: convert(x.astype(np.uint64 if is_unsigned else np.int64))
    return convert


def _truncate_float(op: Operation) -> Function:
    type, convert = op.result.type, converter(op.result.type)
    found = op.find("roundingmode", IntegerAttr)
    mode = ROUNDING_MODES[found.value if found else 0]

    def directed(x: Lanes) -> Lanes:
        nearest = convert(x)
        bits = to_bits(nearest, type)
        inner = from_bits(np.where(abs(nearest) > abs(x), bits - 1, bits), type)  # toward zero
        outer = from_bits(np.where(abs(nearest) < abs(x), bits + 1, bits), type)
        if mode == "to_nearest_away":
            is_outward, inner = x - inner == outer - x, nearest
        else:
            is_outward = x < 0 if mode == "downward" else (x > 0) & (mode == "upward")
        rounded: Lanes = np.where(is_outward, outer, inner)
        return rounded[()]

    return convert if mode == "to_nearest_even" else directed


def _add_extended(op: Operation) -> Function:
    type = op.operands[0].type
    add, width = arithmetic("arith.addi", type), width_of(type)
    return lambda a, b: (add(a, b), as_unsigned(add(a, b), width) < as_unsigned(a, width))


def _multiply_extended(op: Operation) -> Function:
    type = op.operands[0].type
    convert, width = converter(type), width_of(type)

    def multiply(*operands: Lanes) -> tuple[Lanes, ...]:
        a, b = (as_signed(x) if op.name == "arith.mulsi_extended" else as_unsigned(x, width) for x in operands)
        product = np.asarray(a).astype(object) * np.asarray(b).astype(object)
        return tuple(convert(np.asarray(half % (1 << width), np.uint64))[()] for half in (product, product >> width))

    return multiply


def _count_zeros(op: Operation) -> Function:
    convert, width = converter(op.result.type), width_of(op.result.type)

    def count(x: Lanes) -> Lanes:
        bits = as_unsigned(x, width)
        if op.name == "math.cttz":
            return convert(np.minimum(np.bitwise_count(~bits & bits - 1), width))
        for step in range((width - 1).bit_length()):
            bits = bits | bits >> (1 << step)
        return convert(width - np.bitwise_count(bits))

    return count


def _is_normal(op: Operation) -> Function:
    type = op.operands[0].type
    least = np.finfo(np.float32 if scalar_of(type) == BF16 else dtype_for(type)).smallest_normal
    return lambda x: np.isfinite(x) & (abs(x) >= least)


def _sine_and_cosine(op: Operation) -> Function:
    sine, cosine = (arithmetic(name, op.operands[0].type) for name in ("math.sin", "math.cos"))
    return lambda x: (sine(x), cosine(x))


def _scaling(op: Operation) -> Function:
    """The scale counts only for its exponent."""
    convert, sign = converter(op.result.type), 1 if op.name == "arith.scaling_extf" else -1

    def scale(x: Lanes, scales: Lanes) -> Lanes:
        scaled = np.ldexp(x.astype(np.float64), sign * (np.frexp(scales)[1] - 1))
        return convert(np.where(np.isfinite(scales), scaled, np.nan)[()])

    return scale


def _cast(op: Operation) -> Function:
    return cast(op.operands[0].type, op.result.type, is_unsigned="ui" in op.name)


def bitcast(op: Operation) -> Function:
    return lambda x: from_bits(to_bits(x, op.operands[0].type), op.result.type)


_CASTS = ("extsi", "extui", "trunci", "extf", "sitofp", "uitofp", "fptosi", "fptoui", "index_cast", "index_castui")
LANEWISE: dict[str, Callable[[Operation], Function]] = {
    **dict.fromkeys(
        [*_SIGNED, *_UNSIGNED, *_EXACT, *_IN_DOUBLES, "math.fma"], lambda op: arithmetic(op.name, op.result.type)
    ),
    **{f"arith.{name}": _cast for name in _CASTS},
    "arith.bitcast": bitcast,
    "arith.truncf": _truncate_float,
    "arith.scaling_extf": _scaling,
    "arith.scaling_truncf": _scaling,
    "arith.cmpi": _comparison,
    "arith.cmpf": _float_comparison,
    "arith.select": lambda op: select,
    "arith.addui_extended": _add_extended,
    "arith.mulsi_extended": _multiply_extended,
    "arith.mului_extended": _multiply_extended,
    "math.ctlz": _count_zeros,
    "math.cttz": _count_zeros,
    "math.sincos": _sine_and_cosine,
    "math.isfinite": lambda op: np.isfinite,
    "math.isinf": lambda op: np.isinf,
    "math.isnan": lambda op: np.isnan,
    "math.isnormal": _is_normal,
    "tensor.bitcast": bitcast,
    "vector.fma": lambda op: arithmetic("math.fma", op.result.type),
}


@runs(*LANEWISE)
def _lanewise(evaluator: Evaluator, op: Operation) -> Function:
    first = op.operands[0].type
    if is_memref(first):
        raise unsupported("it casts a buffer")
    function = LANEWISE[op.name](op)
    if not is_tensor(first):
        return function

    def on_tensors(*tensors: Lanes) -> Lanes:
        if len({tensor.shape for tensor in tensors}) > 1:
            raise Fault(f"is given tensors of different sizes: {', '.join(str(list(t.shape)) for t in tensors)}")
        evaluator.heap.make_room(tensors[0].size * dtype_for(op.results[0].type).itemsize)
        return function(*tensors)

    return on_tensors


@runs("arith.constant")
def _constant(evaluator: Evaluator, op: Operation) -> Function:
    type = op.result.type
    if isinstance(type, ShapedType):
        evaluator.heap.make_room(type.count * dtype_for(type).itemsize)
    value = constant_value(op.attributes["value"])
    return lambda: value


@runs("ub.poison")
def _poison(evaluator: Evaluator, op: Operation) -> Function:
    type = op.result.type
    if is_memref(type) or (is_tensor(type) and not (isinstance(type, ShapedType) and type.is_static)):
        raise unsupported(f"a poison `{type}` has no known elements")
    value = evaluator.heap.uninitialized(type.static_shape, type) if isinstance(type, ShapedType) else garbage(type)
    return lambda: value
