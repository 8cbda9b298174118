"""What an `arith.cmpi` tests."""

from __future__ import annotations

from payload_ir.core.attributes import IntegerAttr
from payload_ir.core.ir import Operation

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


def predicate_of(comparison: Operation) -> str:
    return PREDICATES[comparison.attribute("predicate", IntegerAttr).value]
