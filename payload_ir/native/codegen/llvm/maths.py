"""Float functions on whole registers. docs/native.md has their error bounds.

The coefficients are minimax fits of relative error (Lawson's iteration on Chebyshev nodes), lowest power first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from payload_ir.core.types import F32, I1
from payload_ir.native.codegen.llvm.lanes import Lanes, Term
from payload_ir.native.codegen.llvm.operands import Operand
from payload_ir.target import Meaning

_EXP = (1.0, 0.9999997, 0.49999148, 0.16667637, 0.04189803, 0.0082902955)  # on |r| <= ln(2) / 2
_LOG = (-0.4999999, 0.3333395, -0.25001755, 0.19962072, -0.16570508, 0.14917974, -0.14307521, 0.08734841)
_ERF = (
    (1.1283791, 0.18789922, 0.052479904, 0.0036739944, 0.00028567604, 2.1082665e-06),
    (1.0, 0.4998542, 0.113129586, 0.014785022, 0.0011455159, 3.8731843e-05),
    3.85,
)
_TANH = (
    (1.0, 0.13400465, 0.0035187416, 2.0993797e-05, 1.3897587e-08),
    (1.0, 0.46733785, 0.025964884, 0.0003323644, 7.996508e-07),
    8.7,
)
_LN2_HIGH = 0.693145751953125  # so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_ROUNDER_BITS = 0x4B400000
_MAX_ODD_DIVISOR = 1 << 20
_SQRT_HALF_BITS = 0x3F3504F3


def polynomial(lanes: Lanes, x: Operand, coefficients: Sequence[float]) -> Operand:
    total = lanes.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = lanes.multiply_add(total, x, coefficient)
    return total


def _picks_second(lanes: Lanes) -> bool:
    """Whether the processor's minimum and maximum are those of `_pick`, and not IEEE 754's."""
    return any(each.meaning is Meaning.LESSER for each in lanes.code.target.intrinsics)


def _pick(lanes: Lanes, name: str, a: Term, b: Term) -> Operand:
    """The "min" or "max", but `b` if they are equal or either is NaN."""
    meaning, predicate = (Meaning.LESSER, "olt") if name == "min" else (Meaning.GREATER, "ogt")
    # By name if possible, because LLVM rewrites neighbouring selects into compares and blends.
    return lanes.instruction(meaning, a, b) or lanes.select(lanes.compare(predicate, a, b), a, b)


def _limited(lanes: Lanes, name: str, x: Operand, limit: Term) -> Operand:
    """The "min" or "max" of `x` and a number that is neither zero nor NaN. NaN stays."""
    return _pick(lanes, name, limit, x) if _picks_second(lanes) else lanes.intrinsic(f"{name}imum", x, limit)


def clamped(lanes: Lanes, x: Operand, low: float, high: float) -> Operand:
    return _limited(lanes, "max", _limited(lanes, "min", x, high), low)


def plain_extreme(name: str, lanes: Lanes, a: Operand, b: Operand) -> Operand:
    """The "min" or "max" of numbers that are not NaN, where either zero will do."""
    return _limited(lanes, name, a, b)


def extreme_number(name: str, lanes: Lanes, a: Operand, b: Operand) -> Operand:
    """The "min" or "max" in which NaN loses, and -0 is less than 0."""
    if lanes.width > 1 or lanes.number(a) or lanes.number(b):
        return lanes.intrinsic(f"{name}imumnum", a, b)
    # LLVM's loop vectorizer would reduce a chain of that intrinsic by one that takes either zero.
    one, other = (lanes.select(lanes.compare("uno", x, x), y, x) for x, y in ((a, b), (b, a)))
    return _extreme(lanes, name, one, other)


def maximum(lanes: Lanes, a: Operand, b: Operand) -> Operand:
    return _extreme(lanes, "max", a, b)


def minimum(lanes: Lanes, a: Operand, b: Operand) -> Operand:
    return _extreme(lanes, "min", a, b)


def _extreme(lanes: Lanes, name: str, a: Operand, b: Operand) -> Operand:
    """IEEE 754's: NaN wins, and -0 is less than 0. LLVM's own takes three slow blends on x86."""
    if lanes.number(a) is not None:
        a, b = b, a
    limit = lanes.number(b)
    if limit is not None and limit != 0 and not math.isnan(limit):
        return _limited(lanes, name, a, b)
    if limit == 0 and (math.copysign(1, limit) > 0) == (name == "max") and _picks_second(lanes):
        return lanes.select(lanes.compare("ugt" if name == "max" else "ult", a, b), a, b)
    if lanes.width == 1 or not _picks_second(lanes):
        return lanes.intrinsic(f"{name}imum", a, b)
    words = lanes.integers
    one, other = (lanes.to_bits(_pick(lanes, name, *pair)) for pair in ((a, b), (b, a)))
    either, both = words.op("or", one, other), words.op("and", one, other)
    if name == "min":  # the two differ only for zeros and NaN, where `or` gives the right one
        return lanes.from_bits(either)
    if "avx512vl" in lanes.code.target.features:  # one ternary logic instruction
        return lanes.from_bits(words.op("or", both, words.op("and", either, (1 << lanes.bits - 1) - 1)))
    unordered = lanes.of(I1).cast("sext", lanes.compare("uno", a, b), words)
    return lanes.from_bits(words.op("or", both, unordered))


def exp(lanes: Lanes, x: Operand) -> Operand:
    """2^n * e^r, where x = n * ln(2) + r."""
    x = clamped(lanes, x, -150, 100)
    if any(each.meaning is Meaning.SCALE for each in lanes.code.target.intrinsics):
        return _scaled(lanes, *_exp_parts(lanes, x, 1))
    # The square root is always a normal number, and overflow and denormals come out of squaring it.
    biased, _, power = _exp_parts(lanes, x, 0.5)
    root = lanes.op("fmul", power, lanes.from_bits(lanes.integers.op("shl", lanes.to_bits(biased), 23)))
    return lanes.op("fmul", root, root)


def _scaled(lanes: Lanes, biased: Operand, n: Operand, x: Operand) -> Operand:
    """x * 2^n, rounded once, so that every width gives the same bits."""
    if scaled := lanes.instruction(Meaning.SCALE, x, n):
        return scaled
    words = lanes.integers
    both = words.op("sub", lanes.to_bits(biased), _ROUNDER_BITS - 127)  # the sum of two exponent fields
    half = words.op("lshr", both, 1)
    for field in (half, words.op("sub", both, half)):  # the first product is exact
        x = lanes.op("fmul", x, lanes.from_bits(words.op("shl", field, 23)))
    return x


def _exp_parts(lanes: Lanes, x: Operand, scale: float) -> tuple[Operand, Operand, Operand]:
    """For e^(scale * x): a float whose low bits are the exponent field of 2^n, n itself, and e^r."""
    rounder = _ROUNDER + 127
    biased = lanes.multiply_add(x, scale / math.log(2), rounder)
    n = lanes.op("fsub", biased, rounder)
    rest = lanes.multiply_add(n, -_LN2_LOW / scale, lanes.multiply_add(n, -_LN2_HIGH / scale, x))
    return biased, n, polynomial(lanes, rest, [c * scale**power for power, c in enumerate(_EXP)])


def log(lanes: Lanes, x: Operand) -> Operand:
    """n * ln(2) + ln(1 + m), where x = 2^n * (1 + m) and 1 + m is within a factor sqrt(2) of 1."""
    words = lanes.integers
    tiny = lanes.compare("olt", x, 2.0**-126)
    bits = words.op("sub", lanes.to_bits(lanes.select(tiny, lanes.op("fmul", x, 2.0**23), x)), _SQRT_HALF_BITS)
    n = lanes.op("fsub", words.cast("sitofp", words.op("ashr", bits, 23), lanes), lanes.select(tiny, 23, 0))
    m = lanes.op("fsub", lanes.from_bits(words.op("add", words.op("and", bits, 0x7FFFFF), _SQRT_HALF_BITS)), 1)
    small = lanes.multiply_add(lanes.op("fmul", m, m), polynomial(lanes, m, _LOG), lanes.multiply_add(n, _LN2_LOW, m))
    result = lanes.select(lanes.compare("olt", x, math.inf), lanes.multiply_add(n, _LN2_HIGH, small), x)
    outside = lanes.select(lanes.compare("oeq", x, 0), -math.inf, math.nan)
    return lanes.select(lanes.compare("ole", x, 0), outside, result)


def _sigmoid(lanes: Lanes, x: Operand, above: Sequence[float], below: Sequence[float], reach: float) -> Operand:
    """x * P(x^2) / Q(x^2). Past `reach` the ratio is held, so that the product passes 1 and is clamped to it."""
    square = _limited(lanes, "min", lanes.op("fmul", x, x), reach**2)
    ratio = lanes.op("fdiv", polynomial(lanes, square, above), polynomial(lanes, square, below))
    return clamped(lanes, lanes.op("fmul", x, ratio), -1, 1)


def erf(lanes: Lanes, x: Operand) -> Operand:
    return _sigmoid(lanes, x, *_ERF)


def tanh(lanes: Lanes, x: Operand) -> Operand:
    return _sigmoid(lanes, x, *_TANH)


def divide(lanes: Lanes, a: Operand, b: Operand) -> Operand:
    """Correctly rounded. For a small odd constant, as in a mean or a blur, four fast instructions replace the slow one.

    With q = a * (1 / b), the remainder b * q - a is exact, among denormals too, since b is whole. Correcting q by it
    leaves an error below 2^-23 ULP, and since b is odd, a / b is at least 1 / 4b ULP from any tie.
    """
    number = lanes.number(b)
    is_odd = number is not None and 1 < number < _MAX_ODD_DIVISOR and number % 2 == 1
    if number is None or not is_odd or lanes.width < 4 or not lanes.fuses or not _picks_second(lanes):
        return lanes.op("fdiv", a, b)
    lanes = lanes.of(F32) if lanes.is_half else lanes
    quotient = lanes.op("fmul", a, 1 / number)
    excess = lanes.multiply_add(quotient, b, lanes.unary("fneg", a))  # this way round, -0 keeps its sign
    largest = float(np.finfo(f"f{lanes.bits // 8}").max)
    excess = _pick(lanes, "min", excess, largest)  # for an infinite `a`, it was NaN
    return lanes.multiply_add(excess, -1 / number, quotient)
