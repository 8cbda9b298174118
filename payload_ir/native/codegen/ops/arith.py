"""The arith dialect, and `ub.poison`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from payload_ir.core.attributes import DenseElementsAttr, DenseResourceAttr, FloatAttr, IntegerAttr
from payload_ir.core.ir import Operation, Value
from payload_ir.core.linear import Linear
from payload_ir.core.types import F32, F64, I1, I8, INDEX, IntegerType, MemRefType, VectorType, element_of, is_memref
from payload_ir.dialects.arith.reals import FLOAT_PREDICATES
from payload_ir.dialects.builtin import changes_only_sign
from payload_ir.interfaces.comparisons import predicate_of
from payload_ir.interfaces.flags import allows
from payload_ir.native.codegen.emitter import Emitter, emits
from payload_ir.native.codegen.llvm import instructions, maths
from payload_ir.native.codegen.llvm.code import Unsupported
from payload_ir.native.codegen.llvm.lanes import Lanes
from payload_ir.native.codegen.llvm.operands import NULL, POINTER, Operand, integer
from payload_ir.native.codegen.llvm.values import Emitted, Vec, filled, fixed_shape, lanes_for
from payload_ir.native.codegen.ops.elementwise import Rule, apply, declare, each_piece, require_none, rounding


def _instruction(name: str) -> Callable[..., Operand]:
    return lambda lanes, a, b: lanes.op(name, a, b)


def _intrinsic(name: str) -> Callable[..., Operand]:
    return lambda lanes, a, b: lanes.intrinsic(name, a, b)


def _shift(name: str, lanes: Lanes, a: Operand, amount: Operand) -> Operand:
    """Too large an amount shifts everything out. LLVM's poison would differ between scalars and vectors."""
    if name == "ashr":
        return lanes.op(name, a, lanes.intrinsic("umin", amount, lanes.bits - 1))
    return lanes.select(lanes.compare("ule", amount, lanes.bits - 1), lanes.op(name, a, amount), 0)


