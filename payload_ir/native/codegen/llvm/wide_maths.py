"""Sine, cosine and power of f32 numbers, computed in f64 lanes, so that all but a trace of the error is one rounding.

The polynomials are Taylor's, cut off where the rest is below a fiftieth of an f32's last place.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from payload_ir.core.types import F64, I1
from payload_ir.native.codegen.llvm.code import LIKELY
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.maths import clamped, polynomial
from payload_ir.native.codegen.llvm.operands import Operand

_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]  # sin(r) / r in r^2, on |r| <= pi / 2
_LOG2 = [2 / math.log(2) / (2 * n + 1) for n in range(7)]  # log2((1 + s) / (1 - s)) / s in s^2, on |s| <= 0.172
_EXP2 = [math.log(2) ** n / math.factorial(n) for n in range(9)]  # on |f| <= 1 / 2

_REDUCED_BELOW = 2.0**24
_PI_HIGH = math.floor(math.pi * 2**27) / 2**27  # 29 bits, so its product with a count of half turns is exact
_PI_LOW = math.pi - _PI_HIGH + 1.2246467991473532e-16  # the last term is what `math.pi` lacks
_FRACTION_BITS, _BIAS = 52, 1023
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4338 << 48
_ONE_BITS, _SQRT_HALF_BITS = _BIAS << _FRACTION_BITS, 0x3FE6A09E667F3BCD
_PAST_F32 = 200  # an exponent at which it has overflowed or vanished


def sine(lanes: Lanes, x: Operand, is_cosine: bool, library: Callable[[], Operand]) -> Operand:
    """(-1)^n * sin(r), where x = n * pi + r. The cosine is the sine a quarter turn further on.

    A huge argument would take hundreds of bits of pi, so the library gives its lane, off the usual path.
    """
    doubles, wide = lanes.of(F64), lanes.cast("fpext", x, lanes.of(F64))
    if is_cosine:
        biased = doubles.op("fadd", doubles.multiply_add(wide, 1 / math.pi, 0.5), _ROUNDER)
        n = doubles.op("fsub", doubles.op("fsub", biased, _ROUNDER), 0.5)
    else:
        biased = doubles.multiply_add(wide, 1 / math.pi, _ROUNDER)
        n = doubles.op("fsub", biased, _ROUNDER)
    rest = doubles.multiply_add(n, -_PI_LOW, doubles.multiply_add(n, -_PI_HIGH, wide))
    unsigned = doubles.op("fmul", rest, polynomial(doubles, doubles.op("fmul", rest, rest), _SINE))
    words = doubles.integers
    signed = words.op("xor", doubles.to_bits(unsigned), words.op("shl", doubles.to_bits(biased), doubles.bits - 1))
    is_huge = lanes.compare("oge", lanes.intrinsic("fabs", x), _REDUCED_BELOW)
    return _rarely(lanes, is_huge, library, doubles.cast("fptrunc", doubles.from_bits(signed), lanes))


def _rarely(lanes: Lanes, mask: Operand, rare: Callable[[], Operand], usual: Operand) -> Operand:
    """A selection that computes `rare` only if some lane wants it."""
    code, after = lanes.code, lanes.code.block([lanes.type])
    mask = lanes.of(I1).unary("freeze", mask)  # lanes past an edge may be poison, on which nothing may branch
    code.release([usual])
    wanted, unwanted = code.branch(lanes.any_lane(mask), LIKELY[::-1])
    with code.scope(wanted):
        code.jump(after, [lanes.select(mask, rare(), usual)])
    with code.scope(unwanted):
        code.jump(after, [usual])
    code.start(after)
    return after.arguments[0]


def power(doubles: Lanes, x: Operand, y: Operand) -> Operand:
    """2^(y * log2 |x|), with the special cases of C's `pow`. `x` is an f32 number, and the result is to become one."""
    flags, size = doubles.of(I1), doubles.intrinsic("fabs", x)
    is_one = flags.op("or", doubles.compare("oeq", y, 0), doubles.compare("oeq", size, 1))
    result = doubles.select(is_one, 1, _exp2(doubles, doubles.op("fmul", y, _log2(doubles, size))))
    is_whole = _is_whole(doubles, y)
    is_odd = flags.op("xor", is_whole, _is_whole(doubles, doubles.op("fmul", y, 0.5)))
    result = doubles.select(is_odd, doubles.intrinsic("copysign", result, x), result)
    is_negative = flags.op("and", doubles.compare("olt", x, 0), doubles.compare("ogt", x, -math.inf))
    return doubles.select(flags.select(is_whole, 0, is_negative), math.nan, result)


def _is_whole(doubles: Lanes, x: Operand) -> Operand:
    return doubles.compare("oeq", doubles.intrinsic("floor", x), x)


def _log2(doubles: Lanes, x: Operand) -> Operand:
    """n + log2(m), where x = 2^n * m and m is within a factor sqrt(2) of 1. `x` is not negative or denormal."""
    words = doubles.integers
    bits = words.op("add", doubles.to_bits(x), _ONE_BITS - _SQRT_HALF_BITS)
    biased = doubles.from_bits(words.op("or", words.op("lshr", bits, _FRACTION_BITS), _ROUNDER_BITS))
    m = doubles.from_bits(words.op("add", words.op("and", bits, (1 << _FRACTION_BITS) - 1), _SQRT_HALF_BITS))
    s = doubles.op("fdiv", doubles.op("fsub", m, 1), doubles.op("fadd", m, 1))
    n = doubles.op("fsub", biased, _ROUNDER + _BIAS)
    result = doubles.multiply_add(s, polynomial(doubles, doubles.op("fmul", s, s), _LOG2), n)
    result = doubles.select(doubles.compare("olt", x, math.inf), result, x)
    return doubles.select(doubles.compare("oeq", x, 0), -math.inf, result)


def _exp2(doubles: Lanes, x: Operand) -> Operand:
    x = clamped(doubles, x, -_PAST_F32, _PAST_F32)
    biased = doubles.op("fadd", x, _ROUNDER + _BIAS)
    fraction = doubles.op("fsub", x, doubles.op("fsub", biased, _ROUNDER + _BIAS))
    scale = doubles.from_bits(doubles.integers.op("shl", doubles.to_bits(biased), _FRACTION_BITS))
    return doubles.op("fmul", polynomial(doubles, fraction, _EXP2), scale)
