"""Whether a tensor is known before the payload runs, as a model's weights are."""

from __future__ import annotations

from payload_ir.analysis.effects import is_pure
from payload_ir.core.ir import Value
from payload_ir.symbolic.constants import constant_of


def is_constant(value: Value) -> bool:
    while value.op is not None and len(value.op.operands) == 1 and is_pure(value.op):
        (value,) = value.op.operands
    return constant_of(value) is not None
