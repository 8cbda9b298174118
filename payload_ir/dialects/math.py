"""Mathematical functions. A fold is made only where its result is the correctly rounded one, or next to it."""

from __future__ import annotations

import math
from collections.abc import Callable

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.definition import Trait
from payload_ir.core.ir import Operation
from payload_ir.dialects.arith.families import (
    BOOLEANS,
    FAST,
    FLOATS,
    INTEGERS,
    booleans_like,
    uniform,
    verify_same_shape,
)
from payload_ir.dialects.arith.folding import fold_with, signed, unsigned, width_of
from payload_ir.dialects.arith.reals import real
from payload_ir.dialects.declare import op


def _rounding(whole: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: math.copysign(whole(x), x)


_SAME_IN_PYTHON = (
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 expm1 log log10 log1p log2 sin sinh sqrt tan tanh"
)
_UNARY: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in _SAME_IN_PYTHON.split()},
    "absf": math.fabs,
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "ceil": _rounding(math.ceil),
    "floor": _rounding(math.floor),
    "trunc": _rounding(math.trunc),
    "roundeven": _rounding(round),
    "round": _rounding(lambda x: math.trunc(x) + (math.trunc(2 * x) - 2 * math.trunc(x))),
}
for _name, _function in _UNARY.items():
    uniform(f"math.{_name}", "operand", FLOATS, FAST, fold=fold_with(real(_function)))
for _name, _binary in (("atan2", math.atan2), ("copysign", math.copysign), ("powf", math.pow)):
    uniform(f"math.{_name}", "lhs rhs", FLOATS, FAST, fold=fold_with(real(_binary)))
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
