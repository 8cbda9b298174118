"""Arithmetic on numbers, and on each element of vectors and tensors."""

from __future__ import annotations

import math
import operator
from typing import Any

from payload_ir.core import types as t
from payload_ir.core.attributes import Attribute
from payload_ir.core.definition import ANY, Constraint, Trait
from payload_ir.core.ir import Operation
from payload_ir.dialects.arith import casts, integers, reals
from payload_ir.dialects.arith.folding import Computation, Identity, fold_with, signed, unsigned
from payload_ir.dialects.arith.integers import binary, division, lattice_identity, shift
from payload_ir.dialects.arith.templates import (
    BOOLEANS,
    EXACT,
    FAST,
    FAST_MATH,
    FIXED_INTEGERS,
    FLOATS,
    INTEGERS,
    PLAIN,
    WRAPS,
    Flags,
    booleans_like,
    conversion,
    elements,
    uniform,
)
from payload_ir.dialects.declare import Kind, is_signless, numbered_enum, op, require
from payload_ir.interfaces.comparisons import PREDICATES
from payload_ir.interfaces.extensions import INTEGER_EXTENSIONS
from payload_ir.syntax.format import Directive
from payload_ir.syntax.parser import Parser, State
from payload_ir.syntax.printer import Printer


def _type_of(attribute: Attribute) -> t.Type:
    return getattr(attribute, "type", None) or t.NoneType()


def _verify_constant(op: Operation) -> None:
    type = op.result.type
    require(
        op, isinstance(type, t.ShapedType | t.FloatType) or is_signless(type), "needs a signless number or elements"
    )


op(
    "arith.constant",
    "attr-dict $value",
    results={"result": ANY},
    properties={"value": Kind(Constraint("a number or elements", lambda item: _type_of(item) != t.NoneType()))},
    types={"result": ("value", _type_of)},
    traits={Trait.CONSTANT},
    verify=_verify_constant,
)


def _integer(name: str, compute: Computation, identity: Identity, flags: Flags = PLAIN, **record: Any) -> None:
    uniform(f"arith.{name}", "lhs rhs", INTEGERS, flags, fold=fold_with(compute, identity), **record)


_integer("addi", binary(signed, operator.add), integers.add_identity, WRAPS, commutative=True)
_integer("subi", binary(signed, operator.sub), integers.subtract_identity, WRAPS)
_integer("muli", binary(signed, operator.mul), integers.multiply_identity, WRAPS, commutative=True)
_integer("xori", binary(signed, operator.xor), integers.xor_identity, commutative=True)
_integer("shli", shift(signed, operator.lshift), integers.shift_identity, WRAPS)
_integer("shrsi", shift(signed, operator.rshift), integers.shift_identity, EXACT)
_integer("shrui", shift(unsigned, operator.rshift), integers.shift_identity, EXACT)
for _name, _read, _function, _neutral, _dual in (
    ("andi", signed, operator.and_, lambda width: -1, "ori"),
    ("ori", signed, operator.or_, lambda width: 0, "andi"),
    ("minui", unsigned, min, lambda width: -1, "maxui"),
    ("maxui", unsigned, max, lambda width: 0, "minui"),
    ("minsi", signed, min, lambda width: (1 << width - 1) - 1, "maxsi"),
    ("maxsi", signed, max, lambda width: -(1 << width - 1), "minsi"),
):
    _integer(_name, binary(_read, _function), lattice_identity(_neutral, f"arith.{_dual}"), commutative=True)
for _name, _function, _flags in (
    ("divsi", integers.truncated_quotient, EXACT),
    ("divui", operator.floordiv, EXACT),
    ("ceildivsi", integers.ceiling_quotient, PLAIN),
    ("ceildivui", integers.ceiling_quotient, PLAIN),
    ("floordivsi", operator.floordiv, PLAIN),
    ("remsi", integers.truncated_remainder, PLAIN),
    ("remui", operator.mod, PLAIN),
):
    _read = signed if _name.endswith("si") else unsigned
    _identity = integers.divide_identity if "div" in _name else integers.remainder_identity
    _integer(_name, division(_read, _function), _identity, _flags, may_trap=integers.division_may_trap(_read))

op(
    "arith.addui_extended",
    "$lhs `,` $rhs attr-dict `:` type($sum) `,` type($overflow)",
    operands={"lhs": INTEGERS, "rhs": INTEGERS},
    results={"sum": INTEGERS, "overflow": BOOLEANS},
    types={"lhs": "sum", "rhs": "sum", "overflow": ("sum", booleans_like)},
    traits={Trait.ELEMENTWISE, Trait.COMMUTATIVE},
    fold=fold_with(integers.add_extended, integers.add_extended_identity),
)
for _name, _read in (("mulsi", signed), ("mului", unsigned)):
    op(
        f"arith.{_name}_extended",
        "$lhs `,` $rhs attr-dict `:` type($lhs)",
        operands={"lhs": INTEGERS, "rhs": INTEGERS},
        results={"low": INTEGERS, "high": INTEGERS},
        types=dict.fromkeys(["rhs", "low", "high"], "lhs"),
        traits={Trait.ELEMENTWISE, Trait.COMMUTATIVE},
        fold=fold_with(integers.multiply_extended(_read), integers.multiply_extended_identity),
    )

