"""Questions about a payload. None of them changes it. docs/control-flow.md describes them."""

from payload_ir.analysis.aliasing import may_alias
from payload_ir.analysis.bounds import is_nonnegative, lower_bound, upper_bound
from payload_ir.analysis.control_flow import (
    are_mutually_exclusive,
    has_loop,
    inputs_to_operands,
    is_region_reachable,
    is_repetitive,
    operands_to_inputs,
    reachable_values,
)
from payload_ir.analysis.effects import is_dead, is_pure, is_speculatable

__all__ = [
    "are_mutually_exclusive",
    "has_loop",
    "inputs_to_operands",
    "is_dead",
    "is_nonnegative",
    "is_pure",
    "is_region_reachable",
    "is_repetitive",
    "is_speculatable",
    "lower_bound",
    "may_alias",
    "operands_to_inputs",
    "reachable_values",
    "upper_bound",
]