def _add_with_carry(lanes: Lanes, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    total = lanes.op("add", a, b)
    return total, lanes.compare("ult", total, a)


def _wide_product(signed: bool, lanes: Lanes, a: Operand, b: Operand) -> tuple[Operand, Operand]:
    wide = lanes.of(IntegerType(2 * lanes.bits))
    product = wide.op("mul", lanes.resize(a, wide, signed), lanes.resize(b, wide, signed))
    return wide.cast("trunc", product, lanes), wide.cast("trunc", wide.op("lshr", product, lanes.bits), lanes)


BINARY: dict[str, Callable[..., Operand]] = {
    **{f"{name}i": _instruction(name) for name in ("add", "sub", "mul", "and", "or", "xor")},
    **{f"{name}{sign}i": _intrinsic(f"{sign}{name}") for name in ("min", "max") for sign in "su"},
    **{f"{name}f": rounding(_instruction(f"f{name}")) for name in ("add", "sub", "mul")},
    **{f"{name}numf": partial(maths.extreme_number, name) for name in ("min", "max")},
    "maximumf": maths.maximum,
    "minimumf": maths.minimum,
    "remf": _instruction("frem"),
    "shli": partial(_shift, "shl"),
    "shrui": partial(_shift, "lshr"),
    "shrsi": partial(_shift, "ashr"),
}
declare("arith", {**BINARY})
declare(
    "arith",
    {
        "negf": lambda lanes, a: lanes.unary("fneg", a),
        "addui_extended": _add_with_carry,
        "mulsi_extended": partial(_wide_product, True),
        "mului_extended": partial(_wide_product, False),
    },
)


@emits("arith.addf", "arith.subf", "arith.mulf")
def _add_or_multiply(e: Emitter, op: Operation) -> list[Vec]:
    name = op.name.removeprefix("arith.")
    fuses = allows(op, "contract") and not e.lanes(element_of(op.result.type)).is_half
    return apply(e, op, _instruction(f"f{name[:-1]} contract") if fuses else BINARY[name])


@emits("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")
def _extreme(e: Emitter, op: Operation) -> list[Vec]:
    name = op.name.removeprefix("arith.")
    return apply(e, op, partial(maths.plain_extreme, name[:3]) if allows(op, "nnan", "nsz") else BINARY[name])


_ON_INDICES: dict[str, Callable[[Emitter, Linear, Linear], Linear]] = {
    "arith.addi": lambda e, a, b: a + b,
    "arith.subi": lambda e, a, b: a - b,
    "arith.muli": lambda e, a, b: e.indices.wrapping_product(a, b),
    "arith.minsi": lambda e, a, b: e.indices.minimum(a, b),
    "arith.maxsi": lambda e, a, b: e.indices.maximum(a, b),
}


@emits(*_ON_INDICES)
def _index_arithmetic(e: Emitter, op: Operation) -> Linear | list[Vec]:
    if op.result.type != INDEX:
        return apply(e, op, BINARY[op.name.removeprefix("arith.")])
    return e.indices.settled(_ON_INDICES[op.name](e, *e.index_list(op.operands)))


# Constants


def _number(attribute: object) -> float:
    assert isinstance(attribute, IntegerAttr | FloatAttr), attribute
    return attribute.value


@emits("arith.constant")
def _constant(e: Emitter, op: Operation) -> Emitted:
    value, type = op.attributes["value"], op.result.type
    if not isinstance(type, VectorType):
        return e.lanes(type).constant(_number(value))
    if isinstance(value, DenseResourceAttr) and value.blob.data is not None:
        value = DenseElementsAttr(type, bytes(value.blob.data))
    if not isinstance(value, DenseElementsAttr):
        raise Unsupported("a constant whose elements are not in the file")
    shape = fixed_shape(type)
    if value.is_splat:
        return filled(e.code, type.element, shape, _number(value.element(0)))
    lanes = lanes_for(e.code, type.element, shape)
    numbers = [_number(value.element(i)) for i in range(type.count)]
    rows = [numbers[start : start + shape[-1]] for start in range(0, len(numbers), shape[-1])]
    starts = range(0, shape[-1], lanes.width)
    return Vec(lanes, shape, [lanes.constants(row[start : start + lanes.width]) for row in rows for start in starts])


@emits("ub.poison")
def _poison(e: Emitter, op: Operation) -> Emitted | list[Emitted]:
    type = op.result.type
    if isinstance(type, MemRefType):
        return e.unpack(op.results, [NULL if kind == POINTER else integer(0) for kind in e.types(op.results)])
    return filled(e.code, element_of(type), fixed_shape(type), 1)  # which fails no division


# Comparing and choosing


@emits("arith.cmpf")
def _compare_floats(e: Emitter, op: Operation) -> list[Vec]:
    predicate = FLOAT_PREDICATES[op.attribute("predicate", IntegerAttr).value]
    return apply(e, op, lambda lanes, a, b: lanes.compare(predicate, a, b))


@emits("arith.cmpi")
def _compare_integers(e: Emitter, op: Operation) -> list[Vec]:
    predicate = predicate_of(op)
    results = apply(e, op, lambda lanes, a, b: lanes.compare(predicate, a, b))
    if op.operand("lhs").type == INDEX:
        gap = e.index(op.operand("lhs")) - e.index(op.operand("rhs"))
        e.conditions[results[0].pieces[0]] = {
            "eq": ([gap, -gap], []),
            "ne": ([], [gap, -gap]),
            "slt": ([-gap - 1], [gap]),
            "sle": ([-gap], [gap - 1]),
            "sgt": ([gap - 1], [-gap]),
            "sge": ([gap], [-gap - 1]),
        }.get(predicate, ([], []))
    return results


@emits("arith.andi")
def _and(e: Emitter, op: Operation) -> list[Vec]:
    results = apply(e, op, BINARY["andi"])
    if op.result.type == I1:
        facts = [fact for name in e.registers(op.operands) for fact in e.conditions.get(name, ([], []))[0][-8:]]
        e.conditions[results[0].pieces[0]] = facts, []
    return results


@emits("arith.select")
def _select(e: Emitter, op: Operation) -> list[Emitted] | list[Vec]:
    if not is_memref(op.result.type):
        return apply(e, op, lambda lanes, condition, a, b: lanes.select(condition, a, b))
    condition = e.scalar(op.operand("condition"))
    a, b = (e.registers(op.group(name)) for name in ("true_value", "false_value"))
    return e.unpack(op.results, [e.code.pure(instructions.select(condition, *pair)) for pair in zip(a, b, strict=True)])


# Division


@emits("arith.divf")
def _divide_floats(e: Emitter, op: Operation) -> list[Vec]:
    def divide(lanes: Lanes, a: Operand, b: Operand) -> Operand:
        divisor = lanes.shared(b)
        if divisor is None or lanes.width == 1 or not allows(op, "arcp"):
            return lanes.rounded(maths.divide(lanes, a, b))
        product = "fmul contract" if allows(op, "contract") and not lanes.is_half else "fmul"
        return lanes.rounded(lanes.op(product, a, lanes.splat(lanes.wide(1).op("fdiv", 1, divisor))))

    return apply(e, op, divide)


class _Division(NamedTuple):
    """It gives the "rest", or the quotient rounded "inward", "up" or "down"."""

    is_signed: bool
    gives: Literal["rest", "inward", "up", "down"]


_DIVISIONS = {
    "arith.divsi": _Division(True, "inward"),
    "arith.divui": _Division(False, "inward"),
    "arith.remsi": _Division(True, "rest"),
    "arith.remui": _Division(False, "rest"),
    "arith.ceildivsi": _Division(True, "up"),
    "arith.ceildivui": _Division(False, "up"),
    "arith.floordivsi": _Division(True, "down"),
}


def _quotient(division: _Division, lanes: Lanes, a: Operand, b: Operand) -> Operand:
    """No operand makes it trap: a divisor of 0 acts as 1, and the least integer over -1 wraps."""
    if lanes.bits > 64:
        raise Unsupported("division of integers wider than 64 bits")
    sign = "s" if division.is_signed else "u"
    if lanes.number(b) in (None, 0, -1) or lanes.bits == 1:
        a, b = lanes.unary("freeze", a), lanes.unary("freeze", b)
        bad = lanes.compare("eq", b, 0)
        if division.is_signed:
            least = lanes.compare("eq", a, 1 << lanes.bits - 1)
            bad = lanes.of(I1).op("or", bad, lanes.of(I1).op("and", least, lanes.compare("eq", b, -1)))
        if lanes.bits == 1:
            return lanes.constant(0) if division.gives == "rest" else a
        b = lanes.select(bad, 1, b)
    rest = lanes.op(f"{sign}rem", a, b)
    if division.gives == "rest":
        return rest
    quotient = lanes.op(f"{sign}div", a, b)
    if division.gives == "inward":
        return quotient
    upward = division.gives == "up"
    inexact = lanes.compare("ne", rest, 0)
    if division.is_signed:
        inexact = lanes.of(I1).op("and", inexact, lanes.compare("sge" if upward else "slt", lanes.op("xor", a, b), 0))
    return lanes.op("add", quotient, lanes.select(inexact, 1 if upward else -1, 0))


@emits(*_DIVISIONS)
def _divide_integers(e: Emitter, op: Operation) -> Linear | list[Vec]:
    division = _DIVISIONS[op.name]
    if op.result.type == INDEX:
        a, b = e.index_list(op.operands)
        if e.indices.proves(b - 1) and e.indices.proves(a):
            indices = e.indices
            return {"rest": indices.mod, "up": indices.ceildiv}.get(division.gives, indices.floordiv)(a, b)
    divisor = e.vector(op.operand("rhs"))
    may_be_zero = not all(divisor.lanes.number(piece) for piece in divisor.pieces)
    if may_be_zero:
        faults = each_piece(lambda lanes, b: lanes.compare("eq", b, 0), [divisor], [I1])
        if e.mask is not None:
            faults = each_piece(BINARY["andi"], [e.mask, *faults], [I1])
        require_none(e, faults[0], "division by zero")
    return apply(e, op, partial(_quotient, division))


# Conversions


def _narrow_double(lanes: Lanes, a: Operand, to: Lanes) -> Operand:
    """To f16 or bf16 by way of f32 rounded to odd, since rounding to nearest twice is wrong."""
    single = lanes.of(F32)
    near = lanes.cast("fptrunc", a, single)
    back, words = single.cast("fpext", near, lanes), single.integers
    beyond = lanes.compare("ogt", lanes.intrinsic("fabs", back), lanes.intrinsic("fabs", a))
    toward_zero = words.op("sub", single.to_bits(near), words.select(beyond, 1, 0))
    return to.rounded(single.from_bits(words.op("or", toward_zero, words.select(lanes.compare("one", back, a), 1, 0))))


def _to_integer(lanes: Lanes, a: Operand, to: Lanes, signed: bool) -> Operand:
    """By way of i32 or i64, whose least value stands for what does not fit: scalars and vectors then agree on that."""
    wide = lanes.of(IntegerType(32 if to.bits <= 32 else 64))
    exact = lanes.of(F32) if lanes.is_half else lanes  # the limits are beyond f16
    if signed or to.bits < wide.bits:
        name, fits = "fptosi", exact.compare("olt", exact.intrinsic("fabs", a), 2.0 ** (wide.bits - 1))
    else:
        name = "fptoui"
        fits = lanes.of(I1).op("and", exact.compare("ogt", a, -1), exact.compare("olt", a, 2.0**wide.bits))
    return wide.resize(wide.select(fits, lanes.cast(name, a, wide), 1 << wide.bits - 1), to, signed)


def convert(lanes: Lanes, a: Operand, to: Lanes, signed: bool = True) -> Operand:
    """A number as one of any other type."""
    if not lanes.is_float and not to.is_float:
        return lanes.resize(a, to, signed)
    if max(lanes.bits, to.bits) > 64:
        raise Unsupported("converting between floats and integers wider than 64 bits")
    if not to.is_float:
        return _to_integer(lanes, a, to, signed)
    if not lanes.is_float and lanes.bits <= 8:  # every float type holds it
        return lanes.cast("sitofp" if signed else "uitofp", a, to)
    if not lanes.is_float:
        wide = lanes.of(F64 if lanes.bits > 24 else F32) if to.is_half else to
        lanes, a = wide, lanes.cast("sitofp" if signed else "uitofp", a, wide)
    if lanes.element == F64 and to.is_half:
        return _narrow_double(lanes, a, to)
    converted = lanes.cast("fpext" if to.element == F64 else "fptrunc", a, to)
    return converted if lanes.element == to.element else to.rounded(converted)


def reinterpret(lanes: Lanes, a: Operand, to: Lanes) -> Operand:
    """The same bits as another type."""
    if lanes.is_half:
        lanes, a = lanes.in_memory, lanes.to_memory(a)
    return to.from_memory(lanes.cast("bitcast", a, to.in_memory)) if to.is_half else lanes.cast("bitcast", a, to)


_SIGNED_CASTS = ("extsi", "trunci", "index_cast", "sitofp", "fptosi", "extf", "truncf")
_UNSIGNED_CASTS = ("extui", "index_castui", "uitofp", "fptoui")


@emits(*(f"arith.{name}" for name in (*_SIGNED_CASTS, *_UNSIGNED_CASTS, "bitcast")))
def _cast(e: Emitter, op: Operation) -> list[Vec]:
    name, element = op.name.removeprefix("arith."), element_of(op.result.type)
    if (mode := op.find("roundingmode", IntegerAttr)) and mode.value:
        raise Unsupported("rounding modes other than to_nearest_even")
    if is_memref(op.result.type):
        raise Unsupported("casts of a memref's elements")
    rule: Rule = reinterpret if name == "bitcast" else partial(convert, signed=name in _SIGNED_CASTS)
    if (source := _float_behind_byte(op)) is not None:
        return each_piece(lambda lanes, a: convert(lanes, a, lanes.of(element)), [e.vector(source)], [element])
    return apply(e, op, lambda lanes, a: rule(lanes, a, lanes.of(element)))


def _float_behind_byte(op: Operation) -> Value | None:
    """The f32 of which this takes the low byte by way of i64, as PyTorch does. Few processors do that in vectors.

    By way of i32 it is the same byte: an f32 that is too large for that is a multiple of 256.
    """
    wide = op.operand("in").defined_by("arith.fptosi") if op.name == "arith.trunci" else None
    if wide is None or wide.block is not op.block or element_of(op.result.type) != I8:
        return None
    return wide.operand("in") if element_of(wide.operand("in").type) == F32 else None


@emits("builtin.unrealized_conversion_cast")
def _change_sign(e: Emitter, op: Operation) -> list[Vec]:
    if not changes_only_sign(op):
        raise Unsupported("a conversion that was never made")
    return apply(e, op, lambda _, a: a)
