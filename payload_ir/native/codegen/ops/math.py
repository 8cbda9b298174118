"""The math dialect: our own polynomials where they matter, then LLVM's instructions, then libm."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from payload_ir.core import floats
from payload_ir.core.ir import Operation
from payload_ir.core.types import F16, F32, F64, I1, I64, FloatType, element_of
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm import instructions, maths, wide_maths
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import FALSE, WORD, Operand, global_symbol
from payload_ir.native.codegen.llvm.values import Vec
from payload_ir.native.codegen.ops.arith import convert
from payload_ir.native.codegen.ops.elementwise import apply, declare, each_piece, require_none, rounding

_ABREAST = 4  # registers whose polynomials are interleaved; more would spill
_SMALL_POWERS = (1, 2, 3, 4, -1, -2)  # exported models write squares and the like as powers
_POWER = global_symbol("ts.power")
_LIBM = "acos acosh asin asinh atan atan2 atanh cbrt cosh erfc exp2 expm1 log10 log1p log2 sinh tan"
_EXACT = {"absf": "fabs", "ctpop": "ctpop", "copysign": "copysign"} | {
    name: name for name in ("ceil", "floor", "round", "roundeven", "trunc")
}


def _lane_by_lane(lanes: Lanes, call: Callable[..., Operand], *operands: Operand) -> Operand:
    return lanes.from_scalars([call(*(lanes.lane(operand, i) for operand in operands)) for i in range(lanes.width)])


def _libm(name: str, lanes: Lanes, *operands: Operand) -> Operand:
    code, function = lanes.code, name if lanes.element == F64 else f"{name}f"

    def call(*scalars: Operand) -> Operand:
        return code.pure(code.call(lanes.scalar, function, *scalars, tail=" memory(none) willreturn"))

    return _lane_by_lane(lanes, call, *operands)


def _approximated(name: str, lanes: Lanes, x: Operand) -> Operand:
    approximation: Callable[[Lanes, Operand], Operand] = getattr(maths, name)
    if lanes.element == F64:
        return _libm(name, lanes, x)
    return approximation(lanes.of(F32), x)  # or its coefficients would be rounded to f16 or bf16


def _sine(name: str, lanes: Lanes, x: Operand) -> Operand:
    library = partial(_libm, name, lanes, x)
    return library() if lanes.element == F64 else wide_maths.sine(lanes.of(F32), x, name == "cos", library)


def _general_power(lanes: Lanes, x: Operand, exponents: Lanes, y: Operand) -> Operand:
    doubles = lanes.of(F64)
    power = partial(_libm, "pow") if lanes.element == F64 else wide_maths.power
    return convert(doubles, power(doubles, convert(lanes, x, doubles), convert(exponents, y, doubles)), lanes)


def _intrinsic(name: str, lanes: Lanes, *operands: Operand) -> Operand:
    return lanes.intrinsic(name, *operands)


def _total_intrinsic(name: str, lanes: Lanes, a: Operand) -> Operand:
    """One that takes a flag to make some operand poison."""
    return lanes.intrinsic(name, a, FALSE)


def _small_power(lanes: Lanes, x: Operand, exponent: int) -> Operand:
    square = lanes.op("fmul", x, x)
    if exponent < 0:
        inverse = lanes.op("fdiv", 1, x)
        return inverse if exponent == -1 else lanes.op("fmul", inverse, inverse)
    return {1: x, 2: square}.get(exponent) or lanes.op("fmul", square, x if exponent == 3 else square)


def _power(lanes: Lanes, x: Operand, exponents: Lanes, y: Operand) -> Operand:
    """Small powers are products. They are so at run time too, since a step can turn an exponent into a constant."""
    known, general = exponents.number(y), partial(_general_power, lanes, x, exponents, y)
    if known is not None:
        return lanes.rounded(_small_power(lanes, x, int(known)) if known in _SMALL_POWERS else general())
    result, reach = general(), math.inf if exponents.is_float else 1 << exponents.bits - 1
    for n in (n for n in _SMALL_POWERS if -reach <= n < reach):
        result = lanes.select(
            exponents.compare("oeq" if exponents.is_float else "eq", y, n), _small_power(lanes, x, n), result
        )
    return lanes.rounded(result)


def _magnitude(predicate: str, lanes: Lanes, x: Operand) -> Operand:
    return lanes.compare(predicate, lanes.intrinsic("fabs", x), math.inf)


def _is_normal(lanes: Lanes, x: Operand) -> Operand:
    assert isinstance(lanes.element, FloatType)
    least = floats.decode(1 << {F16: 10, F64: 52}.get(lanes.element, lanes.element.width - 9), lanes.element)
    return lanes.of(I1).op("and", lanes.compare("oge", lanes.intrinsic("fabs", x), least), _magnitude("one", lanes, x))


_ROUNDED: dict[str, Callable[..., Operand]] = {
    **{name: partial(_libm, name) for name in _LIBM.split()},
    **{name: partial(_sine, name) for name in ("sin", "cos")},
    **{name: partial(_intrinsic, name) for name in ("sqrt", "fma")},
    "rsqrt": lambda lanes, x: lanes.op("fdiv", 1, lanes.intrinsic("sqrt", x)),
}
declare("math", {name: rounding(rule) for name, rule in _ROUNDED.items()})
declare("math", {name: partial(_intrinsic, intrinsic) for name, intrinsic in _EXACT.items()})
declare("vector", {"fma": rounding(_ROUNDED["fma"])})
declare(
    "math",
    {
        "powf": lambda lanes, x, y: _power(lanes, x, lanes, y),
        "absi": partial(_total_intrinsic, "abs"),
        "ctlz": partial(_total_intrinsic, "ctlz"),
        "cttz": partial(_total_intrinsic, "cttz"),
        "clampf": lambda lanes, x, low, high: maths.maximum(lanes, maths.minimum(lanes, x, high), low),
        "sincos": lambda lanes, x: (lanes.rounded(_sine("sin", lanes, x)), lanes.rounded(_sine("cos", lanes, x))),
        "isnan": lambda lanes, x: lanes.compare("uno", x, x),
        "isinf": partial(_magnitude, "oeq"),
        "isfinite": partial(_magnitude, "one"),
        "isnormal": _is_normal,
    },
)


@emits("math.exp", "math.log", "math.erf", "math.tanh")
def _polynomial_function(e: Emitter, op: Operation) -> list[Vec]:
    (result,) = apply(e, op, rounding(partial(_approximated, op.name.removeprefix("math."))))
    for start in range(0, len(result.pieces), _ABREAST):
        e.code.keep_abreast(result.pieces[start : start + _ABREAST])
    return [result]


@emits("math.fpowi")
def _float_to_integer_power(e: Emitter, op: Operation) -> list[Vec]:
    return apply(e, op, lambda integers, x, n: _power(integers.of(element_of(op.result.type)), x, integers, n))


@emits("math.ipowi")
def _integer_power(e: Emitter, op: Operation) -> list[Vec]:
    def divides_by_zero(lanes: Lanes, x: Operand, n: Operand) -> Operand:
        return lanes.of(I1).op("and", lanes.compare("eq", x, 0), lanes.compare("slt", n, 0))

    def power(lanes: Lanes, x: Operand, n: Operand) -> Operand:
        if lanes.bits > 64:
            raise Unsupported("powers of integers wider than 64 bits")
        wide = lanes.of(I64)
        x, n = lanes.resize(x, wide, True), lanes.resize(n, wide, True)
        result = _lane_by_lane(wide, lambda a, b: e.code.pure(instructions.call(WORD, _POWER, a, b)), x, n)
        is_unit = wide.compare("ule", wide.op("add", x, 1), 2)  # only -1 and 1 have whole reciprocals
        whole = wide.of(I1).op("or", wide.compare("sge", n, 0), is_unit)
        return wide.resize(wide.select(whole, result, 0), lanes, True)

    (faults,) = each_piece(divides_by_zero, [e.vector(operand) for operand in op.operands], [I1])
    require_none(e, faults, "division by zero: 0 is raised to a negative power")
    return apply(e, op, power)
