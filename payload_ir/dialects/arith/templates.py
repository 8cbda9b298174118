"""Templates that declare an arith or math op from its operands and flags."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from payload_ir.core import types as t
from payload_ir.core.attributes import DialectAttr
from payload_ir.core.definition import Constraint, Trait
from payload_ir.core.ir import Operation
from payload_ir.dialects.declare import FLAG, Kind, enum, is_signless, op, require
from payload_ir.interfaces.flags import FAST_FLAGS

FAST_MATH = enum("arith.fastmath", ("none", *FAST_FLAGS, "fast"), True)
_OVERFLOW = enum("arith.overflow", ("none", "nsw", "nuw"), True)

Flags = tuple[str, Mapping[str, Kind]]
"""A part of a format, and the properties that it spells."""
PLAIN: Flags = "", {}
FAST: Flags = "(`fastmath` $fastmath^)?", {"fastmath": FAST_MATH.defaulting(DialectAttr("arith.fastmath", "none"))}
WRAPS: Flags = (
    "(`overflow` $overflowFlags^)?",
    {"overflowFlags": _OVERFLOW.defaulting(DialectAttr("arith.overflow", "none"))},
)
EXACT: Flags = "(`exact` $isExact^)?", {"isExact?": FLAG}


def elements(description: str, holds: Callable[[t.Type], bool], memrefs: bool = False) -> Constraint:
    return Constraint(
        f"{description}, or a vector or tensor of them",
        lambda type: holds(t.element_of(type)) and (memrefs or not t.is_memref(type)),
    )


INTEGERS = elements("a signless integer or an index", is_signless)
FIXED_INTEGERS = elements("a signless integer", lambda type: is_signless(type) and type != t.INDEX)
FLOATS = elements("a float", lambda type: isinstance(type, t.FloatType))
BOOLEANS = elements("an `i1`", lambda type: type == t.I1)


def booleans_like(type: t.Type) -> t.Type:
    if isinstance(type, t.ShapedType):
        return type.with_element(t.I1)
    return t.UnrankedTensorType(t.I1) if t.is_tensor(type) else t.I1


def verify_same_shape(op: Operation) -> None:
    """For ops whose operands and results differ in their elements."""
    shapes = {booleans_like(value.type) for value in (*op.operands, *op.results)}
    require(op, len(shapes) == 1, "needs operands and results of one shape")


def uniform(
    name: str, operands: str, constraint: Constraint, flags: Flags = PLAIN, commutative: bool = False, **record: Any
) -> None:
    """An op whose operands, named in one string, have the type of its result."""
    names = operands.split()
    listed = record.pop("listed", " `,` ".join(f"${operand}" for operand in names))
    op(
        name,
        f"{listed} {flags[0]} attr-dict `:` type($result)",
        operands=dict.fromkeys(names, constraint),
        results={"result": constraint},
        properties=flags[1],
        types=dict.fromkeys(names, "result"),
        traits={Trait.ELEMENTWISE, *([Trait.COMMUTATIVE] if commutative else [])},
        **record,
    )


def conversion(
    name: str,
    source: Constraint,
    target: Constraint,
    flags: Flags = PLAIN,
    verify: Callable[[Operation], None] | None = None,
    **record: Any,
) -> None:
    def check(op: Operation) -> None:
        verify_same_shape(op)
        if verify is not None:
            verify(op)

    op(
        name,
        f"$in {flags[0]} attr-dict `:` type($in) `to` type($out)",
        operands={"in": source},
        results={"out": target},
        properties=flags[1],
        traits={Trait.ELEMENTWISE},
        verify=check,
        **record,
    )