uniform("arith.negf", "operand", FLOATS, FAST, fold=fold_with(reals.negate, reals.negate_identity))
for _name, _compute, _same, _commutes in (
    ("addf", reals.real(operator.add), reals.neutral(-0.0), True),
    ("subf", reals.real(operator.sub), reals.right_neutral(0.0), False),
    ("mulf", reals.real(operator.mul), reals.neutral(1.0), True),
    ("divf", reals.real(reals.divide), reals.right_neutral(1.0), False),
    ("remf", reals.real(math.fmod), None, False),
    ("maximumf", reals.extreme(max, True), reals.neutral(-math.inf, True), True),
    ("minimumf", reals.extreme(min, True), reals.neutral(math.inf, True), True),
    ("maxnumf", reals.extreme(max, False), reals.neutral(math.nan, True), True),
    ("minnumf", reals.extreme(min, False), reals.neutral(math.nan, True), True),
):
    uniform(f"arith.{_name}", "lhs rhs", FLOATS, FAST, _commutes, fold=fold_with(_compute, _same))

_ANY_FAST: Flags = FAST[0], {"fastmath?": FAST_MATH}
_ROUNDS: Flags = (
    f"($roundingmode^)? {FAST[0]}",
    {"roundingmode?": numbered_enum(casts.ROUNDING_MODES, t.I32), **_ANY_FAST[1]},
)
_INDEXES = elements("a signless integer or an index", is_signless, memrefs=True)
_BITS = elements("a signless integer or a float", lambda type: FLOATS.holds(type) or FIXED_INTEGERS.holds(type), True)

for _sign, _read in (("si", signed), ("ui", unsigned)):
    _name = "arith.index_cast" if _sign == "si" else "arith.index_castui"
    _fold = fold_with(casts.resize(_read), casts.undoes(_name))
    conversion(_name, _INDEXES, _INDEXES, verify=casts.CROSSES_INDEX, fold=_fold)
    _fold = fold_with(casts.resize(_read))
    conversion(f"arith.ext{_sign}", FIXED_INTEGERS, FIXED_INTEGERS, verify=casts.WIDENS, fold=_fold)
    conversion(f"arith.{_sign}tofp", FIXED_INTEGERS, FLOATS, fold=fold_with(casts.to_float(_read)))
    conversion(f"arith.fpto{_sign}", FLOATS, FIXED_INTEGERS, fold=fold_with(casts.to_integer(_read)))
_fold = fold_with(casts.resize(signed), casts.undoes(*INTEGER_EXTENSIONS))
conversion("arith.trunci", FIXED_INTEGERS, FIXED_INTEGERS, WRAPS, casts.NARROWS, fold=_fold)
conversion("arith.extf", FLOATS, FLOATS, _ANY_FAST, casts.WIDENS, fold=fold_with(casts.convert_float))
_fold = fold_with(casts.convert_float, casts.undoes("arith.extf"))
conversion("arith.truncf", FLOATS, FLOATS, _ROUNDS, casts.NARROWS, fold=_fold)
_fold = fold_with(casts.reinterpret, casts.undoes("arith.bitcast"))
conversion("arith.bitcast", _BITS, _BITS, verify=casts.KEEPS_WIDTH, fold=_fold)
for _name, _flags, _verify in (("extf", _ANY_FAST, casts.WIDENS), ("truncf", _ROUNDS, casts.NARROWS)):
    op(
        f"arith.scaling_{_name}",
        f"$in `,` $scale {_flags[0]} attr-dict `:` type($in) `,` type($scale) `to` type($out)",
        operands={"in": FLOATS, "scale": FLOATS},
        results={"out": FLOATS},
        properties=_flags[1],
        verify=_verify,
    )

for _name, _constraint, _cases, _flags, _fold in (
    ("cmpi", INTEGERS, PREDICATES, PLAIN, fold_with(integers.comparison, integers.comparison_identity)),
    ("cmpf", FLOATS, reals.FLOAT_PREDICATES, FAST, fold_with(reals.comparison, reals.comparison_identity)),
):
    op(
        f"arith.{_name}",
        f"$predicate `,` $lhs `,` $rhs {_flags[0]} attr-dict `:` type($lhs)",
        operands={"lhs": _constraint, "rhs": _constraint},
        results={"result": BOOLEANS},
        properties={"predicate": numbered_enum(_cases), **_flags[1]},
        types={"rhs": "lhs", "result": ("lhs", booleans_like)},
        traits={Trait.ELEMENTWISE},
        fold=_fold,
    )


def _read_select_types(parser: Parser, state: State) -> None:
    types = [t.I1, parser.type(), *([parser.type()] if parser.accept(",") else [])]
    state.types.update(condition=[types[-2]], result=[types[-1]])


def _write_select_types(printer: Printer, op: Operation) -> None:
    condition = op.operand("condition").type
    printer.token(str(op.result.type) if condition == t.I1 else f"{condition}, {op.result.type}")


op(
    "arith.select",
    "$condition `,` $true_value `,` $false_value attr-dict `:` custom<Types>()",
    operands={"condition": BOOLEANS, "true_value": ANY, "false_value": ANY},
    results={"result": ANY},
    types={"true_value": "result", "false_value": "result"},
    custom={"Types": Directive(_read_select_types, _write_select_types)},
    traits={Trait.ELEMENTWISE},
    verify=lambda op: require(
        op,
        op.operand("condition").type in (t.I1, booleans_like(op.result.type)),
        "needs a condition of its result's shape",
    ),
    fold=fold_with(lambda op, condition, chosen, other: chosen if condition.value else other, integers.select_identity),
)
