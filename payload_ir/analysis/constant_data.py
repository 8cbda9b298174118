"""Whether a tensor is known before the payload runs, as a model's weights are."""

from __future__ import annotations

from payload_ir.core.ir import Value


def is_constant(value: Value) -> bool:
    while value.op is not None and value.op.name.startswith("tensor.") and len(value.op.operands) == 1:
        value = value.op.operands[0]
    return value.defined_by("arith.constant") is not None
