"""Mathematical functions. A fold gives the very bits that running the op would."""

from __future__ import annotations

import math
from collections.abc import Callable

from payload_ir.core.attributes import FloatAttr, IntegerAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.dialects.arith.folding import Computation, fold_with, signed, unsigned, width_of
from payload_ir.dialects.arith.reals import real
from payload_ir.dialects.arith.templates import (
    BOOLEANS,
    FAST,
    FLOATS,
    INTEGERS,
    booleans_like,
    uniform,
    verify_same_shape,
)
from payload_ir.dialects.declare import op
from payload_ir.interfaces.flags import allows


def _rounding(whole: Callable[[float], int]) -> Computation:
    return real(lambda x: math.copysign(whole(x), x))


def _approximated(function: Callable[..., float]) -> Computation:
    """Implementations differ in their last bits, except where C fixes the result: at 0, 1 and the infinities."""
    exact = real(function)

    def compute(op: Operation, *operands: FloatAttr) -> float | None:
        result: float | None = exact(op, *operands)
        numbers = [result, *(operand.value for operand in operands)]
        return result if allows(op, "afn") or all(n in (0, 1, -1, math.inf, -math.inf) for n in numbers) else None

    return compute


_APPROXIMATED = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh"
)
_UNARY: dict[str, Computation] = {
    **{name: _approximated(getattr(math, name)) for name in _APPROXIMATED.split()},
    "rsqrt": _approximated(lambda x: 1 / math.sqrt(x)),
    "sqrt": real(math.sqrt),
    "absf": real(math.fabs),
    "ceil": _rounding(math.ceil),
    "floor": _rounding(math.floor),
    "trunc": _rounding(math.trunc),
    "roundeven": _rounding(round),
    "round": _rounding(lambda x: math.trunc(x) + (math.trunc(2 * x) - 2 * math.trunc(x))),
}
_BINARY = {"atan2": _approximated(math.atan2), "powf": _approximated(math.pow), "copysign": real(math.copysign)}
for _operands, _functions in (("operand", _UNARY), ("lhs rhs", _BINARY)):
    for _name, _compute in _functions.items():
        uniform(f"math.{_name}", _operands, FLOATS, FAST, fold=fold_with(_compute))
uniform("math.fma", "a b c", FLOATS, FAST)
uniform("math.clampf", "value min max", FLOATS, FAST, listed="$value `to` ` ` `[` $min `,` $max `]`")


def _trailing_zeros(op: Operation, number: IntegerAttr) -> int:
    bits = unsigned(number) | 1 << width_of(number.type)
    return (bits & -bits).bit_length() - 1


def _power(op: Operation, base: IntegerAttr, exponent: IntegerAttr) -> int | None:
    return None if signed(exponent) < 0 else pow(signed(base), signed(exponent), 1 << width_of(base.type))


uniform("math.absi", "operand", INTEGERS, fold=fold_with(lambda op, n: abs(signed(n))))
uniform("math.ctlz", "operand", INTEGERS, fold=fold_with(lambda op, n: width_of(n.type) - unsigned(n).bit_length()))
uniform("math.cttz", "operand", INTEGERS, fold=fold_with(_trailing_zeros))
uniform("math.ctpop", "operand", INTEGERS, fold=fold_with(lambda op, n: unsigned(n).bit_count()))
uniform("math.ipowi", "lhs rhs", INTEGERS, fold=fold_with(_power), may_trap=lambda op: True)

_OF_OPERAND = f"$operand {FAST[0]} attr-dict `:` type($operand)"
for _name in ("isfinite", "isinf", "isnan", "isnormal"):
    op(
        f"math.{_name}",
        _OF_OPERAND,
        operands={"operand": FLOATS},
        results={"result": BOOLEANS},
        properties=FAST[1],
        types={"result": ("operand", booleans_like)},
        traits={Trait.ELEMENTWISE},
        fold=fold_with(real(getattr(math, _name))) if hasattr(math, _name) else None,
    )
op(
    "math.sincos",
    _OF_OPERAND,
    operands={"operand": FLOATS},
    results={"sin": FLOATS, "cos": FLOATS},
    properties=FAST[1],
    types={"sin": "operand", "cos": "operand"},
    traits={Trait.ELEMENTWISE},
)
op(
    "math.fpowi",
    f"$lhs `,` $rhs {FAST[0]} attr-dict `:` type($lhs) `,` type($rhs)",
    operands={"lhs": FLOATS, "rhs": INTEGERS},
    results={"result": FLOATS},
    properties=FAST[1],
    types={"result": "lhs"},
    traits={Trait.ELEMENTWISE},
    verify=verify_same_shape,
)

_INEXACT = frozenset(f"math.{name}" for name in (*_APPROXIMATED.split(), "rsqrt", "atan2", "powf", "fpowi", "sincos"))


def is_approximated(op: Operation) -> bool:
    """Whether it takes a polynomial or a library, so that it is slow and its last bits depend on the processor."""
    return op.name in _INEXACT
