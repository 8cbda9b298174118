"""Truth values that are known now or computed when the program runs."""

from __future__ import annotations

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Value
from payload_ir.core.rewriter import Rewriter
from payload_ir.core.types import I1, INDEX
from payload_ir.symbolic.constants import constant

Flag = bool | Value


def as_condition(rewriter: Rewriter, flag: Flag) -> Value:
    return constant(rewriter, flag, I1) if isinstance(flag, bool) else flag


def both(rewriter: Rewriter, a: Flag, b: Flag) -> Flag:
    if isinstance(a, bool):
        return b if a else False
    return both(rewriter, b, a) if isinstance(b, bool) else rewriter.value("arith.andi", [a, b], I1)


def either(rewriter: Rewriter, a: Flag, b: Flag) -> Flag:
    if isinstance(a, bool):
        return True if a else b
    return either(rewriter, b, a) if isinstance(b, bool) else rewriter.value("arith.ori", [a, b], I1)


def negated(rewriter: Rewriter, flag: Flag) -> Flag:
    return (
        not flag if isinstance(flag, bool) else rewriter.value("arith.xori", [flag, as_condition(rewriter, True)], I1)
    )


def same_allocation(rewriter: Rewriter, a: Value, b: Value) -> Value:
    addresses = [rewriter.value("memref.extract_aligned_pointer_as_index", [buffer], INDEX) for buffer in (a, b)]
    return rewriter.value("arith.cmpi", addresses, I1, predicate=IntegerAttr(0))
